"""The Secrets that multicluster-runtime's kubeconfig provider finds by default."""

from credhealer.core.extension.reader import LONG_LIVED_TOKEN, Reader, Rotation
from credhealer.core.extension.source import Source

SOURCE = Source(
    "MulticlusterRuntime",
    keys=lambda _: ("kubeconfig",),
    label="sigs.k8s.io/multicluster-runtime-kubeconfig",
    label_value="true",
    reader=Reader(
        "multicluster-runtime",
        rotation=Rotation.RECONNECTS,
        advice=f"multicluster-runtime rebuilds its caches whenever the Secret changes. {LONG_LIVED_TOKEN}",
    ),
    no_key="The Secret has no key {keys}, which multicluster-runtime reads by default; {found}. "
    "Store the kubeconfig there.",
)
