"""A `<cluster>-kubeconfig` that is meant for Cluster API, which will not find it by its label."""

import re

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, label
from credhealer.core.producers import PEOPLES_SUFFIX
from credhealer.core.sources import cluster_api
from credhealer.core.sources.contents import has_key

_TYPE = "cluster.x-k8s.io/secret"
_LIKE_THE_LABEL = re.compile(r"x-?k8s.*/cluster.?name", re.IGNORECASE)


def _is_named_like_a_cluster_secret(manifest: Manifest) -> bool:
    """Returns whether the Secret's name could be that of a Cluster's main kubeconfig.

    Providers name a cluster's other kubeconfigs `<cluster>-<purpose>-kubeconfig`, and those do not count.
    """
    cluster, suffix, rest = manifest["metadata"]["name"].rpartition(names.CLUSTER_SECRET_SUFFIX)
    labelled = label(manifest, names.CLUSTER_NAME_LABEL)
    is_a_further_one = cluster.endswith(PEOPLES_SUFFIX) or (labelled and cluster.startswith(f"{labelled}-"))
    return bool(cluster and suffix and not rest and not is_a_further_one)


def _is_meant_for_cluster_api(manifest: Manifest) -> bool:
    has_such_a_label = any(map(_LIKE_THE_LABEL.search, manifest["metadata"].get("labels") or ()))
    return manifest.get("type") == _TYPE or (has_such_a_label and has_key(manifest, names.CLUSTER_SECRET_KEY))


SOURCE = cluster_api.SOURCE._replace(
    label="",
    claims=_is_named_like_a_cluster_secret,
    holds=_is_meant_for_cluster_api,
    precedence=200,
    allows_links=False,
)
