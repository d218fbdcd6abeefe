"""Wiring that a Deployment's owners keep in Git, and the operator may not write."""

import subprocess
import sys

from e2e.cluster import IMAGE_REPOSITORY, IMAGE_TAG, pods
from e2e.local.manifests import dump


def apply_with_kustomize(consumer, patch, folder):
    """As docs/guides/gitops.md has it."""
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": consumer.reference}
    target = {"kind": "Deployment", "name": "capi-.*controller-manager"}
    kustomization = {"resources": ["capi.yaml"], "patches": [{"path": "agent.yaml", "target": target}]}
    (folder / "capi.yaml").write_bytes(dump(deployment | {"spec": consumer.written}))
    (folder / "agent.yaml").write_text(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: any}\n" + patch
    )
    (folder / "kustomization.yaml").write_bytes(dump(kustomization))
    pods.run("kubectl", "apply", "--server-side", f"--kustomize={folder}")


def test_wiring_from_the_printed_patch_heals_and_survives_an_uninstall(scene, tmp_path):
    namespace = scene.namespace("fleet")
    provider, capi = scene.provider(namespace, "prod", cluster=False), scene.consumer(namespace)
    release = scene.install([namespace], capi, consumer_values={"wire": False})
    provider.wait_for_condition("Reloadable", "NoAgent")
    capi.assert_untouched()

    command = [sys.executable, "-m", "credhealer", "wiring", f"--agent-image={IMAGE_REPOSITORY}:{IMAGE_TAG}"]
    patch = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    apply_with_kustomize(capi, patch, tmp_path)
    capi.wait_for_pod(wired=True)
    scene.connect_on_link(provider, capi)
    provider.wait_for_condition("Reloadable", "Linked")
    release.assert_rights_suffice()

    patched = capi.deployment()["spec"]
    release.uninstall()
    assert provider.link() is None
    assert capi.deployment()["spec"] == patched
    assert scene.api.items("Lease", release.namespace) == []
