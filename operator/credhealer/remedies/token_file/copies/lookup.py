"""Adds to a credential what is known of its copies, after reading those that no watch shows."""

from contextlib import suppress

from credhealer.controller.context import Context
from credhealer.controller.queue import RECHECK
from credhealer.controller.snapshot import LONGEST_DELAY, Requeue
from credhealer.core.facts import Copy, Subject
from credhealer.core.models import Status
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import secret_facts
from credhealer.kube.errors import Forbidden, KubeError
from credhealer.kube.resources import SECRETS
from credhealer.remedies.token_file.copies import rules as copies
from credhealer.remedies.token_file.copies.index import CopyIndex


async def with_copies(
    context: Context, index: CopyIndex, key: str, subject: Subject, previous: Status | None, requeue: Requeue
) -> Subject:
    """Returns the subject with its copies, or with the source that it redirects."""
    known = copies.recalled(previous) | index.copies_of(key)
    for copy in known.values():
        await _check_copy(context, index, key, subject, copy)
    if known:  # nothing tells us when a copy changes
        requeue.after(LONGEST_DELAY, RECHECK)
    return subject._replace(
        copies=copies.most_important(list(index.copies_of(key).values())),
        redirects=index.source_redirected_by(key),
    )


async def _check_copy(context: Context, index: CopyIndex, key: str, source: Subject, copy: Copy) -> None:
    """Reads a remembered copy again, and forgets it if it is gone or no longer matters."""
    state = context.namespaces.of(copy.key.partition("/")[0])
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
