"""Sveltos, for the clusters that are registered with it and not through Cluster API."""

from credhealer.core.api.metadata import Manifest
from credhealer.core.extension.reader import Kind, Reader, Reference, State


def _reference_of(manifest: Manifest) -> Reference | None:
    metadata, spec = manifest["metadata"], manifest.get("spec") or {}
    if spec.get("pullMode") or spec.get("workloadIdentity"):
        return None
    name = spec.get("kubeconfigName") or f"{metadata['name']}-sveltos-kubeconfig"
    key = spec.get("kubeconfigKeyName")
    return Reference(metadata.get("namespace", ""), name, (key,) if key else ())


def _state_of(manifest: Manifest) -> State | None:
    if (manifest.get("spec") or {}).get("paused"):
        return State.SUSPENDED
    connection = (manifest.get("status") or {}).get("connectionStatus")
    return {"Healthy": State.READY, "Down": State.NOT_READY}.get(str(connection))


READER = Reader(
    name="Sveltos",
    kinds=(Kind("lib.projectsveltos.io", "sveltosclusters", "SveltosCluster"),),
    reference_of=_reference_of,
    field="spec.kubeconfigName",
    state_of=_state_of,
)
