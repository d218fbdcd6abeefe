"""Sends renewal requests, spread out over a fleet."""

import asyncio
import logging
import time
from dataclasses import dataclass
from functools import partial

from credhealer.controller.context import Context
from credhealer.controller.jobs import Jobs
from credhealer.controller.record import LeaderState
from credhealer.controller.remedy import Plan, Remedy
from credhealer.controller.reversal import Reversal
from credhealer.controller.snapshot import Snapshot
from credhealer.core.facts import Subject
from credhealer.core.health.history import History, Requests
from credhealer.core.health.lateness import forget_answered_requests
from credhealer.core.health.verdict import StatusPart
from credhealer.kube.errors import KubeError, NotLeader
from credhealer.remedies.renewal_request import rules as renewal
from credhealer.remedies.renewal_request.client import RenewalClient

log = logging.getLogger(__name__)

# Seconds over which a whole fleet's requests are spread. An EKS token is due 45 s after the first.
_SPREAD = 30.0
_WIDEST_SPACING = 1.0
_WORKERS = 8


@dataclass(slots=True)
class RequestPlan(Plan):
    due: float


class RenewalRequest(Remedy[RequestPlan]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._client = RenewalClient(context.api.with_own_throttle())
        # An observer makes no request, so that none is counted in a history.
        self._is_on = context.flags["renewal_requests"] and not context.api.is_read_only
        self._jobs = Jobs(context.store, _WORKERS)
        self._turn, self._next_turn = asyncio.Lock(), 0.0
        self._failing_kinds: set[str] = set()
        self._results = context.counters["renewal_requests_total"]
        self._results.update(sent=0, failed=0)

    def plan(self, snapshot: Snapshot) -> RequestPlan | None:
        is_on = self._is_on and snapshot.is_in_scope
        due = renewal.next_request(snapshot.subject, snapshot.history) if is_on else None
        return None if due is None else RequestPlan(due)

    async def apply(self, snapshot: Snapshot, plan: RequestPlan) -> StatusPart:
        """The requests that were made are part of the history, and `Fresh` tells of them."""
        if plan.due > snapshot.assessment.now:
            snapshot.requeue.at(plan.due)
        else:  # as a job, since a provider's own webhook may hang
            self._jobs.submit(
                snapshot.key, partial(self._ask, snapshot.key, snapshot.subject, snapshot.leader), plan.due
            )
        return StatusPart()

    @classmethod
    async def revert(cls, reversal: Reversal) -> None:
        """Leaves the annotation, which has no effect. Removing it would only make each provider reconcile."""

    @classmethod
    async def ask_provider(cls, reversal: Reversal, subject: Subject) -> None:
        if control_plane := renewal.control_plane_to_ask(subject, History(needs_provider_token=True)):
            await RenewalClient(reversal.api).ask(subject.namespace, control_plane)

    async def run(self) -> None:
        await self._jobs.run()

    async def _ask(self, key: str, assessed: Subject, leader: LeaderState) -> None:
        store = self.context.store
        async with self._turn:
            await asyncio.sleep(self._next_turn - time.monotonic())
            # Judged again, since the token may have come while the request waited for its turn.
            record, history, now = store.records.get(key), leader.history, time.time()
            if not (record and history and record.leader is leader):
                return
            subject = record.subject._replace(is_suspended=assessed.is_suspended)
            due = renewal.next_request(subject, forget_answered_requests(subject, history, now))
            if not (due and due <= now and (control_plane := renewal.control_plane_to_ask(subject, history))):
                return
            self._next_turn = time.monotonic() + min(_SPREAD / len(store.records), _WIDEST_SPACING)
        failure = ""
        try:
            await self._client.ask(subject.namespace, control_plane)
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
        self._results["failed" if failure else "sent"] += 1
        history = leader.history or history
        made = history.requests.made + 1 if history.requests else 1
        leader.history = history._replace(requests=Requests(made, now, failure))


REMEDY = RenewalRequest
