"""The state of one list-and-watch, whether kopf or an informer makes its requests."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine, Mapping
from enum import Enum, auto
from typing import Any

from credhealer.core.api.metadata import key_of
from credhealer.kube.client import Api
from credhealer.kube.errors import Forbidden, KubeError
from credhealer.kube.resources import Manifest, Resource, is_older, revision

log = logging.getLogger(__name__)

WatchEvent = Mapping[str, Any]  # `type` and `object`, as kopf gives them
Handler = Callable[..., Coroutine[Any, Any, None]]  # called with `event=`

# The server ends each watch after this long, so one that lasts much longer has silently died.
WATCH_SECONDS = 20
WATCH_TIMEOUT = 25.0
# A sound watch is accepted anew more often than this.
_SILENCE_LIMIT = WATCH_TIMEOUT + 5
# Seconds before an event whose handler failed is delivered again, and between two such events.
_FIRST_REDELIVERY, _SLOWEST_REDELIVERY, _REDELIVERY_SPACING = 0.5, 30.0, 0.05


class Phase(Enum):
    UNLISTED = auto()
    FORBIDDEN = auto()  # unlisted, and waiting will not help
    ABSENT = auto()  # its CRD is not installed
    LISTED = auto()


def object_unless_deleted(event: WatchEvent) -> Manifest | None:
    """Returns the event's object, or None if it was deleted."""
    return None if event["type"] == "DELETED" else event["object"]


def deletion(key: str) -> WatchEvent:
    """Returns a DELETED event, for an object that was deleted while no watch was open."""
    namespace, _, name = key.partition("/")
    return {"type": "DELETED", "object": {"metadata": {"namespace": namespace, "name": name}}}


class Watch:
    """Delivers one resource's events to a handler, and knows whether they are up to date.

    It adds what kopf leaves out. Events stay in order, objects that a new list lacks are reported as deleted,
    and an event whose handler fails is delivered again.
    """

    def __init__(
        self,
        resource: Resource,
        namespace: str | None,
        handler: Handler,
        labels: str = "",
        fields: str = "",
        is_optional: bool = False,
    ) -> None:
        self.resource, self.namespace, self.labels, self.fields = resource, namespace, labels, fields
        self.is_optional = is_optional  # an install may lack the right to it, and is ready all the same
        self.phase = Phase.UNLISTED
        self.on_change: Callable[[], None] = lambda: None  # called when its phase or health changes
        self._handler = handler
        self._revisions: dict[str, int] = {}
        self._unseen: set[str] | None = None  # during a list, what it has not shown yet
        self._unhandled: set[str] = set()  # the objects whose last event made the handler fail
        self._handler_has_failed = asyncio.Event()
        self._last_contact = time.monotonic()
        self._error: str | None = None
        self._first_failure: float | None = None

    def __str__(self) -> str:
        selector = self.labels or self.fields
        where = f"in {self.namespace}" if self.namespace else "in all namespaces"
        return f"{self.resource.plural}{f' ({selector})' if selector else ''} {where}"

    def __contains__(self, key: str) -> bool:
        return key in self._revisions

    @property
    def has_synced(self) -> bool:
        """Whether a list has finished, or the resource is known not to exist."""
        return self.phase in (Phase.LISTED, Phase.ABSENT)

    @property
    def has_failed(self) -> bool:
        return self._error is not None

    @property
    def was_attempted(self) -> bool:
        return self.phase is not Phase.UNLISTED or self.has_failed

    def has_been_tried_for(self, seconds: float) -> bool:
        """Returns whether it has synced, or has been failing to for that long."""
        since = self._first_failure
        return self.has_synced or (since is not None and time.monotonic() - since >= seconds)

    @property
    def is_recent(self) -> bool:
        """Whether it is up to date, or has been down for no longer than an API server takes to restart."""
        return self.has_synced and time.monotonic() - self._last_contact < 2 * _SILENCE_LIMIT

    @property
    def is_healthy(self) -> bool:
        silence = time.monotonic() - self._last_contact
        return self.has_synced and self._unseen is None and not self._error and silence < _SILENCE_LIMIT

    def note_success(self) -> None:
        """Records that the API server accepted a list or watch request."""
        if self._error:
            log.info("watching %s again", self)
            self.on_change()
        self._last_contact, self._error = time.monotonic(), None

    def note_failure(self, error: KubeError) -> None:
        if str(error) != self._error:
            log.warning("cannot watch %s. %s", self, error)
        self._error, self._first_failure = str(error), self._first_failure or time.monotonic()
        if not self.has_synced and isinstance(error, Forbidden):
            self.phase = Phase.FORBIDDEN
        self.on_change()

    async def note_discovery(self, is_served: bool) -> None:
        """Records whether the resource's CRD is installed. If not, all its objects count as deleted."""
        if not is_served:
            self.note_success()
            self.begin_list()
            await self.end_list(Phase.ABSENT)
        elif self.phase is Phase.ABSENT:
            self.phase = Phase.UNLISTED
            self.on_change()

    def begin_list(self) -> None:
        self._unseen = set(self._revisions)

    async def end_list(self, phase: Phase = Phase.LISTED) -> None:
        if self._unseen is None:
            return
        vanished, self._unseen = self._unseen, None
        for key in vanished:
            del self._revisions[key]
            await self._handle(deletion(key))
        if vanished or phase is not self.phase or phase is Phase.LISTED:
            self.on_change()
        self.phase = phase

    def track_for_deletion(self, key: str) -> None:
        """Notes an object that we read or wrote ourselves, so that a list that lacks it reports a
        deletion."""
        self._revisions.setdefault(key, 0)

    async def deliver(self, event: WatchEvent) -> None:
        """Hands an event to the handler, unless a newer one came first. An item of a list has no type."""
        key, version = key_of(event["object"]), revision(event["object"]["metadata"]["resourceVersion"])
        if event["type"] and 0 < version < self._revisions.get(key, 0):
            return  # kopf orders events by UID, so those of a recreated object can overtake
        if self._unseen:
            self._unseen.discard(key)
        if object_unless_deleted(event):
            self._revisions[key] = version
        else:
            self._revisions.pop(key, None)
        await self._handle(event)

    async def was_restored(self, api: Api, served: Resource, version: str) -> bool:
        """Returns whether the server is behind that resourceVersion, as it is after a restore of etcd.

        It would then accept a watch from that version, and send nothing.
        """
        return is_older(await api.look_up(served, self.namespace, self.fields), version)

    async def redeliver_failed_events(self, api: Api) -> None:
        """Runs for ever. It reads each object whose handler failed again, and backs off while any keeps
        failing."""
        while True:
            await self._handler_has_failed.wait()
            self._handler_has_failed.clear()
            delay = _FIRST_REDELIVERY
            while self._unhandled:
                await asyncio.sleep(delay)
                delay = min(delay * 2, _SLOWEST_REDELIVERY)
                for key in list(self._unhandled):
                    with contextlib.suppress(KubeError):  # the watch's own requests report on that
                        await self._read_again(api, key)
                    await asyncio.sleep(_REDELIVERY_SPACING)

    async def _read_again(self, api: Api, key: str) -> None:
        namespace, _, name = key.partition("/")
        fields = ",".join(filter(None, (self.fields, f"metadata.name={name}")))
        found = [item async for item in api.list(self.resource, namespace, self.labels, fields)]
        if key in self._unhandled:  # or else a newer event has been handled meanwhile
            await (
                self.deliver({"type": "MODIFIED", "object": found[0]})
                if found
                else self._handle(deletion(key))
            )

    async def _handle(self, event: WatchEvent) -> None:
        key = key_of(event["object"])
        try:
            await self._handler(event=event)
        except Exception as error:
            if key not in self._unhandled:
                log.error("cannot handle %s of %s, and will try again", key, self, exc_info=error)
            self._unhandled.add(key)
            self._handler_has_failed.set()
        else:
            self._unhandled.discard(key)
