"""What one list-and-watch has delivered, and whether it can be trusted to be current."""

import logging
import sys
import time
from collections.abc import Callable
from enum import Enum, auto

from credhealer.kube.client import WATCH_TIMEOUT
from credhealer.kube.errors import ApiError, KubeError
from credhealer.kube.resources import Manifest, Resource, revision

log = logging.getLogger(__name__)

# A sound watch is accepted anew more often than this.
_SILENCE_LIMIT = WATCH_TIMEOUT + 5


class Phase(Enum):
    UNLISTED = auto()
    FORBIDDEN = auto()  # unlisted, and waiting will not help
    ABSENT = auto()  # its CRD is not installed
    LISTED = auto()


def key_of(manifest: Manifest) -> str:
    metadata = manifest["metadata"]
    return sys.intern(f"{metadata['namespace']}/{metadata['name']}")


class Feed:
    """Hands objects on in order, and reports as removed those that went while it was not looking."""

    def __init__(
        self,
        resource: Resource,
        namespace: str | None,
        *,
        put: Callable[[Manifest], None],
        remove: Callable[[str], None],
        labels: str = "",
        fields: str = "",
        wanted: Callable[[Manifest], bool] = lambda _: True,
    ) -> None:
        self.resource, self.namespace, self.labels, self.fields = resource, namespace, labels, fields
        self.phase = Phase.UNLISTED
        self._put, self._remove, self._wanted = put, remove, wanted
        self._revisions: dict[str, int] = {}
        self._unseen: set[str] | None = None  # during a list, what it has not shown yet
        self._last_contact = time.monotonic()
        self._trouble: str | None = None

    def __str__(self) -> str:
        selector = self.labels or self.fields
        where = f"in {self.namespace}" if self.namespace else "in all namespaces"
        return f"{self.resource.plural}{f' ({selector})' if selector else ''} {where}"

    @property
    def known(self) -> bool:
        return self.phase in (Phase.LISTED, Phase.ABSENT)

    @property
    def attempted(self) -> bool:
        return self.phase is not Phase.UNLISTED or self._trouble is not None

    @property
    def recent(self) -> bool:
        """Current, or out of touch for no longer than an API server takes to restart."""
        return self.known and time.monotonic() - self._last_contact < 2 * _SILENCE_LIMIT

    @property
    def healthy(self) -> bool:
        silence = time.monotonic() - self._last_contact
        return self.known and self._unseen is None and not self._trouble and silence < _SILENCE_LIMIT

    def reached(self) -> None:
        if self._trouble:
            log.info("watching %s again", self)
        self._last_contact, self._trouble = time.monotonic(), None

    def failed(self, error: KubeError) -> None:
        if str(error) != self._trouble:
            log.warning("cannot watch %s. %s", self, error)
        self._trouble = str(error)
        if not self.known and isinstance(error, ApiError) and error.status == 403:
            self._enter(Phase.FORBIDDEN)

    def found(self) -> None:
        """Its CRD is installed."""
        if self.phase is Phase.ABSENT:
            self._enter(Phase.UNLISTED)

    def absent(self) -> None:
        self.reached()
        self.begin_list()
        self.end_list(Phase.ABSENT)

    def begin_list(self) -> None:
        self._unseen = set(self._revisions)

    def end_list(self, phase: Phase = Phase.LISTED) -> None:
        vanished, self._unseen = self._unseen or set(), None
        for key in vanished:
            del self._revisions[key]
            self._remove(key)
        self._enter(phase)

    def expect(self, key: str) -> None:
        """For an object that we read or wrote ourselves: if the next list lacks it, that is a removal."""
        self._revisions.setdefault(key, 0)

    def deliver(self, event_type: str | None, manifest: Manifest) -> None:
        """Takes a watch event, or with no type an item of a list."""
        key, version = key_of(manifest), revision(manifest["metadata"]["resourceVersion"])
        if event_type and 0 < version < self._revisions.get(key, 0):
            return  # kopf orders events by UID, so those of a recreated object can overtake
        if self._unseen:
            self._unseen.discard(key)
        try:
            if event_type != "DELETED" and self._wanted(manifest):
                self._revisions[key] = version
                self._put(manifest)
            elif self._revisions.pop(key, None) is not None:
                self._remove(key)
        except Exception:  # One odd object must not blind us to the others.
            log.exception("cannot take in %s %s", self.resource.plural, key)

    def _enter(self, phase: Phase) -> None:
        if phase is not self.phase:
            self.phase = phase
            log.debug("%s: %s", self, phase.name.lower())
