"""The workers, which take keys from the queue, reconcile them, and enqueue them again as each pass asks."""

import asyncio
import logging

from credhealer.controller.context import Context
from credhealer.controller.reconcile import Reconciler
from credhealer.controller.record import LeaderState, Record
from credhealer.controller.snapshot import QUIET_FAILURES, KubeconfigNotInMemory, Requeue, Superseded
from credhealer.kube.errors import Conflict, KubeError, NotLeader

log = logging.getLogger(__name__)

# Enough to fill the rate limit when a write takes 40 ms, and few enough that a link never waits long for one.
_WORKERS = 8


async def run_workers(context: Context, reconciler: Reconciler) -> None:
    await asyncio.gather(*(_work(context, reconciler) for _ in range(_WORKERS)))


async def _work(context: Context, reconciler: Reconciler) -> None:
    store = context.store
    while True:
        key = await store.queue.take()
        try:
            if (record := store.records.get(key)) and (term := context.election.term):
                await _reconcile_and_requeue(context, reconciler, record, term)
            elif record:
                _stand_by(context, record)
        finally:
            store.queue.done(key)
        await asyncio.sleep(0)  # a backlog that needs no request would otherwise hold the event loop


async def _reconcile_and_requeue(context: Context, reconciler: Reconciler, record: Record, term: int) -> None:
    store = context.store
    if record.leader is None or record.leader.term != term:
        record.leader = LeaderState(term)
    leader = record.leader
    try:
        requeue = await reconciler.reconcile(record, leader)
    except Superseded:
        return
    except KubeconfigNotInMemory:
        store.mark_stale(record.key)
        return
    except Exception as error:
        requeue = Requeue(error=error)
    if requeue.error:
        leader.failures += 1
        _log_failure(record.key, requeue.error, leader.failures)
        requeue.back_off(leader.failures)
    if requeue.moment or not requeue.error:
        store.queue.set_alarm(record.key, requeue.moment)
    for seconds, priority in requeue.delays:
        store.enqueue(record.key, seconds, priority)


def _stand_by(context: Context, record: Record) -> None:
    """Keeps only what a standby needs to take over quickly, and forgets a credential that is gone."""
    store, discover, subject = context.store, context.settings.discover, record.subject
    store.pop_kubeconfig(record)
    has_objects = subject.cluster or record.report or record.owned or record.selected_by
    is_awaited = (
        record.is_candidate or (discover and subject.is_named) or store.uses.has_strict_reader(record.key)
    )
    is_gone = not (has_objects or is_awaited) and (record.is_stale or not record.is_in_scope(discover))
    (store.forget if is_gone else store.drop_leader_state)(record)


def _log_failure(key: str, error: Exception, failures: int) -> None:
    if not isinstance(error, KubeError):
        log.error("cannot reconcile %s", key, exc_info=error)
        return
    is_notable = failures == QUIET_FAILURES and not isinstance(error, Conflict | NotLeader)
    log.log(logging.WARNING if is_notable else logging.DEBUG, "%s: %s", key, error)
