"""Flux, which from 2.9.5 refuses a kubeconfig in which any user has a `tokenFile`."""

import re

from credhealer.core.api.metadata import Manifest
from credhealer.core.readers.reader import Kind, Reader, State

# Flux's words for a Secret that it cannot use, and client-go's for a token or a CA that is refused.
_BLAME = re.compile(
    r"KubeConfig (in |from )?secret|failed to build kube client|references a tokenFile"
    r"|asked for the client to provide credentials|: Unauthorized\b|\bx509: "
)
# A registry may say Unauthorized too.
_OF_ITS_SOURCE = ("ArtifactFailed", "SourceNotReady", "DependencyNotReady", "BuildFailed")


def _secret_of(manifest: Manifest) -> str | None:
    name = manifest.get("spec", {}).get("kubeConfig", {}).get("secretRef", {}).get("name")
    return f"{manifest['metadata']['namespace']}/{name}" if name else None


def _state_of(manifest: Manifest) -> State | None:
    if manifest.get("spec", {}).get("suspend"):
        return State.SUSPENDED
    conditions = (manifest.get("status") or {}).get("conditions") or ()
    ready: Manifest = next((one for one in conditions if one.get("type") == "Ready"), {})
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
    secret_of=_secret_of,
    field="spec.kubeConfig.secretRef.name",
    rejects_links=True,
    state_of=_state_of,
    wake_label=("reconcile.fluxcd.io/watch", "Enabled"),
)
