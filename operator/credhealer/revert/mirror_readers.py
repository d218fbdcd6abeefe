"""Finds who reads each mirror, since a mirror goes stale once the operator is gone."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator

from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.extension.reader import Kind
from credhealer.core.readers import reader_kinds
from credhealer.core.writes.mirror import is_our_mirror
from credhealer.kube.client import Api
from credhealer.kube.errors import ApiError
from credhealer.kube.resources import PODS, SECRETS, Manifest, resource_of


def _secrets_of_pod(pod: Manifest) -> Iterator[str | None]:
    for volume in pod["spec"].get("volumes") or ():
        yield volume.get("secret", {}).get("secretName")
        for source in volume.get("projected", {}).get("sources") or ():
            yield source.get("secret", {}).get("name")
    for container in pod["spec"]["containers"]:
        yield from (source.get("secretRef", {}).get("name") for source in container.get("envFrom") or ())
        yield from (
            env.get("valueFrom", {}).get("secretKeyRef", {}).get("name") for env in container.get("env") or ()
        )


async def _readers(api: Api, namespace: str) -> tuple[dict[str | None, set[str]], list[str]]:
    """The readers of each Secret, and the kinds of reader that could not be looked at."""
    readers: dict[str | None, set[str]] = defaultdict(set)
    unseen = []
    for kind, reader in (*reader_kinds(kueue_namespace=namespace), (Kind("", "pods", "Pod"), None)):
        try:
            async for found in api.list(
                resource_of(kind) if reader else PODS, namespace * kind.is_namespaced
            ):
                for name in () if reader else _secrets_of_pod(found):
                    readers[f"{namespace}/{name}"].add(f"Pod {key_of(found)}")
                if reader and (use := reader.use_by(kind, found)) and use.reference:
                    readers[use.reference.secret].add(use.by)
        except ApiError:
            unseen.append(f"{kind.title} objects" if "." in kind.title else f"{kind.name}s")
    return readers, unseen


async def mirror_reports(api: Api, namespace: str | None, skip_sources: set[str]) -> AsyncIterator[str]:
    mirrors: dict[str, list[str]] = defaultdict(list)
    async for found in api.list(SECRETS, namespace, labels=names.MIRROR_SELECTOR):
        if is_our_mirror(found) and key_of(found).removesuffix(names.MIRROR_SUFFIX) not in skip_sources:
            mirrors[found["metadata"]["namespace"]].append(found["metadata"]["name"])
    for home, mirror_names in mirrors.items():
        readers, unseen = await _readers(api, home)
        caveat = f" ({' and '.join(unseen)} could not be listed)" if unseen else ""
        for name in mirror_names:
            source = name.removesuffix(names.MIRROR_SUFFIX)
            read_by = ", ".join(sorted(readers[f"{home}/{name}"]))
            usage = f"It is read by {read_by}" if read_by else "No reader was found"
            yield (
                f"Mirror {home}/{name} is kept, but only a running operator updates it. {usage}{caveat}. "
                f"Point its readers at {source}, then run: kubectl delete secret -n {home} {name}"
            )
