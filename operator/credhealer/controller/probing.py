"""Schedules probes of each credential's server. They have their own workers, so none delays a rotation."""

import asyncio
import logging
import random
from dataclasses import dataclass

from credhealer.controller.context import Context
from credhealer.controller.queue import WorkQueue
from credhealer.controller.record import LeaderState, Record
from credhealer.controller.snapshot import Snapshot
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Fingerprints
from credhealer.core.health.connection import has_lost_connection
from credhealer.core.health.history import recall
from credhealer.core.health.probes import expectation_of
from credhealer.core.models import Verdict
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import SECRETS
from credhealer.probe import Prober
from credhealer.probe.outcome import NO_KUBECONFIG

log = logging.getLogger(__name__)

# Each holds one socket at most.
_WORKERS = 16
# Seconds. Spreads first probes, and keeps a Secret that changes all the time from being probed all the time.
_SOON = (1.0, 3.0)
_NOT_PROBED = Verdict(None, Reason.NOT_PROBED, "The first probe is due shortly.")
_GRANT_ENDED = Verdict(
    None, Reason.NOT_READY, "Its grant has ended, so it is meant to be refused: see Ready."
)


@dataclass(slots=True)
class _Probed:
    fingerprints: Fingerprints  # of the credential as the last pass saw it
    verdict: Verdict | None
    has_lost_connection: bool = False
    is_outdated: bool = False  # Cluster API has lost its connection since the last probe


def _is_same_target(one: Fingerprints, other: Fingerprints) -> bool:
    return one._replace(token="") == other._replace(token="")


class Probing:
    def __init__(self, context: Context) -> None:
        settings = context.settings
        self._api, self._store = context.api.with_own_throttle(), context.store
        self._is_on, self._interval = settings.probe, settings.probe_interval
        self._prober = Prober(guard=True, allowed=settings.probe_allow, concurrency=_WORKERS)
        self._queue = WorkQueue()

    def latest(self, leader: LeaderState) -> Verdict | None:
        probed = leader.extras.of(_Probed)
        return probed.verdict if probed else None

    def reachable(self, snapshot: Snapshot) -> tuple[Verdict | None, bool]:
        """Returns the `Reachable` condition and whether it is outdated, and schedules a probe if one is
        due."""
        key, extras, credential = snapshot.key, snapshot.leader.extras, snapshot.subject.credential
        if not (self._is_on and credential) or snapshot.subject.has_lost_its_grant:
            extras.pop(_Probed, None)
            unprobed = _GRANT_ENDED if credential else NO_KUBECONFIG
            return unprobed if self._is_on else None, False
        present, probed = credential.fingerprints, extras.of(_Probed)
        is_new = probed is None or probed.fingerprints != present
        if probed is None:
            # After a restart, the reported result stands until its usual turn.
            reported = snapshot.assessment.previous_condition("Reachable")
            stands = (
                reported
                and reported.status is not None
                and recall(snapshot.assessment.previous).fingerprints == present
            )
            probed = extras[_Probed] = _Probed(present, reported if stands else None)
            self._queue.add_after(random.uniform(_SOON[0], max(self._interval, _SOON[0])), key)
        elif not _is_same_target(probed.fingerprints, present):
            probed.verdict = None
        is_lost = has_lost_connection(snapshot.subject)
        is_newly_lost = is_lost and not probed.has_lost_connection
        if is_newly_lost or (
            is_new and (probed.verdict is None or probed.verdict.reason == Reason.UNAUTHORIZED)
        ):
            self._queue.add_after(random.uniform(*_SOON), key)
        probed.fingerprints, probed.has_lost_connection = present, is_lost
        probed.is_outdated |= is_newly_lost
        return probed.verdict or _NOT_PROBED, probed.is_outdated

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_WORKERS)))

    async def _work(self) -> None:
        while True:
            key, delay = await self._queue.take(), self._interval * random.uniform(0.8, 1.2)
            record = self._store.records.get(key)
            probed = record.leader.extras.of(_Probed) if record and record.leader else None
            try:
                if record and probed:
                    await self._probe(record, probed)
            except KubeError as error:
                log.debug("%s was not probed. %s", key, error)
                delay = min(delay, 10 * _SOON[1])
            finally:
                self._queue.done(key)
            if probed:
                self._queue.add_after(delay, key)

    async def _probe(self, record: Record, probed: _Probed) -> None:
        subject, was_outdated = record.subject, probed.is_outdated
        if not (manifest := await self._api.get(SECRETS, subject.namespace, subject.name)):
            return
        inspection, kubeconfig = inspect_secret(
            manifest, subject.secret and subject.secret.source, subject.uses
        )
        if not (kubeconfig and inspection.credential):
            return
        verdict = await self._prober.probe(kubeconfig, expectation_of(subject))
        is_same = _is_same_target(probed.fingerprints, inspection.credential.fingerprints)
        if is_same and (verdict != probed.verdict or was_outdated):
            probed.verdict, probed.is_outdated = verdict, probed.is_outdated and not was_outdated
            self._store.enqueue(record.key)
