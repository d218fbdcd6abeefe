"""Rancher's Fleet, which reads a kubeconfig to deploy its agent."""

from credhealer.core.api.metadata import Manifest
from credhealer.core.extension.reader import Kind, Reader, Reference, State, error_in, state_by


def _reference_of(manifest: Manifest) -> Reference:
    spec = manifest["spec"]
    namespace = spec.get("kubeConfigSecretNamespace") or manifest["metadata"].get("namespace", "")
    return Reference(namespace, spec["kubeConfigSecret"], ("value",))


def _state_of(manifest: Manifest) -> State:
    if manifest["spec"].get("paused"):
        return State.SUSPENDED
    # Its Ready is that of its bundles, and an import that succeeded long ago says nothing of today.
    return State.NOT_READY if state_by(manifest, "Imported") is State.NOT_READY else State.UNKNOWN


READER = Reader(
    name="Fleet",
    kinds=(Kind("fleet.cattle.io", "clusters", "Cluster", shows_group=True),),
    reference_of=_reference_of,
    field="spec.kubeConfigSecret",
    state_of=_state_of,
    error_of=lambda manifest: error_in(manifest, "Imported"),
)
