"""Asks providers for new tokens. It has workers of its own, since a provider's webhook may hang."""

import asyncio
import logging
import time
from collections import Counter

from credhealer.controller.settings import Settings
from credhealer.controller.state.cache import CredentialCache
from credhealer.controller.state.histories import Histories
from credhealer.controller.state.queue import WorkQueue
from credhealer.controller.state.step import Step
from credhealer.core import names
from credhealer.core.api.times import rfc3339
from credhealer.core.health import renewal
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
    def __init__(self, api: Api, settings: Settings, cache: CredentialCache, histories: Histories) -> None:
        self._api, self._cache, self._histories = api, cache, histories
        self._is_on = settings.renewal_requests and not settings.observe
        self._queue = WorkQueue()
        self._turn, self._next_turn = asyncio.Lock(), 0.0
        self._served: dict[str, Resource] = {}
        self._failing_kinds: set[str] = set()
        self.results: Counter[str] = Counter(sent=0, failed=0)

    def tend(self, step: Step) -> float | None:
        """Queues a request that is due, or else returns when one will be."""
        moment = renewal.next_request(step.subject, step.assessment.history) if self._is_on else None
        if moment is None or moment > step.assessment.now:
            return moment
        self._queue.add(step.key, moment)
        return None

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_WORKERS)))

    async def _work(self) -> None:
        while True:
            async with self._turn:
                await asyncio.sleep(self._next_turn - time.monotonic())
                key = await self._queue.take()
                if control_plane := self._due_to_be_asked(key):
                    spacing = min(_SPREAD / len(self._cache.credentials), _WIDEST_SPACING)
                    self._next_turn = time.monotonic() + spacing
            if control_plane:
                await self._ask(key, control_plane)
            self._queue.done(key)
            self._cache.touch(key)

    def _due_to_be_asked(self, key: str) -> ControlPlane | None:
        """Judged again, since the token may have come while the request waited for its turn."""
        if (history := self._histories.get(key)) is None:
            return None
        subject, now = self._cache.credentials[key].subject, time.time()
        moment = renewal.next_request(subject, renewal.forget_answered_requests(subject, history, now))
        return renewal.control_plane_to_ask(subject, history) if moment and moment <= now else None

    async def _ask(self, key: str, control_plane: ControlPlane) -> None:
        now, failure = time.time(), ""
        try:
            await self._annotate(key.partition("/")[0], control_plane, rfc3339(now))
        except NotLeader:
            return
        except KubeError as error:
            failure = str(error)
            # One missing right would otherwise be a warning for each cluster.
            level = logging.DEBUG if control_plane.kind in self._failing_kinds else logging.WARNING
            log.log(level, "cannot ask for a new token for %s. %s", key, failure)
            self._failing_kinds.add(control_plane.kind)
        else:
            log.info("asked %s/%s for a new token for %s", control_plane.kind, control_plane.name, key)
            self._failing_kinds.discard(control_plane.kind)
        self.results["failed" if failure else "sent"] += 1
        self._histories.note_request(key, now, failure)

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
