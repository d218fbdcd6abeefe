"""Self-renewal's part in a pass: has a labelled Secret reconciled when it changes, and reports `Renewed`."""

import logging
import math
from functools import partial

from credhealer.controller.context import Context
from credhealer.controller.record import Record
from credhealer.controller.snapshot import Snapshot
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.facts import Subject
from credhealer.core.health import renewals
from credhealer.core.health.verdict import StatusPart
from credhealer.core.models import Status, Verdict
from credhealer.core.revocation import RevokeRequest
from credhealer.core.subjects.secret import is_exempt
from credhealer.kube.informer import Informer
from credhealer.kube.resources import SECRETS
from credhealer.kube.watch import WatchEvent, object_unless_deleted
from credhealer.remedies.accounts.controller import RENEW, AccountController
from credhealer.remedies.accounts.reconcile import RequeueAfter
from credhealer.remedies.accounts.retirement import Standing
from credhealer.remedies.accounts.revocation import requests
from credhealer.remedies.accounts.self_renewal import messages
from credhealer.remedies.accounts.self_renewal.credentials import fingerprint_of
from credhealer.remedies.accounts.self_renewal.renewer import Renewer, inputs_of
from credhealer.remedies.accounts.self_renewal.state import Renewal
from credhealer.remedies.accounts.settings import AccountSettings
from credhealer.remedies.accounts.source import AccountSource

log = logging.getLogger(__name__)


class _BeingRecorded(set[str]):
    """The accounts that the status of the present pass lists for the first time."""


def is_involved(subject: Subject, previous: Status | None) -> bool:
    return bool((subject.secret and subject.secret.renews) or (previous and previous.renewals))


class SelfRenewal:
    def __init__(self, context: Context, settings: AccountSettings, controller: AccountController) -> None:
        """Labelled Secrets are watched even while self-renewal is off, so that their reports can say so."""
        self._context, self._settings, self._controller = context, settings, controller
        controller.jobs[RENEW] = self._reconcile
        self._watches = {
            scope: Informer(SECRETS, scope, partial(self._on_secret, scope=scope), names.RENEW_SELECTOR)
            for scope in context.settings.scopes
        }
        for watch in self._watches.values():
            context.watches.add(watch)

    def track(self, snapshot: Snapshot, source: AccountSource) -> None:
        subject, extras = snapshot.subject, snapshot.leader.extras
        if not (renewal := extras.of(Renewal)):
            if not is_involved(subject, snapshot.assessment.previous):
                return
            renewal = extras[Renewal] = Renewal.recalled(snapshot.assessment.previous)
            source.revocations.of_self_renewal = partial(_owed, renewal)
        was_on, renewal.is_on = renewal.is_on, self._why_off(subject) is None
        inputs = inputs_of(subject)
        if renewal.is_on and not (was_on and inputs in (renewal.inputs, renewal.enqueued_inputs)):
            renewal.enqueued_inputs = inputs
            self._controller.enqueue(source.key, RENEW)
        if subject.secret and not subject.secret.renews:
            renewal.resume()
        if not (renewal.is_on or renewal.is_being_reconciled) and subject.secret:
            _forget_what_is_gone(renewal, subject)
        # Deleting the report is how a user gives up what we cannot delete, or no longer look after.
        if snapshot.record.report is None and snapshot.leader.last_written_status:
            for key, part in list(renewal.parts.items()):
                if part.clean_up_failure or not renewal.is_on:
                    del renewal.parts[key]
                    renewal.inputs = None  # so that no request to revoke counts as done before the next look
                    self._controller.enqueue(source.key, RENEW)

    def follow_requests(self, record: Record, source: AccountSource) -> None:
        """Wakes each credential for the requests to revoke that it has not been woken for."""
        renewal = _renewal_of(record)
        pending = {one.digest for one, done in source.revocations.requests.items() if not (done or one.grant)}
        if renewal and renewal.is_on and pending - renewal.requests:
            renewal.requests = pending
            for part in renewal.parts.values():
                part.next_time = 0
            self._controller.enqueue(source.key, RENEW)

    def report(self, snapshot: Snapshot) -> StatusPart:
        renewal, previous = _renewal_of(snapshot.record), snapshot.assessment.previous
        if not (renewal or is_involved(snapshot.subject, previous)):
            return StatusPart()
        renewal = renewal or Renewal.recalled(previous)
        off, secret = self._why_off(snapshot.subject), snapshot.subject.secret
        for part in renewal.parts.values():
            part.reported.reason = said.reason if (said := off or part.verdict) else part.reported.reason
        listed = [part.reported.model_copy(deep=True) for part in renewal.parts.values()]
        if new := {name for part in renewal.parts.values() for name in part.unrecorded}:
            snapshot.leader.extras[_BeingRecorded] = _BeingRecorded(new)
        if not off:
            verdict = _verdict(renewal, snapshot.assessment.previous_condition("Renewed"))
        elif listed or (secret and secret.renews):
            said_of_first = renewals.after_the_end(listed[0]) if len(listed) == 1 else ()
            of_several = [messages.SEVERAL_STAY] if listed[1:] else []
            verdict = off._replace(message=" ".join([off.message, *of_several, *said_of_first]))
        else:
            verdict = None
        return StatusPart(
            {"Renewed": verdict}, {"renewals": listed or None, "overwrites": renewal.overwrites}
        )

    def standings(self, record: Record) -> list[Standing]:
        renewal = _renewal_of(record)
        parts = renewal.parts.values() if renewal and renewal.is_on else ()
        in_use = (
            None
            if all(one.tokens_in_use is None for one in parts)
            else tuple(token for one in parts for token in one.tokens_in_use or ())
        )
        failure = next((one.clean_up_failure for one in parts if one.clean_up_failure), "")
        return [Standing(record.key, in_use, failure)] if parts else []

    def why_not_revocable(self, snapshot: Snapshot) -> str | None:
        """Returns what a request on the Secret or its Cluster leaves working, while there is one."""
        renewal = _renewal_of(snapshot.record)
        return _why_not_revocable(renewal) if renewal and any(requests.on_subject(snapshot.subject)) else None

    def has_leftovers(self, record: Record) -> bool:
        renewal = _renewal_of(record)
        parts = renewal.parts.values() if renewal else ()
        if not record.subject.secret:  # it may have been moved, so what we made for it is only kept on record
            return any(renewals.objects_of(one.reported) for one in parts)
        return any(one.has_leftovers for one in parts)

    def note_report(self, record: Record) -> None:
        if (
            record.leader
            and (renewal := _renewal_of(record))
            and (new := record.leader.extras.pop(_BeingRecorded, None))
        ):
            for part in (one for one in renewal.parts.values() if one.unrecorded & new):
                part.unrecorded, part.next_time = part.unrecorded - new, 0
            self._controller.enqueue(record.key, RENEW)

    def note_removal(self, record: Record) -> None:
        for part in renewal.parts.values() if (renewal := _renewal_of(record)) else ():
            if command := renewals.clean_up_command(part.reported):
                log.warning(
                    "%s is gone with its report. Unless it was moved, run in the cluster at %s: %s",
                    record.key,
                    part.reported.server,
                    command,
                )

    def _why_off(self, subject: Subject) -> Verdict | None:
        if not (subject.secret and subject.secret.renews):
            return messages.OPTED_OUT if subject.secret else messages.SECRET_GONE
        if self._context.api.is_read_only:
            return messages.OBSERVING
        return None if self._settings.self_renewal else messages.NOT_ENABLED

    async def _reconcile(self, source: AccountSource) -> RequeueAfter:
        controller, store = self._controller, self._context.store
        renewal = _renewal_of(store.records[source.key])
        if not (renewal and renewal.is_on):
            return RequeueAfter(math.inf, None)
        connect, renewal.is_being_reconciled = controller.connector(source, RENEW), True
        try:
            return await Renewer(
                self._context, self._settings, connect, controller.throttle(source).wait, source, renewal
            ).run()
        finally:
            renewal.is_being_reconciled = False
            store.enqueue(source.key)

    async def _on_secret(self, event: WatchEvent, scope: str | None) -> None:
        store, watch, secret = self._context.store, self._watches[scope], object_unless_deleted(event)
        key, uid = key_of(event["object"]), event["object"]["metadata"].get("uid")
        renewal = _renewal_of(store.records[key]) if key in store.records else None
        if secret and not is_exempt(secret):
            if renewal and renewal.unlabelled_uid == uid:  # no pass may have seen it without its label
                renewal.resume()
            store.select(watch, secret)
        else:
            if renewal:
                renewal.unlabelled_uid = uid
            store.deselect(watch, key)


def _renewal_of(record: Record) -> Renewal | None:
    return record.leader.extras.of(Renewal) if record.leader else None


def _verdict(renewal: Renewal, previous: Verdict | None) -> Verdict:
    """Returns the verdict on the credential that stands worst, or else on the one that is due first."""
    if renewal.verdict:
        return renewal.verdict
    parts = renewal.parts
    judged = {key: part.verdict for key, part in parts.items() if part.verdict}
    is_unfinished = not judged or any(part.digest != "" and not part.verdict for part in parts.values())
    # A restart must not take a whole fleet through Unknown.
    if is_unfinished and not any(one.status is False for one in judged.values()):
        was_off = previous and previous.reason in renewals.NOT_RENEWED
        return previous if previous and not was_off else messages.RENEWING
    key = min(
        judged,
        key=lambda one: (
            judged[one].status is not False,
            judged[one].status is True,
            parts[one].renewal_time,
        ),
    )
    said = [f"Key {key}:", judged[key].message] if len(parts) > 1 else [judged[key].message]
    if judged[key].status:
        said += renewals.about_originals(parts[key].reported)
    return judged[key]._replace(message=" ".join(said))


def _forget_what_is_gone(renewal: Renewal, subject: Subject) -> None:
    """While we renew nothing, keeps on record only what we made."""
    held = {fingerprint_of(one) for _, part in subject.parts() if (one := part.credential)}
    for key, part in list(renewal.parts.items()):
        part.is_ours, part.verdict, part.reported.renewal_time = False, None, None
        if part.reported.fingerprint not in held:
            part.note_departure()
        if not part.has_leftovers:
            del renewal.parts[key]


def _why_not_revocable(renewal: Renewal) -> str | None:
    return next(
        filter(None, (renewals.why_not_revocable(one.reported) for one in renewal.parts.values())), None
    )


def _owed(renewal: Renewal, request: RevokeRequest) -> str | None:
    """Returns None if that request is done, and otherwise why it has failed, or "" if it has not."""
    if request.grant:
        return None
    if not renewal.is_on:
        has_any = any(renewals.objects_of(one.reported) for one in renewal.parts.values())
        return (_why_not_revocable(renewal) or "") if has_any else None
    unfinished = [
        one for one in renewal.parts.values() if request.digest not in one.revoked and one.may_have_revocable
    ]
    if renewal.inputs is not None and not unfinished:
        return None
    failures = (
        one.clean_up_failure or (one.attempts.error and one.verdict and one.verdict.message)
        for one in unfinished
    )
    return next((f"The self-renewed credential has not been revoked. {one}" for one in failures if one), "")
