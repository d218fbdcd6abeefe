"""Finds who reads each mirror, since a mirror's token expires once the operator is gone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from credhealer.controller.reversal import Blocker, Reversal
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.api.pods import is_active
from credhealer.core.extension.reader import Kind, Reader
from credhealer.core.readers import reader_kinds
from credhealer.core.subjects.mirror import is_our_mirror
from credhealer.kube.client import Api
from credhealer.kube.errors import ApiError
from credhealer.kube.resources import PODS, SECRETS, Manifest, resource_of


@dataclass
class MirrorReaders:
    """One mirror, and whatever reads it."""

    namespace: str
    name: str
    readers: dict[str, str] = field(default_factory=dict)  # each one, and where it names the mirror
    unlisted: set[str] = field(default_factory=set)  # the kinds of reader that could not be listed

    @property
    def source(self) -> str:
        return self.name.removesuffix(names.MIRROR_SUFFIX)

    def blocker(self) -> Blocker | None:
        """Returns why this mirror stops a revert: it is read, or its readers could not all be listed."""
        remedies = [
            f"{reader} reads it. Change {place} to name the Secret {self.source}"
            + (", in whatever creates this pod." if reader.startswith("Pod ") else ".")
            for reader, place in sorted(self.readers.items())
        ]
        if self.unlisted:
            remedies.append(
                f"It may have readers among {' and '.join(sorted(self.unlisted))}, which could not be "
                "listed. Grant the right to list them, or make sure yourself that none names the mirror."
            )
        problem = (
            f"Only the operator updates the mirror {self.namespace}/{self.name}, so its readers "
            "would be locked out when its token expires."
        )
        return Blocker(problem, tuple(remedies)) if remedies else None

    def how_to_remove(self) -> str:
        usage = f"It is read by {', '.join(sorted(self.readers))}" if self.readers else "No reader was found"
        caveat = f" ({' and '.join(sorted(self.unlisted))} could not be listed)" if self.unlisted else ""
        return (
            f"Mirror {self.namespace}/{self.name} is kept, but only a running operator updates it. "
            f"{usage}{caveat}. Point its readers at {self.source}, then run: "
            f"kubectl delete secret -n {self.namespace} {self.name}"
        )


def _secrets_of_pod(pod: Manifest) -> Iterator[tuple[str | None, str]]:
    """Yields each Secret that the pod names, with the part of the pod that names it."""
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


async def abandoned_mirrors(reversal: Reversal) -> list[MirrorReaders]:
    """Returns the mirrors that nobody updates after this revert, each with its readers."""
    mirrors = {
        key_of(found): MirrorReaders(found["metadata"]["namespace"], found["metadata"]["name"])
        async for found in reversal.objects(SECRETS, names.MIRROR_SELECTOR)
        if is_our_mirror(found) and reversal.is_abandoned(key_of(found).removesuffix(names.MIRROR_SUFFIX))
    }
    for kind, reader in reader_kinds(reversal.discover, reversal.kueue_namespace):
        in_reach = {key: one for key, one in mirrors.items() if reader.home in ("", one.namespace)}
        scopes: Iterable[str | None] = (kind.is_namespaced and reversal.namespaces) or (None,)
        for namespace in scopes if in_reach else ():
            await _add_objects(reversal.api, in_reach, kind, reader, namespace)
    for home in {one.namespace for one in mirrors.values()}:
        await _add_pods(reversal.api, mirrors, home)
    return list(mirrors.values())


async def _add_objects(
    api: Api, mirrors: dict[str, MirrorReaders], kind: Kind, reader: Reader, namespace: str | None
) -> None:
    try:
        async for found in api.list(resource_of(kind), namespace):
            use = reader.use_by(kind, found)
            if use and use.reference and (mirror := mirrors.get(use.reference.secret)):
                mirror.readers[use.by] = reader.field
    except ApiError:
        _note_unlisted(mirrors, f"{kind.plural}.{kind.group}", namespace)


async def _add_pods(api: Api, mirrors: dict[str, MirrorReaders], namespace: str) -> None:
    try:
        async for pod in api.list(PODS, namespace):
            for name, place in _secrets_of_pod(pod) if is_active(pod) else ():
                if mirror := mirrors.get(f"{namespace}/{name}"):
                    mirror.readers[f"Pod {key_of(pod)}"] = place
    except ApiError:
        _note_unlisted(mirrors, PODS.plural, namespace)


def _note_unlisted(mirrors: dict[str, MirrorReaders], resource: str, namespace: str | None) -> None:
    for mirror in mirrors.values():
        if namespace in (None, mirror.namespace):
            mirror.unlisted.add(resource)
