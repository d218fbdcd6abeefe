"""Wiring, on Deployments and on Pods whose status the tests write as a kubelet would."""

import subprocess
from contextlib import ExitStack, suppress

import pytest
import urllib3

from e2e.local import manifests
from e2e.local.invariants import condition
from e2e.local.process import Process, free_port
from e2e.local.services import CREDHEALER
from e2e.local.wait import holds_for, wait_for
from tests.integration.rig import INSTALL, TOKEN_DIR, Site
from tests.integration.workloads import AGENT, IMAGE, container, deployment, pod_of

pytestmark = pytest.mark.xdist_group("operator-wiring")

WITHDRAWN = "credhealer.io/wiring-withdrawn"
CONSUMERS = ("once", "theirs", "git", "fought", "harmed", "tokenless", "covered", "capi-controller-manager")


def wiring_flags(site, *names, image=IMAGE):
    return [f"--agent-image={image}", *(f"--consumer={site.namespace}/{name}" for name in names)]


@pytest.fixture(scope="module")
def wirer(plane, tmp_path_factory):
    """Each test has a Deployment of its own."""
    with ExitStack() as stack:
        site = Site(plane, tmp_path_factory.mktemp("wirer"), stack)
        site.start(*wiring_flags(site, *CONSUMERS), "--wiring-timeout=1", "--link-interval=0.1")
        yield site


def wired(site, name):
    def with_agent():
        found = site.get("Deployment", name)
        return container(found, AGENT) and found

    return wait_for(with_agent, f"{name} to be wired")


def stands(site, name, reason):
    def series():
        return site.running.samples("credhealer_consumer_wired", deployment=name, reason=reason)

    return wait_for(series, f"{name} to be {reason}")[0].value


def patched(site, name, count):
    wait_for(lambda: len(site.writes(name)) >= count, "the audit log")
    holds_for(lambda: site.writes(name) == ["patch deployments"] * count, 1.2, f"{count} writes")


def test_a_deployment_is_wired_once_when_it_arrives_and_once_more_when_it_is_recreated(wirer):
    assert stands(wirer, "once", "Absent") == 0
    wirer.api.create(deployment(wirer.namespace, "once"))
    found = wired(wirer, "once")
    names = [one["name"] for one in found["spec"]["template"]["spec"]["containers"]]
    assert (names, found["metadata"]["generation"]) == (["proxy", "manager", AGENT], 2)
    mount = {"name": "credhealer-tokens", "mountPath": TOKEN_DIR, "readOnly": True}
    assert mount in container(found, "manager")["volumeMounts"]
    assert "volumeMounts" not in container(found, "proxy")
    assert stands(wirer, "once", "Wired") == 1

    wirer.patch("Deployment", "once", {"spec": {"replicas": 3}})
    patched(wirer, "once", 1)
    wirer.delete("Deployment", "once")
    wirer.api.create(deployment(wirer.namespace, "once"))
    wired(wirer, "once")
    patched(wirer, "once", 2)
    wait_for(lambda: wirer.events("once") == [("Normal", "Wired")] * 2, "an Event for each")


def test_another_installs_deployment_gits_wiring_and_an_unsuitable_one_are_not_written(wirer):
    theirs = deployment(wirer.namespace, "theirs")
    theirs["metadata"]["annotations"] = {INSTALL: "other/credhealer"}
    patch = subprocess.check_output([*CREDHEALER, "wiring", "--agent-image=from-git:1"], text=True)
    local = ("--local", "-f", "-", "-o", "yaml", "-p", patch)
    kept_in_git = wirer.plane.kubectl(
        "patch", *local, stdin=manifests.dump(deployment(wirer.namespace, "git")).decode()
    )
    wirer.api.apply(manifests.load(kept_in_git), "gitops")
    wirer.api.create(theirs)
    wirer.api.create(deployment(wirer.namespace, "tokenless", automountServiceAccountToken=False))
    for name, reason in (("git", "Wired"), ("theirs", "OtherInstall"), ("tokenless", "Unsuitable")):
        stands(wirer, name, reason)
    assert [wirer.writes(name) for name in ("git", "theirs", "tokenless")] == [[], [], []]
    for name in ("theirs", "tokenless"):
        wirer.delete("Deployment", name)


def test_wiring_that_is_removed_again_and_again_is_put_back_only_three_times(wirer):
    plain = deployment(wirer.namespace, "fought")
    wirer.api.create(plain)
    for _ in range(3):
        wired(wirer, "fought")
        wirer.api.update(plain)
    assert stands(wirer, "fought", "Contested") == 0
    patched(wirer, "fought", 3)
    wirer.delete("Deployment", "fought")


def test_wiring_that_keeps_a_pod_unready_is_taken_back_until_its_annotation_is_removed(wirer):
    original = wirer.api.create(deployment(wirer.namespace, "harmed"))
    wirer.api.create(pod_of(wired(wirer, "harmed"), "harmed"))
    waiting = {"waiting": {"reason": "ImagePullBackOff"}}
    agent = {
        "name": AGENT,
        "ready": False,
        "restartCount": 0,
        "image": IMAGE,
        "imageID": "",
        "state": waiting,
    }
    wirer.patch("Pod", "harmed", {"status": {"containerStatuses": [agent]}}, "status")
    stands(wirer, "harmed", "Withdrawn")
    taken_back = wirer.get("Deployment", "harmed")
    assert taken_back["spec"] == original["spec"]
    assert "cannot be pulled" in taken_back["metadata"]["annotations"][WITHDRAWN]
    prod = wirer.provider()
    wait_for(lambda: "cannot be pulled" in condition(prod.health(), "Reloadable").get("message", ""))
    patched(wirer, "harmed", 2)
    wait_for(lambda: ("Warning", "WiringWithdrawn") in wirer.events("harmed"), "its Event")

    wirer.delete("Pod", "harmed")
    wirer.annotate("Deployment", "harmed", WITHDRAWN, None)
    wait_for(lambda: wirer.events("harmed").count(("Normal", "Wired")) == 2, "it to be wired again")


def test_reloadable_needs_an_agent_in_a_pod_of_each_consumer_that_has_pods(wirer):
    wirer.api.create(deployment(wirer.namespace, "covered"))
    running = wirer.api.create(pod_of(wired(wirer, "covered"), "covered"))
    wirer.lease("covered", pod={"metadata": {"name": "of-another-consumer", "uid": "1"}})
    prod = wirer.provider()
    prod.wait_for_link()
    wait_for(lambda: "/covered has a live" in condition(prod.health(), "Reloadable").get("message", ""))
    assert condition(prod.health(), "Reloadable")["reason"] == "NoAgent"
    wirer.lease("covered", pod=running)
    prod.wait_for_condition("Reloadable", "Linked")
    wirer.delete("Pod", "covered")
    wirer.delete("Lease", "covered")


def test_a_cluster_api_that_refuses_links_is_not_wired_and_takes_links_out(wirer):
    name = "capi-controller-manager"
    wirer.lease("capi")
    prod = wirer.linked(annotations={"credhealer.io/link": "always"})
    wirer.api.create(deployment(wirer.namespace, name, "registry.example.test:5000/capi:v1.99.0"))
    assert "1.99" in wirer.becomes(prod.secret_name, "Reloadable", "UnsupportedConsumer")["message"]
    assert prod.value() == prod.written
    patched(wirer, name, 0)
    wirer.api.update(deployment(wirer.namespace, name))
    wired(wirer, name)
    prod.wait_for_condition("Reloadable", "Linked")
    wirer.delete("Lease", "capi")


def test_across_restarts_wiring_follows_the_flags_and_nothing_else(site):
    specs = {
        name: site.api.create(deployment(site.namespace, name))["spec"]
        for name in ("stays", "leaves", "former")
    }
    common = ("--lease-duration=15",)
    operator = site.start(*common, *wiring_flags(site, *specs))
    for name in specs:
        wired(site, name)
    wait_for(lambda: "/leaves" in str(site.get("Lease", "credhealer-leader")["metadata"].get("annotations")))
    assert operator.stop() == 0
    remembered = {"credhealer.io/wired-consumers": f"{site.namespace}/stays {site.namespace}/leaves"}
    site.patch("Lease", "credhealer-leader", {"metadata": {"annotations": remembered}})

    operator = site.start(*common, *wiring_flags(site, "stays"), f"--former-consumer={site.namespace}/former")
    for name in ("leaves", "former"):
        wait_for(lambda name=name: site.get("Deployment", name)["spec"] == specs[name], "its own spec")
        assert "annotations" not in site.get("Deployment", name)["metadata"]
    patched(site, "stays", 1)
    assert operator.stop() == 0

    site.start(*common, *wiring_flags(site, "stays", image="newer:2"))
    wait_for(lambda: container(site.get("Deployment", "stays"), AGENT)["image"] == "newer:2", "the new image")


def test_the_agent_serves_metrics_on_a_named_port_unless_the_consumer_wants_it(site, tmp_path):
    port, taken = free_port(), deployment(site.namespace, "taken")
    container(taken, "manager")["args"] = [f"--diagnostics-address=:{port}"]
    site.api.create(taken)
    site.api.create(deployment(site.namespace, "free"))
    site.start(*wiring_flags(site, "free", "taken"), f"--agent-metrics-port={port}", "--lease-duration=16")
    agent = container(wired(site, "free"), AGENT)
    assert agent["ports"] == [{"name": "credhealer", "containerPort": port, "protocol": "TCP"}]
    assert [key for key in agent if key.endswith("Probe")] == ["livenessProbe"]
    assert str(port) not in str(container(wired(site, "taken"), AGENT))

    # As the kubelet would run it.
    assert [one["name"] for one in agent["env"] if "status.podIP" in str(one)] == ["POD_IP"]
    args = [
        arg.replace("$(POD_IP)", "127.0.0.1").replace(TOKEN_DIR, str(tmp_path / "t")) for arg in agent["args"]
    ]
    access = (
        f"--kubeconfig={site.plane.kubeconfig}",
        f"--own-namespace={site.namespace}",
        "-n",
        site.namespace,
    )
    with Process([*CREDHEALER, *args, *access], tmp_path / "agent.log") as running:

        def is_scraped():
            with suppress(urllib3.exceptions.HTTPError):
                return (
                    b"credhealer_agent_current 1"
                    in urllib3.request("GET", f"http://127.0.0.1:{port}/metrics").data
                )

        running.wait_for(is_scraped, "it was scraped")
        running.stop()
    patched(site, "free", 1)


def test_a_refused_wiring_is_reported_without_a_flicker_while_it_is_tried_again(site, proxy):
    def wiring_write(request):
        return request.method == "PATCH" and "/deployments/" in request.path

    site.api.create(deployment(site.namespace, "refused"))
    prod = site.provider()
    with proxy.refusing(403, wiring_write):
        site.start(*wiring_flags(site, "refused"), via=proxy)
        wait_for(lambda: "403" in condition(prod.health(), "Reloadable").get("message", ""))
        reported = prod.health()
    with proxy.holding(wiring_write) as caught:
        wait_for(caught.is_set, "the next try")
        holds_for(lambda: prod.health() == reported, 1, "the status stays as it was")
    wired(site, "refused")
    stands(site, "refused", "Wired")
