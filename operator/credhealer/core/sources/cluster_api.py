"""Cluster API's `<cluster>-kubeconfig`."""

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, label
from credhealer.core.extension.source import Source


def _is_named_for_its_label(manifest: Manifest) -> bool:
    """Returns whether the Secret is named `<cluster>-kubeconfig` for the cluster in its label.

    The label alone is not enough, because CA keys and bootstrap data have it too.
    """
    cluster = label(manifest, names.CLUSTER_NAME_LABEL)
    return bool(cluster and manifest["metadata"].get("name") == cluster + names.CLUSTER_SECRET_SUFFIX)


SOURCE = Source(
    names.CLUSTER_API_SOURCE,
    keys=lambda _: (names.CLUSTER_SECRET_KEY,),
    label=names.CLUSTER_NAME_LABEL,
    claims=_is_named_for_its_label,
    precedence=1,
    allows_links=True,
    doubtful=(),
    no_key="The Secret has no key {keys}, the only one that Cluster API reads; {found}. "
    "Store the kubeconfig under {keys}.",
)
