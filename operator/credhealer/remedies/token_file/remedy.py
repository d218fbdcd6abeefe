"""Links and unlinks a Secret, and reports `Reloadable` and `InUse`."""

import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from credhealer.controller.context import Context
from credhealer.controller.record import Record
from credhealer.controller.remedy import Plan, Remedy
from credhealer.controller.reversal import Reversal
from credhealer.controller.review import Admission, Review, kubeconfig_text
from credhealer.controller.secret_writer import Edit
from credhealer.controller.snapshot import Requeue, Snapshot
from credhealer.core import names
from credhealer.core.facts import LinkPhase, Subject
from credhealer.core.health.verdict import Assessment, StatusPart, assess
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.link import link, unlink
from credhealer.core.models import Status
from credhealer.core.summary import Summary
from credhealer.core.writes.rate_limit import GRACE, Write
from credhealer.core.writes.webhook import WebhookState
from credhealer.kube.errors import KubeError, ReadOnly
from credhealer.remedies.token_file.copies.index import CopyIndex
from credhealer.remedies.token_file.copies.lookup import with_copies
from credhealer.remedies.token_file.link.contention import Contention
from credhealer.remedies.token_file.link.failures import LinkFailure
from credhealer.remedies.token_file.link.history import LinkHistory, updated_history
from credhealer.remedies.token_file.link.new_leader import is_refused_by_new_leader
from credhealer.remedies.token_file.link.rules import Action, Cause, Decision, LinkContext, needed_write
from credhealer.remedies.token_file.revert import revert_token_files
from credhealer.remedies.token_file.settings import TokenFileSettings
from credhealer.remedies.token_file.sidecars.sidecars import Sidecars
from credhealer.remedies.token_file.status import decide, token_file_status
from credhealer.remedies.token_file.usage.tracking import observe_usage
from credhealer.remedies.token_file.withholding import sync_withhold_marker

log = logging.getLogger(__name__)

# Seconds. Long enough for a reader's informer to have listed, once its CRD has been found.
_READER_WAIT = 0.5

_UNLINK = Edit(Write.REMOVE, "took the link out of %s", unlink, names.UNLINK_MANAGER)
_UNLINKED = Admission(Write.REMOVE, unlink, "unlinked")
_DROP_FIELD_MANAGER = Edit(
    Write.DROP_FIELD_MANAGER, "left the key of %s without an owner, for kubectl apply --server-side"
)


@dataclass(slots=True)
class LinkPlan(Plan):
    context: LinkContext
    decision: Decision | None  # None for a Secret that has left our scope


class TokenFile(Remedy[LinkPlan]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        settings = self._settings = TokenFileSettings.model_validate(context.flags)
        self._sidecars = Sidecars(context, settings)
        self._copies = CopyIndex(context.store.records, context.store.enqueue)
        self._start_of_a_link = f"{settings.token_dir}/credhealer-".encode()

    def note_revision(self, record: Record, before: Subject) -> None:
        self._copies.update(record.key, before, record.subject)
        old, new = before.credential, record.subject.credential
        if new and new.token_file_name:
            has_new_token = not old or old.fingerprints.token != new.fingerprints.token
            record.extras.ensure(Contention).note_revision(
                bool(old and old.has_link), new.has_link, has_new_token, time.monotonic()
            )

    def note_removal(self, record: Record) -> None:
        self._copies.forget(record.key, record.subject)

    async def complete(
        self, record: Record, subject: Subject, previous: Status | None, requeue: Requeue
    ) -> Subject:
        # Readers' CRDs are looked for only every few seconds, which is not enough before a first link.
        contention, secret = record.extras.of(Contention), subject.secret
        if contention:
            is_first = contention.linked_at == -math.inf and secret is not None and secret.source.allows_links
            contention.awaits_readers = is_first and await self.context.watches.find_new_readers(
                subject.namespace
            )
        return await with_copies(self.context, self._copies, record.key, subject, previous, requeue)

    def track(self, snapshot: Snapshot) -> None:
        snapshot.leader.extras[LinkHistory] = self._history(
            snapshot.record, snapshot.subject, snapshot.assessment
        )

    def plan(self, snapshot: Snapshot) -> LinkPlan:
        subject, contention = snapshot.subject, snapshot.record.extras.of(Contention)
        context = self._link_context(subject, snapshot.webhook_state, snapshot.leader.extras[LinkHistory])
        decision = decide(subject, snapshot.assessment, context) if snapshot.is_in_scope else None
        needed, edit = needed_write(subject, decision), None
        if needed is Action.LINK and decision and decision.path:
            edit = _link_edit(decision.path, contention)
        elif needed:
            edit = _UNLINK
        elif decision and subject.secret and subject.secret.link_blocks_takeover:
            edit = _DROP_FIELD_MANAGER
        return LinkPlan(
            context, decision, edit=edit, wait=_READER_WAIT if contention and contention.awaits_readers else 0
        )

    async def apply(self, snapshot: Snapshot, plan: LinkPlan) -> StatusPart:
        """Returns the `Reloadable` and `InUse` conditions, and tracks whether the producer removes the link.

        It does not write the link: `write_secret` has done that, and the pass has planned again since. So
        if this plan still has an edit, the write was held back by the rate limit or has failed.
        """
        if plan.decision is None:
            if plan.edit and snapshot.write_failure:
                log.warning("%s keeps its link. %s", snapshot.key, snapshot.write_failure)
            return StatusPart()
        try:
            with suppress(ReadOnly):
                await sync_withhold_marker(self.context, snapshot)
        except KubeError as error:  # the status must say that the link is out all the same
            snapshot.requeue.error = error
        context, contention = plan.context, snapshot.record.extras.of(Contention)
        if contention:
            self._follow_contention(snapshot, plan, plan.decision, contention)
        # A failure to drop our field manager is not reported, because the link still works.
        if snapshot.write_failure and plan.edit and plan.edit.change:
            context = context._replace(write_failure=snapshot.write_failure)
            if contention:
                contention.end()
        elif contention:
            context = context._replace(
                producer_reverts_link=contention.producer_reverts_link,
                is_intermittent=contention.is_intermittent,
            )
        reports, inputs, extras = self._sidecars.read_reports, plan.decision.inputs, snapshot.leader.extras
        served = self._sidecars.coverages.of(snapshot.subject.namespace)
        is_linked = bool(inputs and inputs.is_linked and plan.decision.action is not Action.UNLINK)
        if is_refused_by_new_leader(reports, served, snapshot, is_linked and not context.is_intermittent):
            failure = LinkFailure(LinkPhase.UNREAD, context.coverage.managers.core_image)
            extras[LinkHistory] = context.history._replace(failure=failure)
            snapshot.is_status_postponed = True
            snapshot.requeue.after(0)  # that pass removes the link
        if snapshot.is_status_postponed:
            return StatusPart()
        usage = observe_usage(reports, served.consumers, snapshot, context.is_intermittent)
        snapshot.requeue.at(usage.next_change(snapshot.assessment.now))
        return token_file_status(snapshot.subject, snapshot.assessment, context, usage)

    async def admit(self, review: Review) -> Admission | None:
        """Carries a link over, or makes one when the operator asks. So one that it took out stays out."""
        if review.writer == names.UNLINK_MANAGER:
            return _UNLINKED
        is_wanted = review.writer == names.LINK_MANAGER or self._start_of_a_link in kubeconfig_text(
            review.old
        )
        if not (is_wanted and review.sent):
            return None
        record, subject = review.record, review.sent.subject
        past = record.leader.history if record.leader else None
        assessment = assess(subject, time.time(), record.previous_status(), past)
        # That this was called shows that the webhook works.
        context = self._link_context(
            subject, WebhookState.WORKING, self._history(record, subject, assessment)
        )
        decision = decide(subject, assessment, context)
        action = needed_write(subject, decision)
        if action is Action.UNLINK and decision.cause in (Cause.SECRET_TOO_LARGE, Cause.TOKEN_TOO_LONG):
            return _UNLINKED  # its producer has kept the link, which could now cost it this write
        if action is Action.LINK and (path := decision.path):
            return Admission(Write.ADD, lambda kubeconfig: link(kubeconfig, path), "linked")
        return None

    async def run(self) -> None:
        await self._sidecars.run()

    def refresh(self) -> Mapping[str, int]:
        return self._sidecars.refresh()

    def gauges(self) -> Mapping[str, Mapping[Any, float]]:
        return self._sidecars.gauges()

    def summarise(self, summary: Summary) -> None:
        self._sidecars.summarise(summary)

    @classmethod
    async def revert(cls, reversal: Reversal) -> None:
        await revert_token_files(reversal)

    def _history(self, record: Record, subject: Subject, assessment: Assessment) -> LinkHistory:
        known = record.leader.extras.of(LinkHistory) if record.leader else None
        image = self._sidecars.coverages.of(subject.namespace).coverage.managers.core_image
        return updated_history(known, subject, assessment, image)

    def _link_context(
        self, subject: Subject, webhook_state: WebhookState, history: LinkHistory
    ) -> LinkContext:
        return LinkContext(
            self.context.api.is_read_only,
            self._settings.token_dir,
            self._sidecars.coverages.of(subject.namespace).coverage,
            self.context.namespaces.of(subject.namespace).unlisted_reader,
            webhook_state=webhook_state,
            history=history,
        )

    def _follow_contention(
        self, snapshot: Snapshot, plan: LinkPlan, decision: Decision, contention: Contention
    ) -> None:
        """Tracks whether the producer removes the link faster than the rate limit lets us put it back."""
        now, requeue = time.monotonic(), snapshot.requeue
        is_delayed = bool(plan.edit and plan.edit.kind is Write.ADD and snapshot.write_delay)
        if snapshot.webhook_state is WebhookState.PAUSED:
            contention.note_loop()
            requeue.after(snapshot.record.loop_wait)
        elif decision.action is not Action.LINK and not plan.context.coverage.is_restarting:
            contention.end()
        elif is_delayed:
            contention.note_delay(now)
        elif (
            contention.is_intermittent
            and decision.inputs
            and decision.inputs.is_linked
            and decision.action is Action.LINK
        ):
            # The link has lasted once it has stood for a whole interval.
            if (left := contention.linked_at + self.context.settings.link_interval - now) > 0:
                requeue.after(left)
            else:
                contention.end()
        if is_delayed and not contention.is_intermittent:  # too briefly, so far, to be worth reporting
            snapshot.is_status_postponed = True
            requeue.after(GRACE)


def _link_edit(path: str, contention: Contention | None) -> Edit:
    def add_link(kubeconfig: Kubeconfig) -> bytes:
        text = link(kubeconfig, path)
        # Noted before the write, since the producer's reaction can overtake the server's answer.
        if contention:
            contention.note_link(time.monotonic())
        return text

    return Edit(Write.ADD, "linked %s", add_link, names.LINK_MANAGER)


REMEDY = TokenFile
