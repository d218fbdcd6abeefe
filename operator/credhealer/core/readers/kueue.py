"""Kueue's MultiKueue, which keeps its Secrets in its own namespace and takes only a plain kubeconfig."""

from credhealer.core.api.metadata import Manifest
from credhealer.core.extension.reader import (
    ANY_TOKEN_FILE,
    LONG_LIVED_TOKEN,
    Kind,
    Reader,
    Reference,
    Rotation,
    Trait,
    error_in,
    state_by,
)


def _reference_of(manifest: Manifest) -> Reference | None:
    spec = manifest["spec"]
    named = spec.get("clusterSource", spec)["kubeConfig"]  # v1beta1 has no clusterSource
    return Reference("", named["location"], ("kubeconfig",)) if named.get("locationType") != "Path" else None


_PLUGINS = Trait.EXEC | Trait.AUTH_PROVIDER
READER = Reader(
    name="Kueue",
    kinds=(Kind("kueue.x-k8s.io", "multikueueclusters", "MultiKueueCluster", is_namespaced=False),),
    reference_of=_reference_of,
    field="kubeConfig.location",
    refuses=ANY_TOKEN_FILE | _PLUGINS | Trait.CA_FILE | Trait.NO_VERIFICATION | Trait.PASSWORD,
    state_of=lambda manifest: state_by(manifest, "Active"),
    error_of=lambda manifest: error_in(manifest, "Active"),
    home="kueue-system",
    rotation=Rotation.RECONNECTS,
    advice=f"Kueue reconnects whenever the Secret changes. {LONG_LIVED_TOKEN}",
)
