"""Adds to a credential what other objects say about it: its copies, a duplicate, or a paused control
plane."""

import time
from contextlib import suppress
from dataclasses import dataclass

from credhealer.controller.context import Context
from credhealer.controller.queue import RECHECK
from credhealer.controller.record import LeaderState, Record
from credhealer.controller.snapshot import LONGEST_DELAY, Requeue
from credhealer.core.facts import Copy, Subject
from credhealer.core.health import copies
from credhealer.core.health.freshness import renewal_due
from credhealer.core.health.history import recall
from credhealer.core.models import Status
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import secret_facts
from credhealer.core.subjects.suspension import may_be_suspended_by
from credhealer.kube.errors import Forbidden, KubeError
from credhealer.kube.resources import SECRETS
from credhealer.kube.suspension import is_suspended_by


@dataclass(slots=True)
class _Suspension:
    """The last answer to whether renewal is suspended."""

    is_suspended: bool = False
    valid_until: float = 0


async def with_related_objects(
    context: Context, record: Record, leader: LeaderState, previous: Status | None, requeue: Requeue
) -> Subject:
    """Returns the record's subject, completed. For an ordinary credential this makes no request."""
    store, subject = context.store, record.subject
    known_copies = copies.recalled(previous) | store.copies.copies_of(record.key)
    for copy in known_copies.values():
        await _check_copy(context, record.key, subject, copy)
    sharing = store.servers.sharing(subject)
    if known_copies or len(sharing) > 2:  # nothing tells us when those change
        requeue.after(LONGEST_DELAY, RECHECK)
    return subject._replace(
        copies=copies.most_important(list(store.copies.copies_of(record.key).values())),
        redirects=store.copies.source_redirected_by(record.key),
        same_server_as=next((other.partition("/")[2] for other in sharing if other != record.key), ""),
        is_suspended=await _is_suspended(context, subject, leader, previous, requeue),
    )


async def _check_copy(context: Context, key: str, source: Subject, copy: Copy) -> None:
    """Reads a remembered copy again, and forgets it if it is gone or no longer matters."""
    index, state = context.store.copies, context.namespaces.of(copy.key.partition("/")[0])
    known = index.copies_of(key).get(copy.key)
    present: Copy | None = copy
    with suppress(KubeError):  # only an answer shows that it has gone
        other = await _read(context, copy.key)
        present = copies.as_copy_of(source, other, copy, state.has_synced and not state.unlisted_reader)
    if index.copies_of(key).get(copy.key) == known:  # or else a watch has shown more
        index.remember(key, copy.key, present)


async def _read(context: Context, key: str) -> Subject:
    record = context.store.records.get(key)
    if record and record.subject.secret and not record.is_stale:
        return record.subject
    namespace, _, name = key.partition("/")
    subject = Subject(namespace, name, None, None, None, uses=context.store.uses.of(key))
    with suppress(Forbidden):  # its namespace is no longer served
        if manifest := await context.api.get(SECRETS, namespace, name):
            facts = secret_facts(manifest, None, subject.uses)
            inspection, _ = inspect_secret(manifest, facts.source, subject.uses)
            return subject._replace(secret=facts, inspection=inspection)
    return subject


async def _is_suspended(
    context: Context, subject: Subject, leader: LeaderState, previous: Status | None, requeue: Requeue
) -> bool:
    """Returns whether a late renewal is explained by a paused control plane or a hibernated shoot."""
    ref = may_be_suspended_by(subject)
    due = renewal_due(subject, leader.history or recall(previous)) if ref else None
    if not (ref and due and due <= time.time()):
        leader.extras.pop(_Suspension, None)
        return False
    answer = leader.extras.ensure(_Suspension)
    if answer.valid_until <= time.monotonic():
        with suppress(KubeError):  # the last answer stands
            answer.is_suspended = await is_suspended_by(context.api, ref)
        answer.valid_until = time.monotonic() + LONGEST_DELAY
    requeue.after(answer.valid_until - time.monotonic(), RECHECK)
    return answer.is_suspended
