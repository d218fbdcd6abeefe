"""Indexes Argo CD's Secrets by their server, to find those that register the same one."""

from credhealer.controller.state.cache import CredentialCache
from credhealer.controller.state.queue import RECHECK
from credhealer.controller.state.retries import LONGEST_DELAY
from credhealer.core.facts import Subject
from credhealer.core.health.duplicates import Registration, registration


class Duplicates:
    def __init__(self, cache: CredentialCache) -> None:
        self._cache = cache
        self._keys: dict[Registration, dict[str, None]] = {}
        cache.listeners.append(self._on_change)

    def other_secret(self, key: str, subject: Subject) -> str:
        """Returns the name of another Secret with the same server, or "" if there is none."""
        keys = self._keys.get(found, {}) if (found := registration(subject)) else {}
        if len(keys) > 2:  # such a Secret is not told when the one that it names goes
            self._cache.touch(key, LONGEST_DELAY, RECHECK)
        return next((other.partition("/")[2] for other in keys if other != key), "")

    def forget(self, key: str) -> None:
        self._move(key, registration(self._cache.credentials[key].subject), None)

    def _on_change(self, key: str, before: Subject, after: Subject) -> None:
        self._move(key, registration(before), registration(after))

    def _move(self, key: str, old: Registration | None, new: Registration | None) -> None:
        if old == new:
            return
        if old:
            del self._keys[old][key]
            if not self._keys[old]:
                del self._keys[old]
        if new:
            self._keys.setdefault(new, {})[key] = None
        for keys in (self._keys.get(one, {}) for one in (old, new) if one):
            for other in keys if len(keys) <= 2 else ():
                self._cache.touch(other)
