"""k0rdent's copies of a Cluster's Secret, which keep Cluster API's label but belong to no Cluster."""

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, label
from credhealer.core.extension.source import Maker, Source


def _is_named_like_a_copy(manifest: Manifest) -> bool:
    """Returns whether its name is `<namespace>.<cluster>-kubeconfig`."""
    ending = f".{label(manifest, names.CLUSTER_NAME_LABEL)}{names.CLUSTER_SECRET_SUFFIX}"
    return bool(manifest["metadata"]["name"].endswith(ending))


SOURCE = Source(
    "K0rdent",
    keys=lambda _: (names.CLUSTER_SECRET_KEY,),
    label=names.CLUSTER_NAME_LABEL,
    claims=_is_named_like_a_copy,
    renewal=(
        "Look at the Cluster's own Secret, from which k0rdent copies this one, and at the logs of k0rdent."
    ),
    maker=Maker.CLOSED,
)
