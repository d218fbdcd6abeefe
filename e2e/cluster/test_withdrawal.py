"""Wiring that would keep a consumer from being ready is taken back."""

from e2e.cluster import CLIENTS_IMAGE, IMAGE_TAG, pods
from e2e.local.invariants import condition
from e2e.local.wait import holds_for, wait_for


def test_an_agent_that_cannot_be_pulled_is_taken_back_while_the_old_pod_serves(scene):
    namespace = scene.namespace("fleet")
    provider, capi = scene.provider(namespace, "prod"), scene.consumer(namespace)
    old_pod = capi.wait_for_pod(wired=False)
    capi.wait_for_connection(provider)

    release = scene.install(
        [namespace], capi, agent={"image": {"tag": "missing"}}, consumer_values={"wiringTimeoutSeconds": 15}
    )

    def reloadable():
        found = condition(provider.health(), "Reloadable")
        return found if "cannot be pulled" in found.get("message", "") else None

    assert wait_for(reloadable, "the status to name the cause", pods.ROLLOUT)["reason"] == "NoAgent"
    assert "cannot be pulled" in capi.annotation("wiring-withdrawn")
    pod = capi.wait_for_pod(wired=False)
    assert (pods.name_of(pod), pods.readiness(pod)) == (pods.name_of(old_pod), pods.readiness(old_pod))
    holds_for(lambda: capi.deployment()["spec"] == capi.written, 5, "the wiring stays out")
    assert capi.history(provider) == ["plain"]
    assert provider.link() is None

    release.upgrade(agent={"image": {"tag": IMAGE_TAG}}, consumers={"wiringTimeoutSeconds": 120})
    capi.wait_for_pod(wired=True)
    provider.wait_for_condition("Reloadable", "Linked")
    assert capi.annotation("wiring-withdrawn") is None


def test_an_agent_that_cannot_run_or_that_a_policy_refuses_is_taken_back_too(scene):
    namespace = scene.namespace("fleet")
    crashing, refused = scene.consumer(namespace), scene.consumer(namespace)
    old_pods = {consumer: consumer.wait_for_pod(wired=False) for consumer in (crashing, refused)}
    below_the_agents = {"limits": [{"type": "Container", "max": {"memory": "100Mi"}}]}
    metadata = {"namespace": refused.namespace, "name": "small"}
    scene.api.create(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": below_the_agents}
    )

    repository, _, tag = CLIENTS_IMAGE.partition(":")
    without_credhealer = {"image": {"repository": repository, "tag": tag}}
    scene.install(
        [namespace], *old_pods, agent=without_credhealer, consumer_values={"wiringTimeoutSeconds": 15}
    )

    wait_for(
        lambda: all(one.annotation("wiring-withdrawn") for one in old_pods), "both withdrawals", pods.ROLLOUT
    )
    assert "the agent's container" in crashing.annotation("wiring-withdrawn")
    assert "a quota or a policy" in refused.annotation("wiring-withdrawn")
    for consumer, old_pod in old_pods.items():
        assert consumer.deployment()["spec"] == consumer.written
        assert pods.name_of(consumer.wait_for_pod(wired=False)) == pods.name_of(old_pod)
