"""Writes the remedies' edits of a kubeconfig to its Secret, in one write and within a rate limit."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from credhealer.controller.context import Context
from credhealer.controller.snapshot import LONGEST_DELAY, Snapshot
from credhealer.core.facts import SecretFacts
from credhealer.core.kubeconfig import Kubeconfig, parse
from credhealer.core.kubeconfig.editing import CannotEdit
from credhealer.core.writes.rate_limit import Write
from credhealer.core.writes.webhook import WebhookState
from credhealer.kube.client import Api
from credhealer.kube.errors import ApiError, Conflict, HeldBack, KubeError, NotFound, ReadOnly
from credhealer.kube.resources import SECRETS, Manifest
from credhealer.kube.secrets import amend_key, ask_webhook, disown_key, write_key

log = logging.getLogger(__name__)


class Edit(NamedTuple):
    kind: Write
    log_message: str  # with %s for the Secret
    # Returns the new text. It is None only for Write.DROP_FIELD_MANAGER.
    change: Callable[[Kubeconfig], bytes] | None = None
    # An empty patch under this field manager asks the webhook to make the edit for us.
    webhook_field_manager: str = ""


async def write_secret(context: Context, snapshot: Snapshot, edits: Sequence[Edit]) -> bool:
    """Writes all the edits to the Secret in one write, and returns whether it wrote.

    If the rate limit holds the write back, it sets `snapshot.write_delay`. A failed write raises, and the
    worker retries the pass. But if the failure has lasted, or the kubeconfig cannot be edited, it sets
    `snapshot.write_failure` instead, so that the status can report it. A conflict always raises.
    """
    if not edits:
        return False
    record, edits = snapshot.record, [edit for edit in edits if edit.change] or edits
    kind = max(edit.kind for edit in edits)
    delay = record.rate_limit.wait(kind, time.monotonic())
    if delay := max(delay, record.loop_wait) if kind is Write.ADD else delay:
        snapshot.write_delay = delay
        snapshot.requeue.after(delay)
        return False
    try:
        await _write(context, snapshot, edits)
    except ReadOnly:
        return False
    except (KubeError, CannotEdit) as error:
        snapshot.write_failure = snapshot.raise_or_describe_failure(error)
        return False
    for edit in edits:
        log.log(logging.INFO if edit.kind is Write.REMOVE else logging.DEBUG, edit.log_message, record.key)
    return True


async def _write(context: Context, snapshot: Snapshot, edits: Sequence[Edit]) -> None:
    """Sends the write, and charges it to the rate limit unless it was certainly not stored."""
    record, secret = snapshot.record, snapshot.subject.secret
    assert secret
    text = None
    for change in (edit.change for edit in edits if edit.change):
        text = change(parse(text) if text else snapshot.kubeconfig())
    # The webhook makes only one edit on request.
    field_manager = edits[0].webhook_field_manager if len(edits) == 1 else ""
    webhook_is_usable = snapshot.webhook_state in (WebhookState.WORKING, WebhookState.UNPROVEN)
    record.is_being_written = True
    try:
        written = await _send(context.api, secret, text, field_manager if webhook_is_usable else "")
        record.rate_limit.charge(secret.resource_version, time.monotonic())
        context.store.put_secret(written)
    except KubeError as error:
        if isinstance(error, Conflict | NotFound):
            context.store.mark_stale(record.key, after=LONGEST_DELAY)  # the retry comes sooner, and backs off
        elif not isinstance(error, ApiError | HeldBack):
            record.rate_limit.charge(secret.resource_version, time.monotonic())
        # A version that came during the write must not wait for the back-off.
        if record.subject.secret is not secret:
            context.store.enqueue(record.key)
        raise
    finally:
        record.is_being_written = False


async def _send(api: Api, secret: SecretFacts, text: bytes | None, webhook_field_manager: str) -> Manifest:
    """Sends the write, through the webhook if possible, so that no field manager changes."""
    key = f"{secret.namespace}/{secret.name}"
    assert secret.key
    if text is None:
        return await disown_key(api, await _read(api, secret), secret.key)
    if webhook_field_manager:
        stored = await ask_webhook(api, key, secret.resource_version, webhook_field_manager)
    elif secret.applied_by:
        stored = await _read(api, secret)
    else:
        return await write_key(api, key, secret.resource_version, secret.key, text)
    return await amend_key(api, stored, secret.key, text)


async def _read(api: Api, secret: SecretFacts) -> Manifest:
    stored = await api.get(SECRETS, secret.namespace, secret.name)
    if not stored or stored["metadata"]["resourceVersion"] != secret.resource_version:
        raise Conflict("The Secret has changed since it was read.")
    return stored
