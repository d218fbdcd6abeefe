"""Cluster API's `<cluster>-kubeconfig`."""

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, label
from credhealer.core.sources.source import Source


def _is_named_for_its_label(manifest: Manifest) -> bool:
    """The label alone is also on CA keys and bootstrap data."""
    cluster = label(manifest, names.CLUSTER_NAME_LABEL)
    return bool(cluster and manifest["metadata"].get("name") == cluster + names.CLUSTER_SECRET_SUFFIX)


SOURCE = Source(
    label=names.CLUSTER_NAME_LABEL,
    claims=_is_named_for_its_label,
    keys=lambda _: (names.CLUSTER_SECRET_KEY,),
    no_key="The Secret has no key {keys}, the only one that Cluster API reads; {found}. "
    "Store the kubeconfig under {keys}.",
    allows_links=True,
    precedence=1,
)
