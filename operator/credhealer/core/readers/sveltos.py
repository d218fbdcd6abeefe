"""Sveltos. A SveltosCluster names its own Secret, and a ClusterSummary shows that it reads a Cluster's."""

from credhealer.core import names
from credhealer.core.api.metadata import Manifest
from credhealer.core.extension.reader import Kind, Reader, Reference, Rotation, State


def _reference_of(manifest: Manifest) -> Reference | None:
    metadata, spec = manifest["metadata"], manifest.get("spec") or {}
    if "clusterType" in spec:
        secret = spec["clusterName"] + names.CLUSTER_SECRET_SUFFIX
        is_cluster_apis = spec["clusterType"] == "Capi"
        return (
            Reference(spec["clusterNamespace"], secret, (names.CLUSTER_SECRET_KEY,))
            if is_cluster_apis
            else None
        )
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
    kinds=(
        Kind("lib.projectsveltos.io", "sveltosclusters", "SveltosCluster"),
        Kind("config.projectsveltos.io", "clustersummaries", "ClusterSummary"),
    ),
    reference_of=_reference_of,
    field="spec.kubeconfigName",
    state_of=_state_of,
    error_of=lambda manifest: f"Down: {manifest['status'].get('failureMessage')}",
    rotation=Rotation.KEEPS_FIRST_TOKEN,
    advice="Sveltos keeps its first token until a request fails. To heal it on a Cluster's Secret, set the "
    "chart's consumers.presets.sveltos=true.",
    workload="addon-controller",
)
