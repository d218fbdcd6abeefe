"""The right to ask for a renewal, and the admission policy that holds it to one annotation."""

import shutil

import pytest

from e2e.cluster import CHART
from e2e.local import manifests
from e2e.local.api import MERGE_PATCH, Api, ApiError, path_of
from e2e.local.plane import ControlPlane
from e2e.local.wait import wait_for

pytestmark = pytest.mark.xdist_group("chart-renewal-requests")

KIND = "AWSManagedControlPlane"
RESOURCES = (
    "awsmanagedcontrolplanes",
    "gcpmanagedcontrolplanes",
    "ocimanagedcontrolplanes",
    "azuremanagedcontrolplanes",
    "azureasomanagedcontrolplanes",
)
POLICY = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
POLICY_KIND = f"admissionregistration.k8s.io/v1/{POLICY[0]}"
REQUESTED_AT = "credhealer.io/renewal-requested-at"
ALWAYS = {"admissionPolicy": "always"}
OWNER = {"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "name": "prod", "uid": "1"}
FURNISHED = {
    "labels": {"a": "b"},
    "annotations": {"c": "d"},
    "finalizers": ["example.test/keep"],
    "ownerReferences": [OWNER],
}
NEW_REGION = {"spec": {"region": "us-east-1"}}
ADDITIONS = [
    NEW_REGION,
    {"spec": {"version": "v1.34"}},
    {"spec": None},
    {"metadata": {"labels": {"new": "x"}}},
    {"metadata": {"annotations": {"new": "x"}}},
    {"metadata": {"annotations": {f"new-{number}": "" for number in range(20_000)}}},
    {"metadata": {"finalizers": ["example.test/new"]}},
    {"metadata": {"ownerReferences": [OWNER | {"uid": "2"}]}},
    {"metadata": {"generateName": "new-"}},
]
EDITS = [
    {"metadata": {"labels": {"a": "changed"}}},
    {"metadata": {"annotations": {"c": "changed"}}},
    {"metadata": {"annotations": {"c": None}}},
    {"metadata": {"annotations": {"c": None, "new": "d"}}},
    *({"metadata": {field: None}} for field in FURNISHED),
]


@pytest.fixture(scope="module")
def plane():
    """One of its own, since these tests leave cluster-wide policies."""
    with ControlPlane() as own:
        own.api.install_crds([*manifests.credhealer_crds(), manifests.aws_control_plane_crd()])
        yield own


@pytest.fixture
def api(plane):
    return plane.api


def request(time="2030-01-01T00:00:00Z"):
    return {"metadata": {"annotations": {REQUESTED_AT: time}}}


def with_request(patch):
    metadata = patch.get("metadata", {})
    annotations = metadata.get("annotations", {})
    if annotations is None:
        return patch
    return patch | {"metadata": metadata | {"annotations": annotations | {REQUESTED_AT: "2031"}}}


def renewal_rights(chart, hook=None):
    return {right for right in chart.rights(hook) if "controlplanes" in right[2] and right[1] != "get"}


def operator_of(plane, namespace):
    path = path_of("ServiceAccount", namespace, "credhealer", "token")
    token = plane.api.request("POST", path, {"spec": {}})["status"]["token"]
    return Api.from_kubeconfig(manifests.kubeconfig(plane.server, plane.ca, token))


def outcome(client, namespace, name, patch):
    """Says who would refuse that patch, without making it."""
    try:
        client.request("PATCH", path_of(KIND, namespace, name), patch, MERGE_PATCH, dryRun="All")
    except ApiError as error:
        if error.status != 403:
            raise
        return "policy" if "credhealer may change only" in str(error) else "RBAC"
    return "allowed"


def becomes(expected, client, namespace, name, patch=NEW_REGION):
    wait_for(lambda: outcome(client, namespace, name, patch) == expected, f"the outcome {expected}")


@pytest.mark.parametrize("namespaces", [[], ["east", "west"]], ids=["cluster-wide", "namespaced"])
def test_it_may_only_patch_five_kinds_and_only_where_it_serves(render, namespaces):
    chart = render(namespaces=namespaces, consumers={"clusterAPI": {"enabled": True}})
    assert renewal_rights(chart) == {
        (at, "patch", resource, None) for at in namespaces or [None] for resource in RESOURCES
    }
    assert renewal_rights(chart, "pre-delete") == set()
    assert not [arg for arg in chart.args() if "renewal" in arg]


def test_switched_off_or_observing_it_has_neither_the_right_nor_the_policy(render):
    off = render(renewalRequests=ALWAYS | {"enabled": False})
    for chart in (off, render(renewalRequests=ALWAYS, mode="observe")):
        assert (renewal_rights(chart), chart.of(*POLICY)) == (set(), [])
    assert "--no-renewal-requests" in off.args()
    assert "--no-renewal-requests" not in off.args("pre-delete")


def test_a_template_has_the_policy_from_kubernetes_1_30_or_when_told_to_make_one(helm, parse, render):
    def on(version, **values):
        return parse(helm("template", CHART, f"--kube-version={version}", values=values)).of(*POLICY)

    assert len(render().of(*POLICY)) == len(on("v1.30.0-eks-036c24b")) == 2
    assert on("1.27.0") == on("1.29.9", consumers={"clusterAPI": {"enabled": True}}) == []
    assert (
        on("1.30.0", namespaces=["east"]) == on("1.30.0", renewalRequests={"admissionPolicy": "never"}) == []
    )
    assert len(render(renewalRequests=ALWAYS, namespaces=["east"]).of(*POLICY)) == 2


def test_the_policy_covers_every_kind_that_is_granted(render):
    chart = render(renewalRequests=ALWAYS)
    (policy,) = chart.of(POLICY[0])

    def kinds(rules):
        named = {f"{one}.{rule['apiGroups'][0]}" for rule in rules for one in rule["resources"]}
        return {name for name in named if "controlplanes" in name}

    granted = kinds(
        rule for role in chart.of("ClusterRole") for rule in role["rules"] if "patch" in rule["verbs"]
    )
    assert granted == kinds(policy["spec"]["matchConstraints"]["resourceRules"])
    assert granted == {
        "awsmanagedcontrolplanes.controlplane.cluster.x-k8s.io",
        "azureasomanagedcontrolplanes.infrastructure.cluster.x-k8s.io",
        "azuremanagedcontrolplanes.infrastructure.cluster.x-k8s.io",
        "gcpmanagedcontrolplanes.infrastructure.cluster.x-k8s.io",
        "ocimanagedcontrolplanes.infrastructure.cluster.x-k8s.io",
    }


def test_the_operator_may_change_its_annotation_and_nothing_else_and_others_anything(
    plane, api, deploy, namespace
):
    assert "no admission policy" not in deploy().notes
    operator = operator_of(plane, namespace)
    provider = Api.from_kubeconfig(plane.account(namespace, "provider").kubeconfig)
    for name, metadata, changes in (("bare", {}, ADDITIONS), ("furnished", FURNISHED, ADDITIONS + EDITS)):
        api.create(manifests.aws_control_plane(namespace, name, **metadata))
        if metadata:
            api.patch(KIND, namespace, name, {"status": {"ready": True}}, "status")
        becomes("policy", operator, namespace, name)
        becomes("allowed", provider, namespace, name)

        for time in ("2030-01-01T00:00:00Z", "2030-01-01T00:10:00Z", None):
            for change in (*changes, *map(with_request, changes)):
                assert outcome(operator, namespace, name, change) == "policy", str(change)[:200]
            written = operator.patch(KIND, namespace, name, request(time))
            assert written["metadata"].get("annotations", {}).get(REQUESTED_AT) == time
        assert {outcome(provider, namespace, name, change) for change in changes} == {"allowed"}

    with pytest.raises(ApiError, match="403"):
        operator.patch(KIND, namespace, "bare", {"status": {"ready": True}}, "status")
    with pytest.raises(ApiError, match="403"):
        operator.apply(manifests.aws_control_plane(namespace, "new"))

    deploy(renewalRequests={"admissionPolicy": "never"})
    becomes("allowed", operator, namespace, "bare")


def test_a_fault_in_the_policy_fails_no_write(plane, api, deploy, namespace):
    (policy,) = deploy().of(POLICY[0])
    operator = operator_of(plane, namespace)
    api.create(manifests.aws_control_plane(namespace, "prod"))
    becomes("policy", operator, namespace, "prod")

    broken = {"spec": {"matchConditions": [{"name": "broken", "expression": "object.absent == 1"}]}}
    api.patch(POLICY_KIND, None, policy["metadata"]["name"], broken)

    becomes("allowed", operator, namespace, "prod")
    assert outcome(api, namespace, "prod", NEW_REGION) == "allowed"


def test_two_installs_each_have_a_policy_and_one_outlasts_the_other(plane, api, deploy, namespace):
    other = api.new_namespace()
    api.create(manifests.aws_control_plane(namespace, "prod"))
    first = deploy()
    deploy(at=other, namespaces=[namespace], renewalRequests=ALWAYS)
    operators = [operator_of(plane, at) for at in (namespace, other)]
    for operator in operators:
        becomes("policy", operator, namespace, "prod")

    first.uninstall()

    assert api.find(POLICY_KIND, None, first.of(POLICY[0])[0]["metadata"]["name"]) is None
    assert outcome(operators[1], namespace, "prod", NEW_REGION) == "policy"
    assert outcome(operators[1], namespace, "prod", request()) == "allowed"
    assert outcome(operators[1], other, "prod", request()) == "RBAC"


def test_namespace_rights_suffice_to_install_and_the_notes_say_that_no_policy_is_made(
    plane, api, deploy, namespace
):
    installer = plane.account(
        namespace, "installer", [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    )
    api.create(manifests.aws_control_plane(namespace, "prod"))
    becomes("allowed", Api.from_kubeconfig(installer.kubeconfig), namespace, "prod")

    chart = deploy(kubeconfig=installer.kubeconfig, namespaces=[namespace], crds={"install": False})

    assert "renewalRequests.admissionPolicy=always" in chart.notes
    becomes("allowed", operator_of(plane, namespace), namespace, "prod", request())


def test_reused_values_that_lack_defaults_are_refused_with_the_remedy(deploy, tmp_path):
    older = tmp_path / "older"
    older.mkdir()
    shutil.copy(CHART / "Chart.yaml", older)
    values = manifests.load((CHART / "values.yaml").read_text())
    del values["renewalRequests"]
    (older / "values.yaml").write_bytes(manifests.dump(values))
    deploy(chart=older)

    with pytest.raises(ChildProcessError, match="use --reset-then-reuse-values"):
        deploy("--reuse-values")
    assert "--no-renewal-requests" not in deploy("--reset-then-reuse-values").args()


def test_a_job_gets_the_right_only_to_withdraw_issued_tokens(deploy):
    for issues, expected in ((False, 0), (True, 5)):
        deploy(issuing={"enabled": issues})
        narrowed = deploy(namespaces=["default"])
        assert (None, "patch", "secrets", None) in narrowed.rights("post-upgrade")
        assert len(renewal_rights(narrowed, "post-upgrade")) == expected
