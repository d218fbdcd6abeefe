"""Which Secrets Flux's Kustomizations and HelmReleases read a kubeconfig from."""

from collections.abc import Callable

from credhealer.core import names
from credhealer.core.writes.mirror import flux_secret
from credhealer.kube.feed import Feed, key_of
from credhealer.kube.resources import FLUX_KINDS, Manifest, Resource


class FluxReaders:
    def __init__(self, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        self._secret_of: dict[tuple[str, str], str] = {}
        self._readers_of: dict[str, set[str]] = {}

    def of(self, secret_key: str) -> tuple[str, ...]:
        readers = self._readers_of.get(secret_key)
        return tuple(sorted(readers)) if readers else ()

    def feed(self, resource: Resource, namespace: str | None) -> Feed:
        kind = FLUX_KINDS[resource]

        def put(manifest: Manifest) -> None:
            self._point(
                kind, key_of(manifest), f"{manifest['metadata']['namespace']}/{flux_secret(manifest)}"
            )

        return Feed(
            resource,
            namespace,
            put=put,
            remove=lambda key: self._point(kind, key, None),
            wanted=lambda manifest: flux_secret(manifest) is not None,
        )

    def _point(self, kind: str, key: str, secret_key: str | None) -> None:
        before, reader = self._secret_of.pop((kind, key), None), f"{kind} {key}"
        if before:
            self._readers_of[before].discard(reader)
            if not self._readers_of[before]:
                del self._readers_of[before]
        if secret_key:
            self._secret_of[kind, key] = secret_key
            self._readers_of.setdefault(secret_key, set()).add(reader)
        if before != secret_key:
            for changed in filter(None, (before, secret_key)):
                self._on_change(changed)
                self._on_change(changed.removesuffix(names.MIRROR_SUFFIX))
