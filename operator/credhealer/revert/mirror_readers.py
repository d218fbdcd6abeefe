"""Finds who reads each mirror, since a mirror's token expires once the operator is gone."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.consumers.deployments import is_active
from credhealer.core.extension.reader import Kind, Reader
from credhealer.core.readers import reader_kinds
from credhealer.core.writes.mirror import is_our_mirror
from credhealer.kube.client import Api
from credhealer.kube.errors import ApiError
from credhealer.kube.resources import PODS, SECRETS, Manifest, resource_of


@dataclass
class Mirror:
    namespace: str
    name: str
    readers: dict[str, str] = field(default_factory=dict)  # each one, and where it names the mirror
    unlisted: set[str] = field(default_factory=set)  # the kinds of reader that could not be listed

    @property
    def source(self) -> str:
        return self.name.removesuffix(names.MIRROR_SUFFIX)

    @property
    def farewell(self) -> str:
        """What the user has to know about this mirror after a revert."""
        usage = f"It is read by {', '.join(sorted(self.readers))}" if self.readers else "No reader was found"
        caveat = f" ({' and '.join(sorted(self.unlisted))} could not be listed)" if self.unlisted else ""
        return (
            f"Mirror {self.namespace}/{self.name} is kept, but only a running operator updates it. "
            f"{usage}{caveat}. Point its readers at {self.source}, then run: "
            f"kubectl delete secret -n {self.namespace} {self.name}"
        )


def _secrets_of_pod(pod: Manifest) -> Iterator[tuple[str | None, str]]:
    """Each Secret that the pod names, with the part of the pod that names it."""
    spec = pod["spec"]
    for volume in spec.get("volumes") or ():
        place = f"the volume {volume['name']}"
        yield volume.get("secret", {}).get("secretName"), place
        for source in volume.get("projected", {}).get("sources") or ():
            yield source.get("secret", {}).get("name"), place
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        place = f"the environment of the container {container['name']}"
        for source in container.get("envFrom") or ():
            yield source.get("secretRef", {}).get("name"), place
        for variable in container.get("env") or ():
            yield variable.get("valueFrom", {}).get("secretKeyRef", {}).get("name"), place


@dataclass
class MirrorSearch:
    api: Api
    namespaces: tuple[str, ...]  # empty for all
    discover: bool
    kueue_namespace: str

    async def run(self, is_left_behind: Callable[[str], bool]) -> list[Mirror]:
        """Returns the mirrors, with their readers, whose source's `namespace/name` passes that test."""
        mirrors = {
            key_of(found): Mirror(found["metadata"]["namespace"], found["metadata"]["name"])
            for namespace in self.namespaces or (None,)
            async for found in self.api.list(SECRETS, namespace, labels=names.MIRROR_SELECTOR)
            if is_our_mirror(found) and is_left_behind(key_of(found).removesuffix(names.MIRROR_SUFFIX))
        }
        for kind, reader in reader_kinds(self.discover, self.kueue_namespace):
            in_reach = {key: one for key, one in mirrors.items() if reader.home in ("", one.namespace)}
            scopes: Iterable[str | None] = (kind.is_namespaced and self.namespaces) or (None,)
            for namespace in scopes if in_reach else ():
                await self._add_objects(in_reach, kind, reader, namespace)
        for home in {one.namespace for one in mirrors.values()}:
            await self._add_pods(mirrors, home)
        return list(mirrors.values())

    async def _add_objects(
        self, mirrors: dict[str, Mirror], kind: Kind, reader: Reader, namespace: str | None
    ) -> None:
        try:
            async for found in self.api.list(resource_of(kind), namespace):
                use = reader.use_by(kind, found)
                if use and use.reference and (mirror := mirrors.get(use.reference.secret)):
                    mirror.readers[use.by] = reader.field
        except ApiError:
            _note_unlisted(mirrors, f"{kind.plural}.{kind.group}", namespace)

    async def _add_pods(self, mirrors: dict[str, Mirror], namespace: str) -> None:
        try:
            async for pod in self.api.list(PODS, namespace):
                for name, place in _secrets_of_pod(pod) if is_active(pod) else ():
                    if mirror := mirrors.get(f"{namespace}/{name}"):
                        mirror.readers[f"Pod {key_of(pod)}"] = place
        except ApiError:
            _note_unlisted(mirrors, PODS.plural, namespace)


def _note_unlisted(mirrors: dict[str, Mirror], resource: str, namespace: str | None) -> None:
    for mirror in mirrors.values():
        if namespace in (None, mirror.namespace):
            mirror.unlisted.add(resource)
