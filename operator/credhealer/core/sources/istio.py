"""Istio's remote Secrets, in which each key is a cluster."""

from credhealer.core.extension.reader import ANY_TOKEN_FILE, LONG_LIVED_TOKEN, Reader, Rotation, Trait
from credhealer.core.extension.source import Source

SOURCE = Source(
    "Istio",
    keys=lambda manifest: tuple(sorted(manifest.get("data") or ())),
    has_several=True,
    label="istio/multiCluster",
    label_value="true",
    reader=Reader(
        "Istio",
        refuses=ANY_TOKEN_FILE | Trait.KEY_FILE | Trait.EXEC | Trait.REMOVED_PLUGIN,
        rotation=Rotation.RECONNECTS,
        advice=f"Istio rebuilds its caches for the cluster whenever the Secret changes. {LONG_LIVED_TOKEN}",
    ),
    registered_as=lambda manifest: next(iter(data)) if len(data := manifest.get("data") or {}) == 1 else "",
    reader_namespaces=lambda _: (),
    no_key="The Secret names no cluster: {found}. Make it again with `istioctl create-remote-secret`.",
    renewal="Make the Secret again with `istioctl create-remote-secret`.",
)
