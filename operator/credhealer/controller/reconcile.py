"""One pass over one credential: assess it, run each remedy, write its status, and say when to look again."""

import random
import time
from typing import Any

from credhealer.controller import metrics
from credhealer.controller.context import Context
from credhealer.controller.lookups import other_installs
from credhealer.controller.lookups.assumed_cluster import assume_cluster
from credhealer.controller.lookups.related import with_related_objects
from credhealer.controller.probing import Probing
from credhealer.controller.queue import ACT, RECHECK, REPORT
from credhealer.controller.record import LeaderState, Record
from credhealer.controller.remedy import Plan, Remedy
from credhealer.controller.secret_writer import write_secret
from credhealer.controller.snapshot import LONGEST_DELAY, Requeue, Snapshot, Superseded
from credhealer.controller.status_writer import delete_report, write_status
from credhealer.core import names
from credhealer.core.health import verdict
from credhealer.core.health.history import count_swapped, recall
from credhealer.core.health.verdict import StatusPart

Plans = dict[Remedy[Any], Plan]


class Reconciler:
    def __init__(self, context: Context, remedies: list[Remedy[Any]], probing: Probing) -> None:
        self._context, self._store, self._watches = context, context.store, context.watches
        self._remedies, self._probing = remedies, probing
        self._other_installs = other_installs.OtherInstalls(context)

    async def reconcile(self, record: Record, leader: LeaderState) -> Requeue:
        """Heals one credential and writes its status. Returns when to reconcile it again.

        It runs only on the leader, and raises Superseded if the credential changes meanwhile.
        """
        store, requeue = self._store, Requeue()
        if not self._context.namespaces.of(record.subject.namespace).has_synced:
            return requeue  # the whole namespace is enqueued when its watches have

        text = store.pop_kubeconfig(record)
        # Without a working watch, our copy may be old, and we would report a replaced token as expired.
        if record.is_stale or not self._watches.is_watched(record):
            text = await store.fetch_secret(record)
        self._watches.track_for_deletion(record)
        if not assume_cluster(self._context, record):
            return requeue  # the whole namespace is enqueued when its Clusters are known
        change_count = record.change_count
        if await self._other_installs.is_owned_by_another(record):
            store.drop_leader_state(record)
            requeue.after(other_installs.RECHECK_INTERVAL * random.uniform(1, 2), RECHECK)
            return requeue

        # Assess, and let each remedy plan. All their edits of the kubeconfig go into one write.
        # After a write, assess and plan again, so that the status describes what is now stored.
        snapshot = await self._assess(record, leader, change_count, text, requeue)
        plans = self._plan(snapshot)
        if wait := max((plan.wait for plan in plans.values()), default=0):
            store.hold_kubeconfig(record, text)
            requeue.after(wait)
            return requeue
        while await write_secret(
            self._context, snapshot, [plan.edit for plan in plans.values() if plan.edit]
        ):
            snapshot = await self._assess(
                record, leader, record.change_count, store.pop_kubeconfig(record), requeue
            )
            plans = self._plan(snapshot)
        if not snapshot.is_in_scope:
            await self._retire(snapshot, plans)
            return requeue

        # Each remedy does the rest of its work, and returns its part of the status.
        parts = []
        for remedy, plan in plans.items():
            parts.append(await remedy.apply(snapshot, plan))
            snapshot.check_is_current()
        await self._build_and_write_status(snapshot, parts)

        requeue.at(verdict.next_change(snapshot.subject, snapshot.assessment))
        if not (record.selector or self._watches.is_watched(record)):
            _poll(leader, requeue)
        return requeue

    async def _assess(
        self, record: Record, leader: LeaderState, change_count: int, text: bytes | None, requeue: Requeue
    ) -> Snapshot:
        store, previous = self._store, record.previous_status()
        subject = await with_related_objects(self._context, record, leader, previous, requeue)
        for remedy in self._remedies:
            subject = await remedy.complete(record, subject, previous, requeue)
        if record.is_stale or record.change_count != change_count:
            raise Superseded
        if note := record.swapped_token_note:
            record.swapped_token_note = ""
            leader.history = count_swapped(leader.history or recall(previous), subject, note, time.time())
        namespace = self._context.namespaces.of(subject.namespace)
        assessment = verdict.assess(
            subject, time.time(), previous, leader.history, self._probing.latest(leader)
        )
        leader.history = assessment.history
        snapshot = Snapshot(
            record,
            leader,
            change_count,
            subject,
            assessment,
            namespace,
            record.webhook_state(store.webhook_state),
            record.is_in_scope(self._context.settings.discover) and not self._is_awaited_mirror(record),
            text,
            requeue,
        )
        for remedy in self._remedies:
            remedy.track(snapshot)
        return snapshot

    def _plan(self, snapshot: Snapshot) -> Plans:
        return {remedy: plan for remedy in self._remedies if (plan := remedy.plan(snapshot))}

    async def _build_and_write_status(self, snapshot: Snapshot, parts: list[StatusPart]) -> None:
        """Writes the status, unless a remedy has postponed it or other Secrets wait to be healed.

        In those cases a later pass writes it.
        """
        queue, requeue = self._store.queue, snapshot.requeue
        if snapshot.is_status_postponed:
            return
        if queue.priority_of(snapshot.key) == ACT and queue.has_actions_waiting:
            requeue.after(0, REPORT)  # in a backlog, every Secret is healed before any status is written
            return
        reachable, is_probe_outdated = self._probing.reachable(snapshot)
        assessment = snapshot.assessment._replace(history=snapshot.history)
        status = verdict.build_status(snapshot.subject, assessment, parts, reachable, is_probe_outdated)
        metrics.record(snapshot, status)
        if await write_status(self._context, snapshot, status):
            metrics.count_change(snapshot, status)
            for remedy in self._remedies:
                remedy.note_report(snapshot.record)
        if not requeue.error:
            snapshot.leader.failures = 0

    async def _retire(self, snapshot: Snapshot, plans: Plans) -> None:
        """Cleans up after a credential whose Secret and Cluster are gone, or whose Secret has lost its
        label."""
        store, record, requeue = self._store, snapshot.record, snapshot.requeue
        metrics.forget(snapshot)
        if snapshot.write_delay or requeue.error:
            return  # an edit of ours is still in the Secret
        await delete_report(self._context, record)  # first, so that a failing remedy cannot leave it frozen
        for remedy, plan in plans.items():
            await remedy.apply(snapshot, plan)
        discover = self._context.settings.discover
        if not discover and store.uses.has_strict_reader(record.key):
            _poll(snapshot.leader, requeue)  # it gets no report, but may become a copy of a linked Secret
        elif not (record.is_in_scope(discover) or record.owned or requeue.error):
            snapshot.check_is_current()
            store.forget(record)

    def _is_awaited_mirror(self, record: Record) -> bool:
        """Returns whether it is a mirror that a reader names and that we have yet to make."""
        source = self._store.records.get(record.key.removesuffix(names.MIRROR_SUFFIX))
        is_mirrored = source and source is not record and (source.subject.cluster or source.selector)
        return bool(is_mirrored and not (record.subject.secret or record.subject.cluster))


def _poll(leader: LeaderState, requeue: Requeue) -> None:
    """Asks for another read of a Secret that no watch shows: soon at first, and then ever more slowly."""
    leader.polls += 1
    requeue.after(min(2 ** min(leader.polls, 10), LONGEST_DELAY), RECHECK)
