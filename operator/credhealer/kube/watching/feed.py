"""What one list-and-watch has delivered, and whether it can be trusted to be current."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Mapping
from enum import Enum, auto
from typing import Any

from credhealer.core.api.metadata import key_of
from credhealer.core.extension.reader import Reader
from credhealer.kube.errors import Forbidden, KubeError
from credhealer.kube.resources import Manifest, Resource, revision

log = logging.getLogger(__name__)

WatchEvent = Mapping[str, Any]  # `type` and `object`, as kopf gives them
Handler = Callable[..., Coroutine[Any, Any, None]]  # a kopf event handler

# The server ends each watch after this long, so one that lasts much longer has silently died.
WATCH_SECONDS = 20
WATCH_TIMEOUT = 25.0
# A sound watch is accepted anew more often than this.
_SILENCE_LIMIT = WATCH_TIMEOUT + 5


class Phase(Enum):
    UNLISTED = auto()
    FORBIDDEN = auto()  # unlisted, and waiting will not help
    ABSENT = auto()  # its CRD is not installed
    LISTED = auto()


def present(event: WatchEvent) -> Manifest | None:
    """The event's object, unless it is gone."""
    return None if event["type"] == "DELETED" else event["object"]


def deletion(key: str) -> WatchEvent:
    """Returns the event for an object that went without one."""
    namespace, _, name = key.partition("/")
    return {"type": "DELETED", "object": {"metadata": {"namespace": namespace, "name": name}}}


class Feed:
    """Keeps events in order, and reports as deleted the objects that went while it was not looking."""

    def __init__(
        self,
        resource: Resource,
        namespace: str | None,
        handler: Handler,
        labels: str = "",
        fields: str = "",
        is_optional: bool = False,
        reader: Reader | None = None,
    ) -> None:
        self.reader = reader  # whose objects these are
        self.is_optional = is_optional  # an install may well be denied it
        self.resource, self.namespace, self.labels, self.fields = resource, namespace, labels, fields
        self._handler, self.phase = handler, Phase.UNLISTED
        self.unhandled: dict[str, str] = {}  # the kind of each object whose last event made the handler fail
        self.handler_has_failed = asyncio.Event()
        self._revisions: dict[str, int] = {}
        self._unseen: set[str] | None = None  # during a list, what it has not shown yet
        self._last_contact = time.monotonic()
        self._trouble: str | None = None
        self._first_failure: float | None = None

    def __str__(self) -> str:
        selector = self.labels or self.fields
        where = f"in {self.namespace}" if self.namespace else "in all namespaces"
        return f"{self.resource.plural}{f' ({selector})' if selector else ''} {where}"

    @property
    def known(self) -> bool:
        return self.phase in (Phase.LISTED, Phase.ABSENT)

    @property
    def has_failed(self) -> bool:
        return self._trouble is not None

    @property
    def attempted(self) -> bool:
        return self.phase is not Phase.UNLISTED or self.has_failed

    def has_been_tried_for(self, seconds: float) -> bool:
        """Whether it has been listed, or has failed to be for that long."""
        since = self._first_failure
        return self.known or (since is not None and time.monotonic() - since >= seconds)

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
        self._trouble, self._first_failure = str(error), self._first_failure or time.monotonic()
        if not self.known and isinstance(error, Forbidden):
            self.phase = Phase.FORBIDDEN

    async def discovered(self, is_served: bool) -> None:
        if not is_served:
            self.reached()
            self.begin_list()
            await self.end_list(Phase.ABSENT)
        elif self.phase is Phase.ABSENT:
            self.phase = Phase.UNLISTED

    def begin_list(self) -> None:
        self._unseen = set(self._revisions)

    async def end_list(self, phase: Phase = Phase.LISTED) -> None:
        if self._unseen is None:
            return
        vanished, self._unseen = self._unseen, None
        for key in vanished:
            del self._revisions[key]
            await self.handle(deletion(key))
        self.phase = phase

    async def handle(self, event: WatchEvent) -> None:
        """Calls the handler. If that fails, `redelivery` brings the object again."""
        key = key_of(event["object"])
        try:
            await self._handler(event=event)
        except Exception as error:
            if key not in self.unhandled:
                log.error("cannot handle %s of %s, and will try again", key, self, exc_info=error)
            self.unhandled[key] = event["object"].get("kind", "")
            self.handler_has_failed.set()
        else:
            self.unhandled.pop(key, None)

    def expect(self, key: str) -> None:
        """For an object that we read or wrote ourselves: if the next list lacks it, that is a removal."""
        self._revisions.setdefault(key, 0)

    def admits(self, event: WatchEvent) -> bool:
        """Takes note of a watch event, or with no type of an item of a list. False if it is outdated."""
        key, version = key_of(event["object"]), revision(event["object"]["metadata"]["resourceVersion"])
        if event["type"] and 0 < version < self._revisions.get(key, 0):
            return False  # kopf orders events by UID, so those of a recreated object can overtake
        if self._unseen:
            self._unseen.discard(key)
        if present(event):
            self._revisions[key] = version
        else:
            self._revisions.pop(key, None)
        return True
