"""Enqueues credentials after changes that are not events on their own objects.

Those are a change of leader, of the agents or of a watch's health, and the passing of time.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from credhealer.controller.context import Context
from credhealer.controller.remedy import Remedy
from credhealer.core import names
from credhealer.core.summary import Summary

log = logging.getLogger(__name__)

# Seconds between looks at the wall clock. A status is no finer than this.
_CLOCK_INTERVAL = 1.0
# Seconds. Many changes at once, as when a namespace's pods are replaced, share one refresh.
_DEBOUNCE = 0.05
_CLEAN_UP_INTERVAL = 600


async def follow_namespaces(context: Context, remedies: Sequence[Remedy[Any]]) -> None:
    """Enqueues a namespace when its state changes, and everything when the leader or our CRD does."""
    store, namespaces, watches = context.store, context.namespaces, context.watches
    term, has_crd = None, True
    while True:
        watches.changed.clear()
        # With no await between them, so that a pass never sees some of these before the others.
        changed = namespaces.refresh()
        for remedy in remedies:
            for namespace, priority in remedy.refresh().items():
                changed[namespace] = min(priority, changed.get(namespace, priority))
        if term != context.election.term:
            term = context.election.term
            log.info("this replica now %s", "leads" if term else "stands by")
            store.enqueue_all()
        had_crd, has_crd = has_crd, watches.has_crd
        if has_crd and not had_crd:
            store.enqueue_all()
        for key, record in store.records.items() if changed else ():
            if record.subject.namespace in changed:
                store.enqueue(key, priority=changed[record.subject.namespace])
        await asyncio.sleep(_DEBOUNCE)
        # Some changes are only a timeout running out, such as that of a silent watch or of our own Lease.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(watches.changed.wait(), _CLOCK_INTERVAL)


async def follow_clock(
    context: Context, remedies: Sequence[Remedy[Any]], webhook_problems: Callable[[], list[str]]
) -> None:
    """Enqueues the credentials whose time has come, and keeps the install's summary on the leader's Lease."""
    store, offset, cleaned_at = context.store, time.time() - time.monotonic(), time.monotonic()
    while True:
        store.queue.add_due_alarms()
        # A moment that has passed has no alarm, so a clock that is put back would go unnoticed.
        before, offset = offset, time.time() - time.monotonic()
        if offset < before - _CLOCK_INTERVAL:
            store.enqueue_all()
        if time.monotonic() - cleaned_at > _CLEAN_UP_INTERVAL:
            cleaned_at = time.monotonic()
            context.namespaces.forget_all_but({key.partition("/")[0] for key in store.records})
        _summarise(context, remedies, webhook_problems())
        await asyncio.sleep(_CLOCK_INTERVAL)


def _summarise(context: Context, remedies: Sequence[Remedy[Any]], webhook_problems: list[str]) -> None:
    watches, election = context.watches, context.election
    # The Lease keeps this until its next renewal, by when a first list has long ended.
    problems = watches.problems(while_starting=False) + webhook_problems
    summary = Summary(holder=election.identity, consumers=[], agents=[], blind_spots=problems)
    for remedy in remedies:
        remedy.summarise(summary)
    summary.notes += dict.fromkeys(watches.notes())
    election.remember(names.SUMMARY_ANNOTATION, summary.model_dump_json(by_alias=True))
