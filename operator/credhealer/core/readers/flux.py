"""Flux, which from 2.9.5 refuses a kubeconfig in which any user has a `tokenFile`."""

import re

from credhealer.core.api.metadata import Manifest
from credhealer.core.extension.reader import (
    ANY_TOKEN_FILE,
    Kind,
    Reader,
    Reference,
    State,
    Trait,
    condition_of,
)

# Flux's words for a Secret that it cannot use, and client-go's for a token or a CA that is refused.
_BLAME = re.compile(
    r"KubeConfig (in |from )?secret|failed to build kube client|references a tokenFile"
    r"|asked for the client to provide credentials|: Unauthorized\b|\bx509: "
)
# A registry may say Unauthorized too.
_OF_ITS_SOURCE = ("ArtifactFailed", "SourceNotReady", "DependencyNotReady", "BuildFailed")


def _reference_of(manifest: Manifest) -> Reference:
    named = manifest["spec"]["kubeConfig"]["secretRef"]
    keys = (named["key"],) if named.get("key") else ("value", "value.yaml")
    return Reference(manifest["metadata"].get("namespace", ""), named["name"], keys)


def _state_of(manifest: Manifest) -> State | None:
    if manifest.get("spec", {}).get("suspend"):
        return State.SUSPENDED
    ready = condition_of(manifest, "Ready")
    if ready.get("status") != "False":
        return State.READY if ready.get("status") == "True" else None
    is_blamed = ready.get("reason") not in _OF_ITS_SOURCE and _BLAME.search(ready.get("message", ""))
    return State.FAILING if is_blamed else State.NOT_READY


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
    wake_label=("reconcile.fluxcd.io/watch", "Enabled"),
    is_optional=False,
)
