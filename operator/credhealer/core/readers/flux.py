"""Flux, which from 2.9.5 refuses a kubeconfig in which any user has a `tokenFile`."""

from credhealer.core.api.metadata import Manifest
from credhealer.core.readers.reader import Kind, Reader


def _secret_of(manifest: Manifest) -> str | None:
    name = manifest.get("spec", {}).get("kubeConfig", {}).get("secretRef", {}).get("name")
    return f"{manifest['metadata']['namespace']}/{name}" if name else None


READER = Reader(
    name="Flux",
    kinds=(
        Kind("kustomize.toolkit.fluxcd.io", "kustomizations", "Kustomization"),
        Kind("helm.toolkit.fluxcd.io", "helmreleases", "HelmRelease"),
    ),
    secret_of=_secret_of,
    field="spec.kubeConfig.secretRef.name",
    rejects_links=True,
)
