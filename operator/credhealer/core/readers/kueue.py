"""Kueue's MultiKueue, which keeps its Secrets in its own namespace and takes only a plain kubeconfig."""

from credhealer.core.api.metadata import Manifest
from credhealer.core.extension.reader import (
    ANY_TOKEN_FILE,
    LONG_LIVED_TOKEN,
    Kind,
    Reader,
    Reference,
    Rotation,
    State,
    Trait,
    condition_of,
)


def _reference_of(manifest: Manifest) -> Reference | None:
    spec = manifest["spec"]
    named = spec.get("clusterSource", spec)["kubeConfig"]  # v1beta1 has no clusterSource
    return Reference("", named["location"], ("kubeconfig",)) if named.get("locationType") != "Path" else None


def _state_of(manifest: Manifest) -> State | None:
    active = condition_of(manifest, "Active")
    if active.get("status") != "False":
        return State.READY if active.get("status") == "True" else None
    is_blamed = str(active.get("reason")).endswith("KubeConfig") or "Unauthorized" in active.get(
        "message", ""
    )
    return State.FAILING if is_blamed else State.NOT_READY


_PLUGINS = Trait.EXEC | Trait.AUTH_PROVIDER
READER = Reader(
    name="Kueue",
    kinds=(Kind("kueue.x-k8s.io", "multikueueclusters", "MultiKueueCluster", is_namespaced=False),),
    reference_of=_reference_of,
    field="kubeConfig.location",
    refuses=ANY_TOKEN_FILE | _PLUGINS | Trait.CA_FILE | Trait.NO_VERIFICATION | Trait.PASSWORD,
    state_of=_state_of,
    home="kueue-system",
    rotation=Rotation.RECONNECTS,
    advice=f"Kueue reconnects whenever the Secret changes. {LONG_LIVED_TOKEN}",
)
