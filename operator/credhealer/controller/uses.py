"""An index from each Secret to the objects that name it, such as Flux's Kustomizations."""

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, key_of
from credhealer.core.extension.reader import Kind, Reader, Use, in_order

Identity = tuple[Kind, str]


class Uses:
    def __init__(self, namespaces: tuple[str, ...]) -> None:
        self._served = namespaces
        self._by_object: dict[Identity, Use] = {}
        self._by_secret: dict[str, dict[Identity, Use]] = {}

    def __contains__(self, secret_key: str) -> bool:
        return secret_key in self._by_secret

    def has_strict_reader(self, secret_key: str) -> bool:
        """Returns whether an object that rejects a link names the Secret."""
        return any(use.reader.rejects_links for use in self._by_secret.get(secret_key, {}).values())

    def of(self, secret_key: str) -> tuple[Use, ...]:
        own, of_mirror = (
            self._by_secret.get(key, {}) for key in (secret_key, secret_key + names.MIRROR_SUFFIX)
        )
        return in_order(own.values(), of_mirror.values())

    def put(self, kind: Kind, reader: Reader, manifest: Manifest, is_gone: bool) -> set[str]:
        """Returns the Secrets that this concerns. An object keeps its state while it is reconciled."""
        identity = (kind, key_of(manifest))
        before = self._by_object.get(identity)
        use = None if is_gone else reader.use_by(kind, manifest, before)
        if use and use.reference and self._served and use.reference.namespace not in self._served:
            use = None
        if use == before:
            return set()
        if before and before.reference:
            del self._by_object[identity], self._by_secret[before.reference.secret][identity]
            if not self._by_secret[before.reference.secret]:
                del self._by_secret[before.reference.secret]
        if use and use.reference:
            self._by_object[identity] = self._by_secret.setdefault(use.reference.secret, {})[identity] = use
        return {one.reference.secret for one in (before, use) if one and one.reference}
