"""The operator may change a consumer only in that consumer's own namespace."""

import pytest

from e2e.local import manifests
from e2e.local.api import MERGE_PATCH, Api, ApiError, path_of
from e2e.local.plane import ControlPlane
from e2e.local.wait import wait_for
from tests.integration.workloads import deployment, pod, stateful_set

pytestmark = pytest.mark.xdist_group("chart-wiring-rights")


@pytest.fixture(scope="module")
def plane():
    """One of its own, since these tests leave cluster-wide policies."""
    with ControlPlane() as own:
        yield own


def populate(api, namespace):
    api.new_namespace(namespace)
    for manifest in (deployment(namespace, "app"), stateful_set(namespace, "db"), pod(namespace, "db-0")):
        api.create(manifest)
    return namespace


def may_change(client, namespace):
    """Tries, as dry runs, to patch the Deployment and the StatefulSet, and to delete the latter's pod."""

    def is_allowed(method, kind, name, body, **query):
        content_type = MERGE_PATCH if method == "PATCH" else "application/json"
        try:
            client.request(method, path_of(kind, namespace, name), body, content_type, **query)
        except ApiError as error:
            if error.status != 403:
                raise
            return False
        return True

    patch = {"metadata": {"labels": {"a": "b"}}}
    return {
        is_allowed("PATCH", "Deployment", "app", patch, dryRun="All"),
        is_allowed("PATCH", "apps/v1/StatefulSet", "db", patch, dryRun="All"),
        is_allowed("DELETE", "Pod", "db-0", {"dryRun": ["All"]}),
    }


def consumers_in(namespace):
    named = [{"name": "app"}, {"name": "db", "kind": "StatefulSet"}]
    return {"extra": [one | {"namespace": namespace} for one in named]}


def operator_of(plane, namespace):
    path = path_of("ServiceAccount", namespace, "credhealer", "token")
    token = plane.api.request("POST", path, {"spec": {}})["status"]["token"]
    return Api.from_kubeconfig(manifests.kubeconfig(plane.server, plane.ca, token))


def assert_held_to(operator, own, other):
    wait_for(lambda: may_change(operator, own) == {True}, "the right in the consumer's namespace")
    wait_for(lambda: may_change(operator, other) == {False}, "no right to its namesakes")
    assert may_change(operator, own) == {True}


def test_a_policy_narrows_the_right_even_for_a_consumer_that_comes_later(plane, deploy):
    api, home = plane.api, plane.api.new_namespace()
    deploy(at=home, consumers=consumers_in(f"{home}-own"))
    own, other = populate(api, f"{home}-own"), populate(api, f"{home}-other")

    assert_held_to(operator_of(plane, home), own, other)
    assert may_change(api, other) == {True}


def test_with_no_policy_a_role_narrows_it_once_the_consumers_namespace_exists(plane, deploy):
    """As on Kubernetes 1.27, which has no admission policies."""
    api, home = plane.api, plane.api.new_namespace()
    values = {"consumers": consumers_in(f"{home}-own"), "renewalRequests": {"admissionPolicy": "never"}}
    before = deploy(at=home, **values)
    own, other = populate(api, f"{home}-own"), populate(api, f"{home}-other")
    operator = operator_of(plane, home)
    wait_for(lambda: may_change(operator, own) == {True}, "the right to wire a consumer that came later")

    after = deploy(at=home, **values)
    assert_held_to(operator, own, other)
    assert ["in any namespace" in chart.notes for chart in (before, after)] == [True, False]
    assert after.of("ValidatingAdmissionPolicy") == []


@pytest.fixture
def api(plane):
    return plane.api
