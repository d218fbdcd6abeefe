"""An upgrade that gives something up also gives up the rights to it, and must still undo its work there."""

from types import SimpleNamespace

import pytest

from e2e.cluster.scene import assert_plain
from e2e.local.wait import wait_for


@pytest.fixture(scope="module")
def fleet(scene):
    namespaces = [scene.namespace("kept"), scene.namespace("dropped")]
    kept, dropped = (scene.provider(namespace, "prod", "gcp") for namespace in namespaces)
    staying, leaving = scene.consumer(*namespaces), scene.consumer(*namespaces)
    release = scene.install(namespaces, staying, leaving)
    for consumer in (staying, leaving):
        consumer.wait_for_pod(wired=True)
    for provider in (kept, dropped):
        provider.wait_for_condition("Reloadable", "Linked")
    return SimpleNamespace(kept=kept, dropped=dropped, staying=staying, leaving=leaving, release=release)


def may(release, verb, resource, namespace, group=""):
    review = {
        "user": f"system:serviceaccount:{release.namespace}:{release.name}",
        "resourceAttributes": {"verb": verb, "group": group, "namespace": namespace}
        | dict(zip(("resource", "name"), resource.split("/"), strict=False)),
    }
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return release.api.request("POST", path, {"spec": review})["status"]["allowed"]


def test_a_namespace_and_a_consumer_that_leave_the_values_are_put_back(fleet):
    generation = fleet.staying.deployment()["metadata"]["generation"]
    fleet.release.upgrade(namespaces=[fleet.kept.namespace], consumers={"extra": [fleet.staying.reference]})

    assert_plain(fleet.dropped)
    assert fleet.dropped.health() is None
    assert not may(fleet.release, "get", "secrets", fleet.dropped.namespace)
    fleet.leaving.wait_for_pod(wired=False)
    fleet.leaving.assert_untouched()
    fleet.kept.wait_for_condition("Reloadable", "Linked")
    assert fleet.kept.link()
    assert fleet.staying.deployment()["metadata"]["generation"] == generation


def test_turning_to_observe_undoes_everything_and_keeps_no_right_to_write(api, fleet):
    release, provider = fleet.release, fleet.kept
    release.upgrade(mode="observe")

    assert_plain(provider)
    for consumer in (fleet.staying, fleet.leaving):
        consumer.assert_untouched()
        assert not may(release, "patch", f"deployments/{consumer.name}", consumer.namespace, "apps")
    assert may(release, "list", "secrets", provider.namespace)
    assert not may(release, "patch", "secrets", provider.namespace)
    assert not [
        role for role in api.items("Role", provider.namespace) if "narrow" in role["metadata"]["name"]
    ]

    counted = provider.wait_for_condition("Reloadable", "ObserveOnly")["status"].get("tokenRotations", 0)
    provider.rotate()
    wait_for(lambda: provider.health()["status"].get("tokenRotations", 0) > counted, "it to be observed")
    assert_plain(provider)
    release.assert_rights_suffice()

    release.uninstall()
    assert provider.health() is None
