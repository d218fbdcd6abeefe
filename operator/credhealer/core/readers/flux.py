"""Flux, which from 2.9.5 refuses a kubeconfig in which any user has a `tokenFile`."""

from credhealer.core.readers.reader import Kind, Reader

READER = Reader(
    name="Flux",
    kinds=(
        Kind("kustomize.toolkit.fluxcd.io", "kustomizations", "Kustomization"),
        Kind("helm.toolkit.fluxcd.io", "helmreleases", "HelmRelease"),
    ),
    field="spec.kubeConfig.secretRef.name",
    rejects_links=True,
)
