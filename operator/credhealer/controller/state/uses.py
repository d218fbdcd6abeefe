"""Which Secrets the readers' objects name."""

from credhealer.controller.state.cache import CredentialCache
from credhealer.core import names
from credhealer.core.readers.reader import Use


class Uses:
    def __init__(self, cache: CredentialCache) -> None:
        self._cache = cache
        self._secret_of: dict[Use, str] = {}
        self._uses_of: dict[str, set[Use]] = {}

    def of(self, secret_key: str) -> tuple[Use, ...]:
        return tuple(sorted(self._uses_of.get(secret_key, ())))

    def strict(self, secret_key: str) -> tuple[Use, ...]:
        return tuple(use for use in self.of(secret_key) if use.reader.rejects_links)

    def point(self, use: Use, secret_key: str | None) -> None:
        if (before := self._secret_of.get(use)) == secret_key:
            return
        if before:
            self._uses_of[self._secret_of.pop(use)].remove(use)
            if not self._uses_of[before]:
                del self._uses_of[before]
        if secret_key:
            self._secret_of[use] = secret_key
            self._uses_of.setdefault(secret_key, set()).add(use)
        for changed in filter(None, (before, secret_key)):
            self._cache.touch(changed)
            self._cache.touch(changed.removesuffix(names.MIRROR_SUFFIX))
