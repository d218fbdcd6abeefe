"""Rancher's Fleet, which reads a kubeconfig to deploy its agent."""

from credhealer.core.api.metadata import Manifest
from credhealer.core.extension.reader import Kind, Reader, Reference, State


def _reference_of(manifest: Manifest) -> Reference:
    spec = manifest["spec"]
    namespace = spec.get("kubeConfigSecretNamespace") or manifest["metadata"].get("namespace", "")
    return Reference(namespace, spec["kubeConfigSecret"], ("value",))


READER = Reader(
    name="Fleet",
    kinds=(Kind("fleet.cattle.io", "clusters", "Cluster"),),
    reference_of=_reference_of,
    field="spec.kubeConfigSecret",
    # Its Ready is that of its bundles, and says nothing of the kubeconfig.
    state_of=lambda manifest: State.SUSPENDED if manifest["spec"].get("paused") else State.UNKNOWN,
)
