"""The operator's rights follow the values."""

import pytest

from credhealer.core.readers import reader_kinds

CLUSTER_API = {"clusterAPI": {"enabled": True}}
CONTROLLERS = {
    "capi-system": "capi-controller-manager",
    "capi-kubeadm-bootstrap-system": "capi-kubeadm-bootstrap-controller-manager",
    "capi-kubeadm-control-plane-system": "capi-kubeadm-control-plane-controller-manager",
}
FORMS = pytest.mark.parametrize("namespaces", [[], ["east", "west"]], ids=["cluster-wide", "namespaced"])


def writes(chart, resource):
    rights = chart.rights()
    return {right for right in rights if right[2] == resource and right[1] not in ("get", "list", "watch")}


@FORMS
def test_no_rule_has_a_wildcard_and_unnamed_deployments_may_at_most_be_listed(render, namespaces):
    chart = render(namespaces=namespaces, consumers=CLUSTER_API)
    rights = chart.rights() | chart.rights("pre-delete")
    assert "*" not in repr([role["rules"] for role in chart if "rules" in role])
    unnamed = {verb for _, verb, resource, name in rights if resource.startswith("deployments") and not name}
    assert unnamed == (set() if namespaces else {"list", "watch"})


@FORMS
def test_observe_may_write_no_secret_and_no_deployment(render, namespaces):
    consumers = CLUSTER_API | {"former": [{"namespace": "a", "name": "b"}]}
    healing = render(namespaces=namespaces, consumers=consumers)
    observing = render(namespaces=namespaces, consumers=consumers, mode="observe")
    for resource in ("secrets", "deployments"):
        assert writes(healing, resource)
        assert not writes(observing, resource)
    assert not [arg for arg in observing.args() if arg.startswith(("--agent-image", "--former-consumer"))]


def test_namespaces_give_roles_only_and_each_holds_what_its_namespace_needs(render):
    chart = render(namespaces=["east", "capi-system"], consumers=CLUSTER_API)
    assert not [manifest for manifest in chart if manifest["kind"].startswith("ClusterRole")]
    assert {right[0] for right in chart.rights() if right[2] == "secrets"} == {"east", "capi-system"}
    assert writes(chart, "deployments") == {
        (at, "patch", "deployments", name) for at, name in CONTROLLERS.items()
    }
    assert {right[0] for right in writes(chart, "leases")} == {"ops"}
    assert {at for at, *right in chart.rights() if right[:2] == ["get", "leases"]} == {"ops", *CONTROLLERS}


def test_without_consumers_it_may_only_look_for_providers_and_at_its_own_pods(render):
    rights = {right for right in render().rights() if right[2] in ("deployments", "pods")}
    assert rights == {
        ("ops", "get", "pods", None),
        *((None, verb, "deployments", None) for verb in ("list", "watch")),
    }


def test_wiring_that_is_kept_in_git_is_only_read(render):
    chart = render(consumers=CLUSTER_API | {"wire": False})
    assert (None, "watch", "deployments", "capi-controller-manager") in chart.rights()
    assert not writes(chart, "deployments")
    assert not [arg for arg in chart.args() if arg.startswith("--agent-image")]


def test_every_role_is_bound_to_the_operators_account_but_the_one_for_viewers(render):
    chart = render(consumers=CLUSTER_API, serviceAccount={"create": False, "name": "mine"})
    bindings = chart.of("RoleBinding", "ClusterRoleBinding")
    assert chart.of("ServiceAccount") == []
    assert chart.pod()["spec"]["serviceAccountName"] == "mine"
    for binding in bindings:
        assert binding["subjects"] == [{"kind": "ServiceAccount", "namespace": "ops", "name": "mine"}]
    bound = {binding["roleRef"]["name"] for binding in bindings}
    (view,) = [role for role in chart.of("Role", "ClusterRole") if role["metadata"]["name"] not in bound]
    assert view["metadata"]["labels"]["rbac.authorization.k8s.io/aggregate-to-view"] == "true"
    assert [(rule["resources"], rule.get("resourceNames"), rule["verbs"]) for rule in view["rules"]] == [
        (["credentialhealths"], None, ["get", "list", "watch"]),
        (["leases"], ["credhealer-leader"], ["get"]),
    ]


@FORMS
def test_installs_of_one_name_in_two_namespaces_share_nothing_but_the_crd(render, namespaces):
    def names(namespace):
        chart = render("credhealer", namespace, namespaces=namespaces, consumers=CLUSTER_API)
        return {(one["kind"], one["metadata"].get("namespace"), one["metadata"]["name"]) for one in chart}

    assert {kind for kind, _, _ in names("one") & names("two")} == {"CustomResourceDefinition"}


@pytest.mark.parametrize("discover", [True, False])
def test_it_may_watch_every_kind_of_reader_that_it_looks_for(render, discover):
    chart = render(discovery={"enabled": discover, "kueueNamespace": "batch"})
    rules = [rule for role in chart.of("ClusterRole") for rule in role["rules"] if "watch" in rule["verbs"]]
    granted = {(*rule["apiGroups"], *rule["resources"]) for rule in rules}
    every, wanted = ({(kind.group, kind.plural) for kind, _ in reader_kinds(on)} for on in (True, discover))
    assert granted & every == wanted
    assert ("--no-discover" not in chart.args(), "--kueue-namespace=batch" in chart.args()) == (
        discover,
        True,
    )
