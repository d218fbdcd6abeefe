"""How far the watches over each namespace have come."""

from typing import NamedTuple

from credhealer.controller.queue import ACT, REPORT
from credhealer.controller.watches import Listing, Progress, Watches
from credhealer.core.extension.reader import Reader


class NamespaceState(NamedTuple):
    has_synced: bool  # until its watches have, a status would be premature and soon be rewritten
    unlisted_reader: Reader | None  # one that rejects links, and whose objects have not been listed lately
    unwatched_reader: Reader | None  # any whose objects are not being watched at this moment
    knows_clusters: bool  # if not, their first list keeps failing


class Namespaces:
    """Caches each namespace's state, so that it changes only at a `refresh`."""

    def __init__(self, watches: Watches) -> None:
        self._watches = watches
        self._progress: Progress = {}
        self._states: dict[str, NamespaceState] = {}

    def of(self, namespace: str) -> NamespaceState:
        if namespace not in self._states:
            listing = self._progress.get(namespace) or self._progress.get(None, Listing())
            unlisted, unwatched = (
                next((one for one in readers if one.home in ("", namespace)), None)
                for readers in (listing.unlisted, listing.unwatched)
            )
            self._states[namespace] = NamespaceState(
                listing.has_synced, unlisted, unwatched, listing.knows_clusters
            )
        return self._states[namespace]

    def refresh(self) -> dict[str, int]:
        """Looks again. Returns the namespaces whose state has changed, each with its queue priority."""
        if (progress := self._watches.progress()) == self._progress:
            return {}
        before, self._states, self._progress = self._states, {}, progress
        return {
            namespace: REPORT if state._replace(unwatched_reader=was.unwatched_reader) == was else ACT
            for namespace, was in before.items()
            if (state := self.of(namespace)) != was
        }

    def forget_all_but(self, namespaces: set[str]) -> None:
        self._states = {name: state for name, state in self._states.items() if name in namespaces}
