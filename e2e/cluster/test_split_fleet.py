"""A fleet split by namespace over two installs, which share one wired consumer."""

from e2e.cluster import pods
from e2e.cluster.scene import assert_plain
from e2e.local.wait import wait_for


def test_two_installs_share_one_agent_and_either_can_leave(scene):
    east, west = (scene.provider(scene.namespace(side), side, cluster=False) for side in ("east", "west"))
    capi = scene.consumer(east.namespace, west.namespace)
    first = scene.install([east.namespace], capi)
    pod = capi.wait_for_pod(wired=True)
    second = scene.install([west.namespace], capi)

    for provider, release in ((east, first), (west, second)):
        scene.connect_on_link(provider, capi)
        health = provider.wait_for_condition("Reloadable", "Linked")
        assert health["metadata"]["annotations"]["credhealer.io/install"] == release.stamp
        assert release.metric(release.leader(), "credhealer_credential_info") == 1
        release.assert_rights_suffice()
    assert list(map(pods.name_of, capi.pods())) == [pods.name_of(pod)]
    assert capi.annotation("install") == first.stamp
    assert capi.deployment()["metadata"]["generation"] == 2

    first.uninstall()
    assert_plain(east)
    wait_for(lambda: capi.annotation("install") == second.stamp, "the other install to wire it")
    capi.wait_for_pod(wired=True)
    west.rotate()
    west.wait_for_link()
    west.wait_for_condition("Reloadable", "Linked")
