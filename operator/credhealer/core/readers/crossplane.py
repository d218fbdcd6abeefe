"""Crossplane's Kubernetes provider, whose ProviderConfigs name a kubeconfig Secret."""

from credhealer.core.api.metadata import Manifest
from credhealer.core.extension.reader import Kind, Reader, Reference, Rotation


def reference_of(manifest: Manifest, namespace: str | None = None) -> Reference | None:
    """Returns the Secret that a ProviderConfig names. `namespace` overrides the one that it gives."""
    credentials = manifest["spec"]["credentials"]
    if credentials["source"] != "Secret":
        return None
    named = credentials["secretRef"]
    return Reference(named["namespace"] if namespace is None else namespace, named["name"], (named["key"],))


def provider_config(group: str, is_namespaced: bool) -> Kind:
    return Kind(group, "providerconfigs", "ProviderConfig", is_namespaced, shows_group=True)


def cluster_provider_config(group: str) -> Kind:
    return Kind(group, "clusterproviderconfigs", "ClusterProviderConfig", False, shows_group=True)


READER = Reader(
    name="Crossplane",
    kinds=(
        Kind("kubernetes.crossplane.io", "providerconfigs", "ProviderConfig", is_namespaced=False),
        provider_config("kubernetes.m.crossplane.io", is_namespaced=True),
        cluster_provider_config("kubernetes.m.crossplane.io"),
    ),
    reference_of=reference_of,
    field="spec.credentials.secretRef",
    rotation=Rotation.MAY_KEEP_FIRST_TOKEN,
    advice="Crossplane reads the Secret at each reconcile, but its watches keep their first token. Leave "
    "`watch` off on its Objects, or restart the provider after each new token.",
)
