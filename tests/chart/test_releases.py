"""What the chart does with what it finds on a real API server. No pod runs here, so hooks are only read."""

import shutil

import pytest

from credhealer.cli.revert import revert
from e2e.cluster import CHART
from e2e.local.api import ApiError
from e2e.local.manifests import dump, load
from e2e.local.plane import ControlPlane

pytestmark = pytest.mark.xdist_group("chart-releases")

CRD = ("CustomResourceDefinition", None, "credentialhealths.credhealer.io")
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


@pytest.fixture(scope="module")
def plane():
    """One of its own, since these tests install and remove the CRD."""
    with ControlPlane() as own:
        yield own


@pytest.fixture
def api(plane):
    return plane.api


def wired_deployment(api, stamp, kind="Deployment"):
    """As the operator of that install would have stamped it. Returns how the values name it."""
    reference = {"namespace": api.new_namespace(), "name": "manager"}
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "b"}]}}
    api.create(
        {
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": reference | {"annotations": {"credhealer.io/install": stamp}},
            "spec": {"selector": {"matchLabels": {"a": "b"}}, "template": template},
        }
    )
    return reference


def test_the_crd_is_upgraded_kept_shared_readopted_and_taken_over(api, deploy, namespace, tmp_path):
    def owner():
        return api.get(*CRD)["metadata"]["annotations"]["meta.helm.sh/release-namespace"]

    def short_names():
        return api.get(*CRD)["spec"]["names"]["shortNames"]

    newer = shutil.copytree(CHART, tmp_path / "newer")
    crd = load((newer / "files/credentialhealths.yaml").read_text())
    crd["spec"]["names"]["shortNames"].append("newer")
    (newer / "files/credentialhealths.yaml").write_bytes(dump(crd))
    deploy("--take-ownership", crds={"takeOver": True})
    other = api.new_namespace()

    assert deploy(at=other, chart=newer).of(CRD[0]) == []
    assert (owner(), short_names()) == (namespace, ["credh"])
    deploy(chart=newer).uninstall()
    assert (owner(), short_names()) == (namespace, ["credh", "newer"])
    assert deploy().of(CRD[0])
    assert short_names() == ["credh"]

    deploy("--take-ownership", at=other, crds={"takeOver": True})
    assert deploy().of(CRD[0]) == []
    assert owner() == other


def test_the_server_accepts_every_object_under_the_longest_name_and_pod_security_restricted(
    api, deploy, namespace
):
    api.patch("Namespace", None, namespace, {"metadata": {"labels": RESTRICTED}})
    values = {
        "name": "r" * 53,
        "networkPolicy": {"enabled": True},
        "metrics": {"dashboard": {"enabled": True}},
    }
    deploy(**values)
    chart = deploy(**values, mode="observe")

    for hook in (None, "pre-delete", "post-upgrade"):
        template = chart.pod(hook)
        metadata = template["metadata"] | {"namespace": namespace, "name": "trial"}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
        assert api.create(pod, dryRun="All", fieldValidation="Strict")
    for manifest in chart.of("Job", hook="pre-delete") + chart.of("Job", hook="post-upgrade"):
        assert api.create(manifest, dryRun="All", fieldValidation="Strict")
    del pod["spec"]["securityContext"]
    with pytest.raises(ApiError, match="violates PodSecurity"):
        api.create(pod, dryRun="All")


def test_the_notes_say_what_to_set_when_nothing_is_wired(deploy):
    assert "--set issuing.enabled=true --set webhook.enabled=true" in deploy().notes


def test_the_notes_tell_users_of_token_files_to_move_to_issued_tokens(deploy):
    def warning(**values):
        return deploy(**values).notes.partition("WARNING")[2]

    assert warning(issuing={"enabled": True}) == ""
    said = warning(issuing={"enabled": False}, consumers={"clusterAPI": {"enabled": True}})
    assert "--set issuing.enabled=true --set webhook.enabled=true" in said


def test_a_stateful_set_that_leaves_is_unwired_as_one(api, deploy, namespace):
    ours = wired_deployment(api, f"{namespace}/credhealer", "StatefulSet")
    deploy(consumers={"extra": [ours | {"kind": "StatefulSet"}]})
    chart = deploy(consumers={"extra": []})
    assert f"--former-consumer=statefulset:{ours['namespace']}/manager" in chart.args()
    assert (None, "patch", "statefulsets", "manager") in chart.rights()


def test_with_roles_only_a_consumer_is_left_out_until_its_namespace_exists(api, deploy, namespace):
    later = f"{namespace}-later"
    values = {"namespaces": [namespace], "consumers": {"extra": [{"namespace": later, "name": "manager"}]}}
    before = deploy(**values)
    assert f"--consumer={later}/manager" not in before.args()
    assert f"{later}/manager" in before.notes.partition("left out")[2]

    api.new_namespace(later)
    after = deploy(**values)
    assert f"--consumer={later}/manager" in after.args()
    assert (later, "patch", "deployments", "manager") in after.rights()


def test_a_served_namespace_that_is_absent_fails_before_anything_is_installed(api, deploy, namespace):
    with pytest.raises(ChildProcessError, match='"misspelt" does not exist'):
        deploy(namespaces=["misspelt"])
    assert api.items("Secret", namespace) == []


def test_a_consumer_that_leaves_keeps_its_right_until_it_is_unwired(api, deploy, namespace):
    ours, theirs = wired_deployment(api, f"{namespace}/credhealer"), wired_deployment(api, "another/install")
    deploy(namespaces=[namespace], consumers={"extra": [ours, theirs]})
    for _ in range(2):
        chart = deploy(namespaces=[namespace])
        assert [arg for arg in chart.args() if "consumer" in arg] == [
            f"--former-consumer={ours['namespace']}/manager"
        ]
        assert (ours["namespace"], "patch", "deployments", "manager") in chart.rights()
        assert f"--consumer={ours['namespace']}/manager" in chart.args("pre-delete")

    api.patch("Deployment", ours["namespace"], "manager", {"metadata": {"annotations": None}})
    assert {right[0] for right in deploy(namespaces=[namespace]).rights()} == {namespace}


def test_only_an_upgrade_that_gives_something_up_has_a_hook_and_only_for_that(api, deploy, namespace):
    east, west = api.new_namespace(), api.new_namespace()
    consumers = {"extra": [wired_deployment(api, f"{namespace}/credhealer")]}

    def hook_after(**values):
        chart = deploy(consumers=consumers, **values)
        if not chart.of("Job", hook="post-upgrade"):
            return None
        rights = chart.rights("post-upgrade")
        writable = {at for at, verb, resource, _ in rights if (verb, resource) == ("patch", "secrets")}
        served = {
            arg.partition("=")[2] for arg in chart.args("post-upgrade") if arg.startswith("--namespace")
        }
        assert writable == (served or {None})
        return served, "--keep-wiring" in chart.args("post-upgrade")

    assert hook_after(namespaces=[east]) is None
    assert hook_after() is None
    assert hook_after(namespaces=[east, west]) == (set(), True)
    assert hook_after(namespaces=[east]) == ({west}, True)
    assert hook_after(namespaces=[east], mode="observe") == ({east}, False)
    assert hook_after(namespaces=[east]) is None


def test_an_edited_record_of_the_previous_scope_is_refused(api, deploy, namespace):
    deploy()
    edited = {"credhealer.io/scope": '{"mode": "heal", "namespaces": ["not a name"]}'}
    api.patch("Deployment", namespace, "credhealer", {"metadata": {"annotations": edited}})
    with pytest.raises(ChildProcessError, match="has been edited"):
        deploy(mode="observe")


def test_an_upgrade_that_gives_up_mirrors_checks_first_and_with_rights_only_to_list(api, deploy):
    east, west = api.new_namespace(), api.new_namespace()

    def check_before(**values):
        chart = deploy(**values)
        if not chart.of("Job", hook="pre-upgrade"):
            return None
        assert {verb for _, verb, _, _ in chart.rights("pre-upgrade")} <= {"list", "watch"}
        flags = revert.make_context("revert", chart.args("pre-upgrade")[1:]).params
        assert (flags["check"], flags["force"]) == (True, False)
        return flags["namespaces"], flags["still_healed"]

    assert check_before() is None
    assert check_before(namespaces=[east, west]) == ((), (east, west))
    assert check_before(namespaces=[east]) == ((west,), (east,))
    assert check_before(namespaces=[east], mode="observe") == ((east,), ())
    assert check_before(namespaces=[west], mode="observe") is None
    assert check_before(namespaces=[east, west]) is None
    assert check_before(namespaces=[east], revert={"force": True}) is None


def test_the_uninstall_value_stops_no_operator_and_can_be_forced_and_taken_back(api, deploy, namespace):
    def replicas():
        return api.get("Deployment", namespace, "credhealer")["spec"]["replicas"]

    deploy()
    assert (
        "--force"
        not in deploy(revert={"uninstall": True}).of("Job")[0]["spec"]["template"]["spec"]["containers"][0][
            "args"
        ]
    )
    assert replicas() == 1

    (forced,) = deploy(revert={"uninstall": True, "force": True}).of("Job")
    assert "--force" in forced["spec"]["template"]["spec"]["containers"][0]["args"]
    api.patch("Deployment", namespace, "credhealer", {"spec": {"replicas": 0}}, "scale")  # as the Job does
    deploy(revert={"uninstall": True, "force": True})
    assert replicas() == 0

    deploy(revert={"uninstall": False})
    assert replicas() == 2
