"""Finds the credentials in files: a kubeconfig is one, and manifests are paired as in a cluster."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from credhealer.core import names
from credhealer.core.facts import ClusterFacts, Subject
from credhealer.core.goyaml.scalars import base64_bytes
from credhealer.core.goyaml.unreadable import SOPS_MARK, disguise
from credhealer.core.kubeconfig import FILE_LIMITS, Kubeconfig, UnreadableKubeconfig
from credhealer.core.producers import PEOPLES_SUFFIX, is_for_people
from credhealer.core.sources.opted_in import USUAL_KEYS
from credhealer.core.subjects import secret
from credhealer.core.subjects.cluster import cluster_facts, secret_name_of
from credhealer.core.subjects.inspection import inspect_secret, read_kubeconfig, unreadable
from credhealer.core.subjects.manifests import Manifest, objects_in

_CLUSTER_SECRET_TYPE = "cluster.x-k8s.io/secret"
_PEOPLES_SUFFIX = PEOPLES_SUFFIX + names.CLUSTER_SECRET_SUFFIX

Place = tuple[str, str]  # a Secret's namespace and name


class Found(NamedTuple):
    subject: Subject
    kubeconfig: Kubeconfig | None


def found_in_secret(manifest: Manifest, cluster: ClusterFacts | None, on_loopback: bool = False) -> Found:
    facts = secret.secret_facts(manifest, of_cluster=cluster is not None)
    inspection, kubeconfig = inspect_secret(manifest, of_cluster=cluster is not None)
    return Found(Subject(facts.namespace, facts.name, facts, cluster, inspection, on_loopback), kubeconfig)


def found_in_files(files: Iterable[tuple[str, bytes]]) -> Iterator[Found]:
    """From each file's name and content. A Secret may be in one file and its Cluster in another."""
    manifests: list[Manifest] = []
    for name, raw in files:
        objects, error = _read(raw)
        manifests += objects
        if objects and error:
            yield Found(Subject("", name, None, None, unreadable(error.reason, error.message)), None)
        elif not objects:
            inspection, kubeconfig = read_kubeconfig(raw, "", FILE_LIMITS)
            yield Found(Subject("", name, None, None, inspection), kubeconfig)
    yield from _paired(manifests)


def _read(raw: bytes) -> tuple[list[Manifest], UnreadableKubeconfig | None]:
    """The objects before any error, and that error. With no objects, the file is taken for a kubeconfig."""
    objects: list[Manifest] = []
    try:
        for found in objects_in(raw):
            objects.append(found)
    except UnreadableKubeconfig as error:
        return objects, error
    return objects, None


def place_of(manifest: Manifest, of_its_secret: bool = False) -> Place:
    name = manifest["metadata"]["name"]
    return manifest["metadata"].get("namespace", ""), secret_name_of(name) if of_its_secret else name


def _paired(manifests: list[Manifest]) -> Iterator[Found]:
    secrets = [manifest for manifest in manifests if manifest["kind"] == "Secret"]
    clusters = {
        place_of(manifest, of_its_secret=True): cluster_facts(manifest)
        for manifest in manifests
        if manifest["kind"] == "Cluster"
    }
    for manifest in secrets:
        cluster = clusters.get(place_of(manifest)) or _implied_cluster(manifest)
        if cluster or secret.in_scope(manifest) or _is_meant(manifest, is_alone=len(manifests) == 1):
            found = found_in_secret(manifest, cluster)
            if not is_for_people(found.subject):
                yield found
    present = set(map(place_of, secrets))
    for place, cluster in clusters.items():
        if place not in present:
            yield Found(Subject(*place, None, cluster, None), None)


def _implied_cluster(manifest: Manifest) -> ClusterFacts | None:
    """The Cluster of a Secret that has lost its label, but whose type and name give it away."""
    name: str = manifest["metadata"]["name"]
    if (
        manifest["type"] != _CLUSTER_SECRET_TYPE
        or manifest["metadata"]["labels"].keys() & {names.CLUSTER_NAME_LABEL, names.WATCH_LABEL}
        or not name.endswith(names.CLUSTER_SECRET_SUFFIX)
        or name.endswith(_PEOPLES_SUFFIX)
    ):
        return None
    return cluster_facts({"metadata": {"name": name.removesuffix(names.CLUSTER_SECRET_SUFFIX)}})


def _is_meant(manifest: Manifest, is_alone: bool) -> bool:
    """Whether a Secret out of the operator's scope was given to be checked, or only came along."""
    metadata, data = manifest["metadata"], manifest["data"]
    if metadata["labels"].keys() & {names.CLUSTER_NAME_LABEL, names.MIRROR_LABEL}:
        return False
    if metadata["name"].endswith(_PEOPLES_SUFFIX) and manifest["type"] == _CLUSTER_SECRET_TYPE:
        return False
    return bool(
        "kubeconfig" in metadata["name"]
        or "kubeconfig" in data
        or names.KEY_ANNOTATION in metadata["annotations"]
        or (is_alone and secret.kubeconfig_key(manifest))
        or any(_holds_a_kubeconfig(value, key in USUAL_KEYS) for key, value in data.items())
    )


def _holds_a_kubeconfig(value: str, under_a_usual_key: bool) -> bool:
    try:
        raw = base64_bytes(value)
    except ValueError:
        return under_a_usual_key and (value.startswith(SOPS_MARK) or "clusters" in value)
    return (b"clusters" in raw and b"contexts" in raw) or (under_a_usual_key and disguise(raw) is not None)
