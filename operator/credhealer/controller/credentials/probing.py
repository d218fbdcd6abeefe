"""Decides when each credential is probed. Probes have workers of their own, so none delays a rotation."""

import asyncio
import logging
import random

from credhealer.controller.settings import Settings
from credhealer.controller.state.cache import CredentialCache
from credhealer.controller.state.queue import WorkQueue
from credhealer.controller.state.step import Step
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Fingerprints
from credhealer.core.health.connection import has_lost_connection
from credhealer.core.health.history import recall
from credhealer.core.models import Verdict
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import SECRETS
from credhealer.probe import Prober
from credhealer.probe.outcome import NO_KUBECONFIG

log = logging.getLogger(__name__)

# Each holds one socket at most.
_WORKERS = 16
# Spreads first probes, and keeps a Secret that changes all the time from being probed all the time.
_SOON = (1.0, 3.0)

_NOT_PROBED = Verdict(None, Reason.NOT_PROBED, "The first probe is due shortly.")


def _is_same_target(one: Fingerprints, other: Fingerprints) -> bool:
    return one._replace(token="") == other._replace(token="")


class Probing:
    def __init__(self, api: Api, settings: Settings, cache: CredentialCache) -> None:
        self._api, self._cache, self._is_on, self._interval = (
            api,
            cache,
            settings.probe,
            settings.probe_interval,
        )
        self._prober = Prober(guard=True, allowed=settings.probe_allow, concurrency=_WORKERS)
        self._queue = WorkQueue()
        self._latest: dict[str, tuple[Fingerprints, Verdict | None]] = {}
        # For each cluster that Cluster API has lost: whether it has been probed since.
        self._probed_since_loss: dict[str, bool] = {}

    def latest(self, key: str) -> Verdict | None:
        return self._latest.get(key, (None, None))[1]

    def is_outdated(self, key: str) -> bool:
        return self._probed_since_loss.get(key) is False

    def verdict(self, step: Step) -> Verdict | None:
        """The latest word on the credential as it is now. Asking for it schedules a probe if one is due."""
        if not (self._is_on and step.subject.credential):
            self.forget(step.key)
            return NO_KUBECONFIG if self._is_on else None
        now, (before, verdict) = (
            step.subject.credential.fingerprints,
            self._latest.get(step.key, (None, None)),
        )
        reported = step.assessment.said_before("Reachable")
        if before is None and reported and reported.status is not None:
            # After a restart it stands until its usual turn.
            verdict = reported if recall(step.assessment.previous).fingerprints == now else None
        elif before and not _is_same_target(before, now):
            verdict = None
        if before != now and (verdict is None or verdict.reason == Reason.UNAUTHORIZED):
            self._queue.add_after(random.uniform(*_SOON), step.key)
        elif before is None:
            self._queue.add_after(random.uniform(0, self._interval), step.key)
        if not has_lost_connection(step.subject):
            self._probed_since_loss.pop(step.key, None)
        elif step.key not in self._probed_since_loss:
            self._probed_since_loss[step.key] = False
            self._queue.add_after(random.uniform(*_SOON), step.key)
        self._latest[step.key] = (now, verdict)
        return verdict or _NOT_PROBED

    def forget(self, key: str) -> None:
        self._latest.pop(key, None)
        self._probed_since_loss.pop(key, None)

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_WORKERS)))

    async def _work(self) -> None:
        while True:
            key, delay = await self._queue.take(), self._interval * random.uniform(0.8, 1.2)
            try:
                if key in self._latest:
                    await self._probe(key)
            except KubeError as error:
                log.debug("%s was not probed. %s", key, error)
                delay = min(delay, 10 * _SOON[1])
            finally:
                self._queue.done(key)
            if key in self._latest:
                self._queue.add_after(delay, key)

    async def _probe(self, key: str) -> None:
        subject = self._cache.credentials[key].subject
        if not (manifest := await self._api.get(SECRETS, subject.namespace, subject.name)):
            return
        inspection, kubeconfig = inspect_secret(
            manifest, subject.secret and subject.secret.source, subject.uses
        )
        if not (kubeconfig and inspection.credential):
            return
        verdict = await self._prober.probe(kubeconfig)
        if self.is_outdated(key):
            self._probed_since_loss[key] = True
            self._cache.touch(key)
        present, last = self._latest.get(key, (None, None))
        if present and _is_same_target(present, inspection.credential.fingerprints) and verdict != last:
            self._latest[key] = (present, verdict)
            self._cache.touch(key)
