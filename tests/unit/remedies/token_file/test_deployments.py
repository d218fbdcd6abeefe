"""What is read from a consumer's Deployment and pods."""

import pytest

from credhealer.core.api.pods import selects
from credhealer.remedies.token_file.consumers import wiring
from credhealer.remedies.token_file.consumers.deployments import (
    Consumer,
    harm,
    is_outage,
    stranded_pods,
)
from credhealer.remedies.token_file.consumers.state import obstacle
from tests.integration.workloads import AGENT, IMAGE, deployment, pod_of, stateful_set

CAPI = "capi-controller-manager"
ADDITIONS = wiring.pod_additions(wiring.AgentSettings(IMAGE, "/tokens"), "manager")
WIRED = deployment("ns", CAPI, containers=[{"name": "manager", "image": "m"}, ADDITIONS["containers"][1]])


@pytest.mark.parametrize(
    ("operator", "values", "matched"),
    [
        ("In", ["a"], ["a"]),
        ("NotIn", ["a"], ["b", None]),
        ("Exists", [], ["a", "b"]),
        ("DoesNotExist", [], [None]),
    ],
)
def test_a_selector_matches_as_in_kubernetes(operator, values, matched):
    owner = {
        "spec": {"selector": {"matchExpressions": [{"key": "k", "operator": operator, "values": values}]}}
    }
    pods = {value: {"metadata": {"labels": value and {"k": value}}} for value in ("a", "b", None)}
    assert [value for value, pod in pods.items() if selects(owner, pod)] == matched


def wired_pod(agent, manager):
    """Each is "ready", "running", or the reason for which it waits."""

    def status(name, word):
        state = {"running": {}} if word in ("ready", "running") else {"waiting": {"reason": word}}
        return {"name": name, "ready": word == "ready", "state": state}

    statuses = [status(AGENT, agent), status("manager", manager)]
    return pod_of(WIRED, "new") | {"status": {"containerStatuses": statuses}}


OLD_POD = pod_of(deployment("ns", CAPI), "old") | {
    "status": {"conditions": [{"type": "Ready", "status": "True"}]}
}


@pytest.mark.parametrize(
    ("agent", "manager", "words"),
    [
        ("ready", "ready", None),
        ("ready", "CrashLoopBackOff", None),
        ("ready", "ImagePullBackOff", None),
        ("ContainerCreating", "ContainerCreating", None),
        ("ContainerCreating", "ready", "does not start"),
        ("ErrImagePull", "running", "cannot be pulled"),
        ("CrashLoopBackOff", "ready", "does not stay up"),
    ],
)
def test_wiring_is_blamed_only_for_what_its_own_container_does(agent, manager, words):
    cause = harm(WIRED, [OLD_POD, wired_pod(agent, manager)], adds_pull_secrets=False)
    assert words in cause if words else cause is None


def test_only_an_outright_failure_with_no_ready_pod_is_an_outage():
    def is_down(*pods):
        return is_outage(harm(WIRED, list(pods), adds_pull_secrets=False), list(pods))

    assert is_down(wired_pod("ImagePullBackOff", "ready"))
    assert not is_down(OLD_POD, wired_pod("ImagePullBackOff", "ready"))
    assert not is_down(wired_pod("ContainerCreating", "ready"))


def test_it_is_blamed_for_room_and_pull_secrets_only_beside_a_plain_pod_that_is_ready():
    conditions = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
    pending = pod_of(WIRED, "new") | {"status": {"conditions": conditions}}
    for pod, words in ((pending, "room"), (wired_pod("ready", "ImagePullBackOff"), "pull secrets")):
        assert words in harm(WIRED, [OLD_POD, pod], adds_pull_secrets=True)
        assert harm(WIRED, [pod], adds_pull_secrets=True) is None


def test_a_refused_pod_is_harm_and_so_is_a_rewritten_image_but_not_that_of_an_earlier_wiring():
    refused = WIRED | {"status": {"conditions": [{"type": "ReplicaFailure", "status": "True"}]}}
    assert "quota" in harm(refused, [OLD_POD], adds_pull_secrets=False)
    for image in ("registry.example.test/credhealer:0", f"{IMAGE}-mistyped"):
        earlier = wired_pod("ImagePullBackOff", "ready")
        earlier["spec"] = {"containers": [{"name": AGENT, "image": image}]}
        assert harm(WIRED, [earlier], adds_pull_secrets=False) is None
    earlier["spec"]["containers"][0]["image"] = "cache.example.test/credhealer:1@sha256:12"
    assert harm(WIRED, [earlier], adds_pull_secrets=False)


def test_the_consumers_container_is_the_named_one_or_manager_or_the_first_and_never_ours():
    def chosen(names, wanted=None):
        found = deployment("ns", "d", containers=[{"name": name} for name in names])
        return (wiring.consumer_container(found, wanted) or {}).get("name")

    assert [chosen(["a", "manager"]), chosen([AGENT, "a", "b"])] == ["manager", "a"]
    assert [chosen(["manager", "b"], "b"), chosen(["manager"], "b")] == ["b", None]


def test_a_mount_of_the_consumers_own_at_the_token_folder_is_an_obstacle():
    plain = deployment("ns", "d")
    consumer = Consumer("ns", "d", "manager")
    assert "already mounts" in obstacle(consumer, plain, "an/install", "/cert").problem
    assert obstacle(consumer, plain, "an/install", "/tokens") is None


@pytest.mark.parametrize(
    ("own", "spec", "words"),
    [
        ({"ports": [{"containerPort": 8443}], "args": ["--qps=19811"]}, {}, None),
        ({"ports": [{"containerPort": 9811}]}, {}, "uses the port"),
        ({"args": ["--profiler-address=:9811"]}, {}, "uses the port"),
        ({"ports": [{"name": "credhealer", "containerPort": 1}]}, {}, "a port named"),
        ({}, {"initContainers": [{"name": "mesh", "env": [{"name": "P", "value": "9811"}]}]}, "mesh"),
        ({}, {"hostNetwork": True}, "host's network"),
    ],
)
def test_a_port_clashes_if_anything_but_the_agent_may_want_it(own, spec, words):
    agent = wiring.pod_additions(wiring.AgentSettings(IMAGE, "/t", metrics_port=9811), "m")["containers"][1]
    clash = wiring.port_clash(deployment("ns", "d", containers=[{"name": "m"} | own, agent], **spec), 9811)
    assert words in clash if words else clash is None


def rolling(replicas=1, ready=0, **strategy):
    """A wired StatefulSet of one pod, in the middle of a rollout."""
    made = stateful_set("ns", "s", containers=wiring.pod_spec(WIRED)["containers"])
    made["metadata"]["generation"] = 2
    made["spec"] |= {"replicas": 1, "updateStrategy": {"type": "RollingUpdate"} | strategy}
    revisions = {"currentRevision": "old", "updateRevision": "new", "observedGeneration": 2}
    return made | {"status": revisions | {"replicas": replicas, "readyReplicas": ready}}


def test_a_stateful_set_has_no_old_pod_to_compare_with_so_its_rollout_stands_in():
    conditions = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
    pending, settled = pod_of(WIRED, "s-0") | {"status": {"conditions": conditions}}, rolling()
    settled["status"]["currentRevision"] = "new"
    assert "room" in harm(rolling(), [pending], adds_pull_secrets=False)
    assert "quota" in harm(rolling(replicas=0), [], adds_pull_secrets=False)
    assert harm(settled, [pending], adds_pull_secrets=False) is None
    assert harm(rolling(replicas=1), [], adds_pull_secrets=False) is None  # the old pod is still ending


def test_only_a_pod_that_an_earlier_wiring_keeps_unready_is_stranded():
    def is_stranded(owner, name="s-0", revision="broken", agent="ErrImagePull", is_withdrawn=False):
        pod = wired_pod(agent, "CrashLoopBackOff")
        pod["metadata"] = {"name": name, "labels": {"controller-revision-hash": revision}}
        return bool(stranded_pods(owner, [pod], is_withdrawn))

    unobserved = rolling()
    unobserved["metadata"]["generation"] = 3
    assert is_stranded(rolling())
    assert is_stranded(rolling(), agent="ready", is_withdrawn=True)
    assert not is_stranded(rolling(), agent="ready")
    assert not is_stranded(rolling(), revision="new")
    assert not is_stranded(rolling(), name="s-other-0")
    assert not is_stranded(rolling(type="OnDelete"))
    assert not is_stranded(rolling(rollingUpdate={"partition": 1}))
    assert not is_stranded(unobserved)
