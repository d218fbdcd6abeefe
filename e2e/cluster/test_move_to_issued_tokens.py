"""From token files to issued tokens, by the steps of the Cluster API guide."""

from e2e.cluster import pods
from e2e.cluster.scene import SHORT_LIFETIME
from e2e.local import webhook
from e2e.local.wait import wait_for


def test_it_costs_one_reconnect_and_leaves_no_link(scene):
    namespace = scene.namespace("fleet")
    capi, control = (
        scene.consumer(namespace, elects_leader=True),
        scene.consumer(unhealed := scene.namespace("plain")),
    )
    prod = scene.provider(namespace, "prod", "gcp", SHORT_LIFETIME, cluster=False)
    release = scene.install([namespace], capi)
    scene.cleanup.callback(scene.delete, webhook.KIND, f"credhealer.{release.namespace}.{release.name}")
    first_pod = capi.wait_for_pod(wired=True)
    scene.connect_on_link(prod, capi)
    scene.keep_rotating(prod)

    release.upgrade(issuing={"enabled": True}, webhook={"enabled": True})
    prod.wait_for_condition("Issued", "TokenIssued")
    assert [pods.name_of(pod) for pod in capi.pods()] == [pods.name_of(first_pod)]
    assert capi.history(prod) == ["linked"]

    release.upgrade(consumers={"extra": []})
    capi.wait_for_pod(wired=False)
    capi.wait_for_connection(prod)
    wait_for(lambda: not prod.link(), "the link to go")
    # Its first token is newer than any that the provider had written for `prod` by now.
    plain = scene.provider(unhealed, "plain", "gcp", SHORT_LIFETIME)
    scene.keep_rotating(plain)
    wait_for(lambda: control.counts(plain).get("disconnects"), "the control's expiry", 2 * SHORT_LIFETIME)

    assert (capi.counts(prod)["connects"], capi.counts(prod)["disconnects"]) == (1, 0)
