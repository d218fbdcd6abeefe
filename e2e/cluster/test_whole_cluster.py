"""The life of one install that serves every namespace, from the README's command to the uninstall.

The tests run in order. The failover, the upgrades and the second install all happen while the first tokens
are running out, which saves minutes and shows that none of them costs a connection.
"""

import time
from types import SimpleNamespace

import pytest

from e2e.cluster import pods
from e2e.cluster.consumer import AGENT, PROVIDER_LABEL, Consumer
from e2e.cluster.release import Release
from e2e.cluster.scene import SHORT_LIFETIME, assert_plain
from e2e.local.eks import LIFETIME
from e2e.local.invariants import condition
from e2e.local.manifests import all_crds, cluster_crd
from e2e.local.wait import holds_for, wait_for

CRD = ("CustomResourceDefinition", None, "credentialhealths.credhealer.io")
CLUSTER_API = "--set=consumers.clusterAPI.enabled=true"
RBAC = "app.kubernetes.io/name=credhealer"
# PID 1 ignores a SIGKILL from its own container, but not the kernel's for running out of CPU time.
KILL_PID_1 = "import resource, time; resource.prlimit(1, resource.RLIMIT_CPU, (0, 0)); time.sleep(200)"


@pytest.fixture(scope="module")
def release(api, bare_scene):
    """Installed on a cluster that has neither Cluster API, Flux nor the Prometheus operator."""
    leftovers = [("Namespace", name) for name in ("credhealer", "capi-system")]
    leftovers += [(crd["kind"], crd["metadata"]["name"]) for crd in all_crds()]
    for kind, name in leftovers:  # of an earlier run, on a cluster that was kept
        bare_scene.delete(kind, name)
    wait_for(lambda: not any(api.find(kind, None, name) for kind, name in leftovers), "a bare cluster")
    bare_scene.adopt("credhealer")
    installed = Release(api, "credhealer")
    installed.notes = installed.install("--create-namespace", CLUSTER_API)
    return installed


@pytest.fixture(scope="module")
def fleet(api, bare_scene, release):
    """Cluster API arrives with one Cluster, is wired, and then gets another. The control is never wired."""
    scene = bare_scene
    api.install_crds([cluster_crd()])
    namespace = scene.namespace("fleet")
    old = scene.provider(namespace, "old", "gcp", SHORT_LIFETIME)
    rotations = [scene.keep_rotating(old)]
    capi = Consumer(api, scene.namespace("capi-system", exact=True), "capi-controller-manager", [])
    control = scene.consumer(namespace)
    pod = capi.wait_for_pod(wired=True)
    control.wait_for_pod(wired=False)
    new = scene.provider(namespace, "new", "aws", SHORT_LIFETIME, cluster=False)
    scene.connect_on_link(new, capi, control)
    rotations.append(scene.keep_rotating(new))
    return SimpleNamespace(capi=capi, control=control, pod=pod, old=old, new=new, rotations=rotations)


def test_it_installs_before_cluster_api_exists(api, release):
    assert api.find("Namespace", None, "capi-system") is None
    assert [pods.is_ready(pod) for pod in release.pods()] == [True, True]
    assert "capi-system/capi-controller-manager" in release.notes


def test_a_core_provider_that_the_values_leave_out_is_named(api, fleet):
    control = fleet.control

    def named():
        reloadable = condition(fleet.new.health(), "Reloadable")
        return reloadable.get("reason") == "NoAgent" and control.namespace in reloadable["message"]

    wait_for(named, "the unwired control to be named")
    unlabelled = {"metadata": {"labels": {PROVIDER_LABEL: None}}}  # from here on it is only a control
    api.patch("Deployment", control.namespace, control.name, unlabelled)


def test_cluster_api_is_wired_when_it_arrives_and_its_secrets_are_linked(release, fleet):
    assert fleet.capi.annotation("install") == release.stamp
    for provider in (fleet.old, fleet.new):
        provider.wait_for_condition("Reloadable", "Linked")
    table = pods.run("kubectl", "get", "credentialhealth", "-A")
    assert "new-kubeconfig" in table
    assert "EKSToken" in table
    fleet.control.assert_untouched()
    release.assert_rights_suffice()


def test_whoever_may_view_may_read_the_status_and_not_write_it(api, fleet):
    namespace = fleet.new.namespace
    pods.run(
        "kubectl", "create", "rolebinding", "viewer", "-n", namespace, "--clusterrole=view", "--user=viewer"
    )
    rights = pods.run("kubectl", "auth", "can-i", "--list", "-n", namespace, "--as=viewer")
    (line,) = [line for line in rights.splitlines() if "credentialhealths" in line]
    assert line.endswith("[get list watch]")


def test_the_standby_takes_over_from_a_killed_leader(api, release, fleet, record_property):
    leader = release.leader()
    (standby,) = [pod for pod in release.pods() if pods.name_of(pod) != pods.name_of(leader)]
    assert release.metric(leader, "credhealer_credential_info") == 2
    assert release.metric(standby, "credhealer_credential_info") == 0

    # With no node for a replacement, only the standby can take over.
    pods.run("kubectl", "cordon", leader["spec"]["nodeName"])
    try:
        with pytest.raises(ChildProcessError, match="gave 137"):
            pods.python(leader, "operator", KILL_PID_1)
        killed, tokens_then = time.monotonic(), len(fleet.new.tokens)
        api.delete("Pod", release.namespace, pods.name_of(leader))
        wait_for(lambda: release.metric(standby, "credhealer_leader") == 1, "the standby to lead")
        led = time.monotonic() - killed
        wait_for(lambda: len(fleet.new.tokens) > tokens_then and fleet.new.link(), "a new token to be linked")
        record_property("Failover", f"{led:.1f} s to lead, {time.monotonic() - killed:.1f} s to link again")
    finally:
        pods.run("kubectl", "uncordon", leader["spec"]["nodeName"])
    wait_for(lambda: release.metric(standby, "credhealer_credential_info") == 2, "its metrics")


def test_an_upgrade_keeps_links_status_and_the_consumers_pod(release, fleet):
    before, link, replaced = fleet.old.health(), fleet.old.link(), set(map(pods.name_of, release.pods()))
    release.upgrade(log={"level": "debug"})
    assert replaced.isdisjoint(map(pods.name_of, release.pods()))

    counted = fleet.old.health()["status"]["tokenRotations"]
    assert counted >= before["status"]["tokenRotations"] > 0
    wait_for(lambda: fleet.old.health()["status"]["tokenRotations"] > counted, "the count to go on")
    after = fleet.old.health()
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    assert condition(after, "Reloadable") == condition(before, "Reloadable")
    assert fleet.old.link() == link
    assert list(map(pods.name_of, fleet.capi.pods())) == [pods.name_of(fleet.pod)]


def test_a_second_install_leaves_the_first_ones_work_alone(api, bare_scene, release, fleet):
    generation = fleet.capi.deployment()["metadata"]["generation"]
    second = Release(api, bare_scene.namespace("second"))
    # With wiring that differs, so that a fight would show as a rollout.
    second.install(CLUSTER_API, replicas=1, agent={"resources": {"requests": {"cpu": "11m"}}})
    tokens_then = len(fleet.new.tokens)
    wait_for(lambda: len(fleet.new.tokens) >= tokens_then + 3, "three rotations")
    assert second.resources_written() == {"leases"}
    assert "secrets" in release.resources_written()

    second.uninstall()
    assert fleet.old.link()
    assert fleet.old.health()["metadata"]["annotations"]["credhealer.io/install"] == release.stamp
    assert fleet.capi.deployment()["metadata"]["generation"] == generation
    assert api.get(*CRD)["metadata"]["annotations"]["meta.helm.sh/release-namespace"] == release.namespace


def test_a_connection_from_before_the_link_is_remade_once_on_it(fleet):
    # Its manager may have started before its agent, and then pays for one last reconnect.
    wait_for(lambda: fleet.capi.counts(fleet.old)["linked"], "a linked connection", 3 * SHORT_LIFETIME)
    assert fleet.capi.history(fleet.old) in (["linked"], ["plain", "disconnected", "linked"])


def test_the_install_can_be_narrowed_to_one_namespace_and_widened_again(api, bare_scene, release, fleet):
    outside = bare_scene.provider(bare_scene.namespace("outside"), "outside", cluster=False)
    outside.wait_for_condition("Reloadable", "Linked")

    notes = release.upgrade(namespaces=[fleet.new.namespace])
    assert "capi-kubeadm-bootstrap-system" in notes.partition("left out")[2]
    assert api.items("ClusterRole", labelSelector=RBAC) == []
    assert_plain(outside)
    assert outside.health() is None
    fleet.old.wait_for_link()
    fleet.old.wait_for_condition("Reloadable", "Linked")

    release.upgrade(namespaces=[])
    outside.wait_for_link()
    assert list(map(pods.name_of, fleet.capi.pods())) == [pods.name_of(fleet.pod)]


def test_a_linked_connection_outlives_the_tokens_that_disconnect_the_control(fleet, record_property):
    wait_for(lambda: fleet.control.counts(fleet.new)["disconnects"] >= 2, "two expiries", 5 * SHORT_LIFETIME)
    assert fleet.capi.history(fleet.new) == ["linked"]
    assert "disconnected" not in " ".join(fleet.capi.history(fleet.old)).partition("linked")[2]
    healed, control = (consumer.counts(fleet.new)["disconnects"] for consumer in (fleet.capi, fleet.control))
    record_property("Disconnects", f"{healed} healed, {control} in the control")


def test_no_log_holds_a_token(api, release, fleet):
    logs = [pods.log(api, pod, "operator") for pod in release.pods()] + [pods.log(api, fleet.pod, AGENT)]
    assert all(logs)
    assert not any(token[-60:] in log for token in fleet.old.tokens + fleet.new.tokens for log in logs)


def test_a_recreated_deployment_is_wired_again_once(api, release, fleet):
    capi = fleet.capi
    api.delete("Deployment", capi.namespace, capi.name, propagationPolicy="Background")
    wait_for(lambda: not capi.pods(), "the old pod to go")
    capi.create()
    capi.wait_for_pod(wired=True)
    assert capi.wait_for_connection(fleet.old)["linked"]
    fleet.new.wait_for_condition("Reloadable", "Linked")
    holds_for(lambda: capi.deployment()["metadata"]["generation"] == 2, 5, "one write since its creation")
    assert len(api.items("ReplicaSet", capi.namespace)) <= 2
    release.assert_rights_suffice()


def test_an_uninstall_leaves_what_the_owners_wrote_and_the_crd(api, release, fleet):
    for rotation in fleet.rotations:
        rotation.close()
    for provider in (fleet.old, fleet.new):
        provider.lifetime = LIFETIME  # the last token must outlast the remaining tests
        provider.rotate()
        provider.wait_for_link()
    release.uninstall()

    assert_plain(fleet.old)
    assert_plain(fleet.new)
    fleet.capi.assert_untouched()
    assert api.get(*CRD)
    assert api.items("CredentialHealth") == []
    for kind in ("Deployment", "Lease", "Role", "RoleBinding", "Service", "Secret"):
        assert api.items(kind, release.namespace) == []
    for kind in ("ClusterRole", "ClusterRoleBinding"):
        assert api.items(kind, labelSelector=RBAC) == []

    fleet.capi.wait_for_pod(wired=False)
    assert not fleet.capi.wait_for_connection(fleet.new)["linked"]
    wait_for(lambda: not api.items("Lease", fleet.capi.namespace), "the agent's Lease to go")
    wait_for(lambda: not api.items("Pod", release.namespace), "the hook's pod to go")


def test_a_reinstall_to_observe_adopts_the_crd_and_changes_nothing(api, release, fleet):
    release.install(CLUSTER_API, mode="observe", replicas=1)
    for provider in (fleet.old, fleet.new):
        provider.wait_for_condition("Reloadable", "ObserveOnly")
        assert_plain(provider)
    fleet.capi.assert_untouched()
    release.assert_rights_suffice()
    release.uninstall()
    assert api.items("CredentialHealth") == []
