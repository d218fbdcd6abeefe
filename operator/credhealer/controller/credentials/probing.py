"""Decides when each credential is probed. Probes have workers of their own, so none delays a rotation."""

import asyncio
import logging
import random

from credhealer.controller.credentials.cache import Fleet
from credhealer.controller.credentials.queue import WorkQueue
from credhealer.controller.entry import Entry
from credhealer.controller.settings import Settings
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Fingerprints
from credhealer.core.models import Verdict
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import SECRETS
from credhealer.probe import Prober

log = logging.getLogger(__name__)

# Each holds one socket at most.
_WORKERS = 16
# Spreads first probes, and keeps a Secret that changes all the time from being probed all the time.
_SOON = (1.0, 3.0)

_NOT_PROBED = Verdict(None, Reason.NOT_PROBED, "The first probe is due shortly.")
_NOT_READY = Verdict(None, Reason.NOT_READY, "There is no kubeconfig to probe with: see Ready.")


def _is_same_target(one: Fingerprints, other: Fingerprints) -> bool:
    return one._replace(token="") == other._replace(token="")


class Probing:
    def __init__(self, api: Api, fleet: Fleet, settings: Settings) -> None:
        self._api, self._fleet, self._interval = api, fleet, settings.probe_interval
        self._prober = Prober(guard=True, allowed=settings.probe_allow, concurrency=_WORKERS)
        self._queue = WorkQueue()
        self._scheduled: dict[str, Fingerprints] = {}

    def verdict(self, entry: Entry, reported: Verdict | None, is_as_reported: bool) -> Verdict:
        """The latest word on the credential as it is now. Asking for it schedules a probe if one is due."""
        if entry.credential is None:
            entry.reachable = None
            self._scheduled.pop(entry.key, None)
            return _NOT_READY
        now, before = entry.credential.fingerprints, self._scheduled.get(entry.key)
        if before is None and is_as_reported and reported and reported.status is not None:
            entry.reachable = reported  # after a restart it stands until its usual turn
        elif before is None or not _is_same_target(before, now):
            entry.reachable = None
        is_doubtful = entry.reachable is None or (
            before != now and entry.reachable.reason == Reason.UNAUTHORIZED
        )
        if is_doubtful and before != now:
            self._queue.add_after(random.uniform(*_SOON), entry.key)
        elif before is None:
            self._queue.add_after(random.uniform(0, self._interval), entry.key)
        self._scheduled[entry.key] = now
        return entry.reachable or _NOT_PROBED

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_WORKERS)))

    async def _work(self) -> None:
        while True:
            key = await self._queue.take()
            entry, delay = self._fleet.entries.get(key), self._interval * random.uniform(0.8, 1.2)
            try:
                # Only a credential that this replica reports on has readings.
                if entry and entry.readings and entry.credential:
                    await self._probe(entry)
                else:
                    self._scheduled.pop(key, None)
                    if entry and entry.credential:
                        self._fleet.touch(key)
            except KubeError as error:
                log.debug("%s was not probed. %s", key, error)
                delay = min(delay, 10 * _SOON[1])
            finally:
                self._queue.done(key)
            if key in self._scheduled:
                self._queue.add_after(delay, key)

    async def _probe(self, entry: Entry) -> None:
        manifest = await self._api.get(SECRETS, entry.namespace, entry.name)
        inspection, kubeconfig = (
            inspect_secret(manifest, entry.cluster is not None) if manifest else (None, None)
        )
        if not (kubeconfig and inspection and inspection.credential):
            return
        verdict = await self._prober.probe(kubeconfig)
        present = entry.credential
        is_still_so = present and _is_same_target(present.fingerprints, inspection.credential.fingerprints)
        if is_still_so and verdict != entry.reachable:
            entry.reachable = verdict
            self._fleet.touch(entry.key)
