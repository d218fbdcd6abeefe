"""The store's index of the Secrets that name the same server."""

from collections.abc import Callable, Mapping

from credhealer.core.facts import Subject
from credhealer.core.health.duplicates import Registration, registration


class ServerIndex:
    """Groups Argo CD's Secrets by their server."""

    def __init__(self, enqueue: Callable[[str], None]) -> None:
        self._enqueue = enqueue
        self._keys: dict[Registration, dict[str, None]] = {}

    def sharing(self, subject: Subject) -> Mapping[str, None]:
        """Returns the keys of the Secrets with this one's server, its own among them."""
        return self._keys.get(found, {}) if (found := registration(subject)) else {}

    def move(self, key: str, before: Subject, after: Subject | None) -> None:
        """Follows a change. Only groups of one or two are told, so that a huge group costs nothing."""
        old, new = registration(before), registration(after) if after else None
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
                self._enqueue(other)
