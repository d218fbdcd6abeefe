"""Asks providers for new tokens. It has workers of its own, since a provider's webhook may hang."""

import asyncio
import logging
import time
from collections import Counter

from credhealer.controller.credentials.cache import Fleet
from credhealer.controller.credentials.queue import WorkQueue
from credhealer.controller.entry import Entry
from credhealer.core import names
from credhealer.core.api.times import rfc3339
from credhealer.core.health import renewal
from credhealer.core.health import verdict as status
from credhealer.core.health.history import Requests
from credhealer.core.health.renewal import ControlPlane
from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError, NotFound, NotLeader
from credhealer.kube.resources import Resource

log = logging.getLogger(__name__)

_WORKERS = 8
# Seconds over which a whole fleet's requests are spread. An EKS token is due 45 s after the first.
_SPREAD = 30.0
_WIDEST_SPACING = 1.0


class Renewer:
    def __init__(self, api: Api, fleet: Fleet) -> None:
        self._api, self._fleet = api, fleet
        self._queue = WorkQueue()
        self._turn, self._next_turn = asyncio.Lock(), 0.0
        self._served: dict[str, Resource] = {}
        self._failing_kinds: set[str] = set()
        self.results: Counter[str] = Counter(sent=0, failed=0)

    def add(self, entry: Entry) -> None:
        self._queue.add(entry.key, entry.expiry)

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_WORKERS)))

    async def _work(self) -> None:
        while True:
            async with self._turn:
                await asyncio.sleep(self._next_turn - time.monotonic())
                key = await self._queue.take()
                entry = self._fleet.entries.get(key)
                if control_plane := entry and _due_to_be_asked(entry):
                    spacing = min(_SPREAD / len(self._fleet.entries), _WIDEST_SPACING)
                    self._next_turn = time.monotonic() + spacing
            try:
                if entry and control_plane:
                    await self._ask(entry, control_plane)
            except NotLeader:
                self._fleet.touch(key)
            finally:
                self._queue.done(key)

    async def _ask(self, entry: Entry, control_plane: ControlPlane) -> None:
        now, failure = time.time(), ""
        try:
            await self._annotate(entry.namespace, control_plane, rfc3339(now))
        except NotLeader:
            raise
        except KubeError as error:
            failure = str(error)
            # One missing right would otherwise be a warning for each cluster.
            level = logging.DEBUG if control_plane.kind in self._failing_kinds else logging.WARNING
            log.log(level, "cannot ask for a new token for %s. %s", entry.key, failure)
            self._failing_kinds.add(control_plane.kind)
        else:
            log.info("asked %s/%s for a new token for %s", control_plane.kind, control_plane.name, entry.key)
            self._failing_kinds.discard(control_plane.kind)
        self.results["failed" if failure else "sent"] += 1
        history = entry.past()
        made = history.requests.made + 1 if history.requests else 1
        self._fleet.amend_history(entry, history._replace(requests=Requests(made, now, failure)))

    async def _annotate(self, namespace: str, control_plane: ControlPlane, moment: str) -> None:
        group, kind, name = control_plane
        resource = self._served.get(kind) or await self._api.discover(Resource(group, "", f"{kind.lower()}s"))
        if resource is None:
            raise KubeError(f"The API server has no {kind}s: install their provider.")
        self._served[kind] = resource
        patch = {"metadata": {"annotations": {names.RENEWAL_ANNOTATION: moment}}}
        try:
            await self._api.patch(resource, namespace, name, patch)
        except NotFound:
            self._served.pop(kind, None)  # an upgrade may have retired that version
            raise


def _due_to_be_asked(entry: Entry) -> ControlPlane | None:
    """Judged again, since the token may have come while the request waited for its turn."""
    subject, now = entry.subject(), time.time()
    history = status.assess(subject, now, None, entry.past()).history
    moment = renewal.next_request(subject, history)
    return renewal.control_plane_to_ask(subject, history) if moment and moment <= now else None
