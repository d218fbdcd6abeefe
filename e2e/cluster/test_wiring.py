"""Wiring that cannot work, and wiring that its owners keep in Git."""

import subprocess
import sys

from e2e.cluster import IMAGE_REPOSITORY, IMAGE_TAG, pods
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
        return found if "ImagePull" in found.get("message", "") else None

    assert wait_for(reloadable, "the status to name the cause", pods.ROLLOUT)["reason"] == "NoAgent"
    assert "ImagePull" in capi.annotation("wiring-withdrawn")
    pod = capi.wait_for_pod(wired=False)
    assert (pods.name_of(pod), pods.readiness(pod)) == (pods.name_of(old_pod), pods.readiness(old_pod))
    holds_for(lambda: capi.deployment()["spec"] == capi.written, 5, "the wiring stays out")
    assert capi.history(provider) == ["plain"]
    assert provider.link() is None

    release.upgrade(agent={"image": {"tag": IMAGE_TAG}}, consumers={"wiringTimeoutSeconds": 120})
    capi.wait_for_pod(wired=True)
    provider.wait_for_condition("Reloadable", "Linked")
    assert capi.annotation("wiring-withdrawn") is None


def test_wiring_from_the_printed_patch_heals_and_survives_an_uninstall(scene):
    namespace = scene.namespace("fleet")
    provider, capi = scene.provider(namespace, "prod", cluster=False), scene.consumer(namespace)
    release = scene.install([namespace], capi, consumer_values={"wire": False})
    provider.wait_for_condition("Reloadable", "NoAgent")
    capi.assert_untouched()

    command = [sys.executable, "-m", "credhealer", "wiring", f"--agent-image={IMAGE_REPOSITORY}:{IMAGE_TAG}"]
    patch = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    pods.run("kubectl", "patch", "deployment", capi.name, "-n", capi.namespace, "--patch", patch)
    capi.wait_for_pod(wired=True)
    scene.connect_on_link(provider, capi)
    provider.wait_for_condition("Reloadable", "Linked")
    release.assert_rights_suffice()

    patched = capi.deployment()["spec"]
    release.uninstall()
    assert provider.link() is None
    assert capi.deployment()["spec"] == patched
