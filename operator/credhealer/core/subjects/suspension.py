"""Finds out whether a credential's renewal is suspended on purpose, by an object that is not watched."""

from typing import NamedTuple

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, annotation
from credhealer.core.facts import Subject
from credhealer.core.producers import CONTROL_PLANES, INFRASTRUCTURE
from credhealer.core.sources import gardener

# Gardener describes each shoot in a cluster-scoped Cluster that is named like the shoot's namespace.
_GARDENER = "extensions.gardener.cloud"


class ObjectRef(NamedTuple):
    group: str
    kind: str
    namespace: str
    name: str


def may_be_suspended_by(subject: Subject) -> ObjectRef | None:
    """Returns the control plane that could be paused, or the object that says if the shoot is hibernated."""
    cluster = subject.cluster
    if cluster and cluster.control_plane and not cluster.paused:
        kind, _, name = cluster.control_plane.partition("/")
        group = cluster.control_plane_group
        if group in (CONTROL_PLANES, INFRASTRUCTURE) and kind.endswith("ControlPlane"):
            return ObjectRef(group, kind, subject.namespace, name)
    if subject.source_name == gardener.SOURCE.name:
        return ObjectRef(_GARDENER, "Cluster", "", subject.namespace)
    return None


def suspends_renewal(manifest: Manifest) -> bool:
    """Returns whether such an object is paused, or describes a hibernated shoot."""
    return (
        annotation(manifest, names.PAUSED_ANNOTATION) is not None
        or _is_true(manifest, "spec", "shoot", "spec", "hibernation", "enabled")
        or _is_true(manifest, "spec", "shoot", "status", "hibernated")
    )


def _is_true(value: object, *path: str) -> bool:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value is True
