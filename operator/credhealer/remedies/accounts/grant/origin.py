"""What a grant starts from: a Cluster, or a Secret that its `spec.secrets` selects."""

from typing import NamedTuple

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, annotation, label
from credhealer.core.facts import Subject
from credhealer.core.limits import MOST_CLUSTER_LABELS


class Origin(NamedTuple):
    is_secret: bool
    namespace: str
    name: str  # the grant's {cluster}. Empty if the Secret's annotation is not a valid name
    uid: str
    labels: tuple[tuple[str, str], ...]

    @property
    def how_to_rename(self) -> str:
        if self.is_secret:
            return f"Give one of the two another name with the annotation {names.CLUSTER_NAME_ANNOTATION}."
        return "Rename one of the two Clusters."


def of_cluster(subject: Subject) -> Origin | None:
    cluster = subject.cluster
    return cluster and Origin(False, subject.namespace, cluster.name, cluster.uid, cluster.all_labels)


def of_secret(secret: Manifest) -> Origin:
    metadata = secret["metadata"]
    name = (
        annotation(secret, names.CLUSTER_NAME_ANNOTATION, None)
        or label(secret, names.CLUSTER_NAME_LABEL)
        or metadata["name"].removesuffix(names.CLUSTER_SECRET_SUFFIX)
    )
    labels = tuple(sorted(metadata.get("labels", {}).items()))[:MOST_CLUSTER_LABELS]
    return Origin(
        True, metadata["namespace"], name if names.DNS_NAME.fullmatch(name) else "", metadata["uid"], labels
    )
