"""An agent sees the reads of another container through its read-only mount, and a standby misleads nobody."""

import json

from e2e.cluster import pods
from e2e.cluster.consumer import PORT
from e2e.cluster.scene import SHORT_LIFETIME
from e2e.local.invariants import condition
from e2e.local.wait import wait_for


def test_two_replicas_of_which_one_stands_by_are_reloading_and_survive_what_the_control_does_not(api, scene):
    namespace = scene.namespace("fleet")
    capi, control = scene.consumer(namespace, elects_leader=True), scene.consumer(namespace)
    release = scene.install([namespace], capi, replicas=2)
    leader = capi.wait_for_pod(wired=True)
    control.wait_for_pod(wired=False)
    provider = scene.provider(namespace, "prod", "gcp", SHORT_LIFETIME, cluster=False)
    scene.connect_on_link(provider, capi, control)
    scene.keep_rotating(provider)
    api.patch("Deployment", capi.namespace, capi.name, {"spec": {"replicas": 2}})
    wait_for(lambda: sum(map(pods.is_ready, capi.pods())) == 2, "the standby", pods.ROLLOUT)

    def status():
        return provider.health()["status"]

    def reports():
        leases = api.items("Lease", capi.namespace, labelSelector="credhealer.io/agent")
        return sorted(
            one["metadata"]["annotations"].get("credhealer.io/reads", "::").split(":")[1:] for one in leases
        )

    wait_for(lambda: status().get("expiriesSurvived"), "an expiry to be survived", 4 * SHORT_LIFETIME)
    wait_for(lambda: [int(watched or 0) >= 80 for watched, _ in reports()] == [True, True], "both to be sure")
    assert sorted(bool(files) for _, files in reports()) == [False, True]
    assert condition(provider.health(), "InUse")["reason"] == "Reloading"
    assert status()["readers"] == [
        {"kind": "Deployment", **capi.reference, "via": "Link", "state": "Reloading"}
    ]
    assert 1 <= status()["expiriesSurvived"] <= control.counts(provider)["disconnects"]

    (manager,) = [one for one in leader["spec"]["containers"] if one["name"] == "manager"]
    assert {one["name"]: one.get("readOnly") for one in manager["volumeMounts"]}["credhealer-tokens"]
    counts = json.loads(pods.fetch(api, leader, PORT, "/counts"))["clusters"][f"{namespace}/prod"]
    assert counts["disconnects"] == 0
    release.assert_rights_suffice()
