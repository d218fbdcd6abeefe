"""Flux, which from 2.9.5 refuses a kubeconfig in which any user has a `tokenFile`."""

from credhealer.core.api.metadata import Manifest
from credhealer.core.extension.reader import (
    ANY_TOKEN_FILE,
    Kind,
    Reader,
    Reference,
    State,
    Trait,
    condition_of,
    error_in,
    state_by,
)

# A registry may say Unauthorized too.
_OF_ITS_SOURCE = ("ArtifactFailed", "SourceNotReady", "DependencyNotReady", "BuildFailed")


def _reference_of(manifest: Manifest) -> Reference:
    named = manifest["spec"]["kubeConfig"]["secretRef"]
    keys = (named["key"],) if named.get("key") else ("value", "value.yaml")
    return Reference(manifest["metadata"].get("namespace", ""), named["name"], keys)


def _state_of(manifest: Manifest) -> State | None:
    return State.SUSPENDED if manifest.get("spec", {}).get("suspend") else state_by(manifest, "Ready")


def _error_of(manifest: Manifest) -> str:
    is_of_its_source = condition_of(manifest, "Ready").get("reason") in _OF_ITS_SOURCE
    return "" if is_of_its_source else error_in(manifest, "Ready")


READER = Reader(
    name="Flux",
    kinds=(
        Kind("kustomize.toolkit.fluxcd.io", "kustomizations", "Kustomization"),
        Kind("helm.toolkit.fluxcd.io", "helmreleases", "HelmRelease"),
    ),
    reference_of=_reference_of,
    field="spec.kubeConfig.secretRef.name",
    refuses=ANY_TOKEN_FILE | Trait.KEY_FILE | Trait.CA_FILE | Trait.ONLY_A_PLUGIN,
    state_of=_state_of,
    error_of=_error_of,
    wake_label=("reconcile.fluxcd.io/watch", "Enabled"),
    is_optional=False,
)
