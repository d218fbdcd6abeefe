"""Which Secrets the readers' objects name, and how those objects fare."""

from credhealer.controller.state.cache import CredentialCache
from credhealer.core import names
from credhealer.core.models import ReportedReader
from credhealer.core.readers.reader import State, Use


class Uses:
    def __init__(self, cache: CredentialCache) -> None:
        self._cache = cache
        self._secret_of: dict[Use, str] = {}
        self._uses_of: dict[str, set[Use]] = {}
        self._states: dict[Use, State] = {}

    def of(self, secret_key: str) -> tuple[Use, ...]:
        return tuple(sorted(self._uses_of.get(secret_key, ())))

    def strict(self, secret_key: str) -> tuple[Use, ...]:
        return tuple(use for use in self.of(secret_key) if use.reader.rejects_links)

    def waiting(self, secret_key: str) -> list[Use]:
        """Those that have failed on it, or may be about to."""
        return [use for use in self.of(secret_key) if self._states[use] in (State.FAILING, State.UNKNOWN)]

    def reported(self, source_key: str) -> list[ReportedReader]:
        return [
            ReportedReader(kind=kind, namespace=namespace, name=name, via=via, state=self._states[use])
            for via, key in (("Secret", source_key), ("Mirror", source_key + names.MIRROR_SUFFIX))
            for use in self.of(key)
            for kind, namespace, name in [use.identity]
        ]

    def point(self, use: Use, secret_key: str | None, state: State | None = None) -> None:
        """With no `state`, as while it is being reconciled, the last one stands."""
        before, state_before = self._secret_of.get(use), self._states.pop(use, State.UNKNOWN)
        if secret_key:
            self._states[use] = state or state_before
        if (before, state_before) == (secret_key, self._states.get(use, State.UNKNOWN)):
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
