"""Crossplane's Kubernetes provider, whose ProviderConfigs name a kubeconfig Secret."""

from credhealer.core.api.metadata import Manifest
from credhealer.core.extension.reader import Kind, Reader, Reference, Rotation


def _reference_of(manifest: Manifest) -> Reference | None:
    credentials = manifest["spec"]["credentials"]
    if credentials["source"] != "Secret":
        return None
    named = credentials["secretRef"]
    return Reference(named["namespace"], named["name"], (named["key"],))


READER = Reader(
    name="Crossplane",
    kinds=(Kind("kubernetes.crossplane.io", "providerconfigs", "ProviderConfig", is_namespaced=False),),
    reference_of=_reference_of,
    field="spec.credentials.secretRef",
    rotation=Rotation.MAY_KEEP_FIRST_TOKEN,
    advice="Crossplane reads the Secret at each reconcile, but its watches keep their first token. Leave "
    "`watch` off on its Objects, or restart the provider after each new token.",
)
