"""Links and unlinks a Secret, and reports `Reloadable` and `InUse`."""

import logging
import time
from dataclasses import dataclass

from credhealer.controller.consumers.namespaces import NamespaceState
from credhealer.controller.remedies.base import Plan, Remedy
from credhealer.controller.remedies.reversal import Reversal
from credhealer.controller.remedies.token_file.new_leader import is_refused_by_new_leader
from credhealer.controller.remedies.token_file.revert import revert_token_files
from credhealer.controller.remedies.token_file.usage import observe_usage
from credhealer.controller.remedies.token_file.withholding import sync_withhold_marker
from credhealer.controller.secret_writer import Edit
from credhealer.controller.settings import Settings
from credhealer.controller.snapshot import Snapshot
from credhealer.core import names
from credhealer.core.facts import LinkFailure, LinkPhase
from credhealer.core.health.link_rules import Action, Decision, LinkContext, WebhookState, needed_write
from credhealer.core.health.token_file_status import decide, token_file_status
from credhealer.core.health.verdict import StatusPart
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.link import link, unlink
from credhealer.core.writes.contention import GRACE, Contention
from credhealer.core.writes.rate_limit import Write
from credhealer.kube.errors import KubeError

log = logging.getLogger(__name__)

_UNLINK = Edit(Write.REMOVE, "took the link out of %s", unlink, names.UNLINK_MANAGER)
_DROP_FIELD_MANAGER = Edit(
    Write.DROP_FIELD_MANAGER, "left the key of %s without an owner, for kubectl apply --server-side"
)


def link_context(settings: Settings, namespace: NamespaceState, webhook_state: WebhookState) -> LinkContext:
    return LinkContext(
        settings.observe,
        settings.token_dir,
        namespace.coverage,
        namespace.unlisted_reader,
        webhook_state=webhook_state,
    )


@dataclass(slots=True)
class LinkPlan(Plan):
    context: LinkContext
    decision: Decision | None  # None for a Secret that has left our scope


class TokenFile(Remedy[LinkPlan]):
    order = 30

    def plan(self, snapshot: Snapshot) -> LinkPlan:
        subject, context = (
            snapshot.subject,
            link_context(self.context.settings, snapshot.namespace, snapshot.webhook_state),
        )
        decision = decide(subject, snapshot.assessment, context) if snapshot.is_in_scope else None
        needed = None if context.observe else needed_write(subject, decision)
        edit = None
        if needed is Action.LINK and decision and decision.path:
            edit = _link_edit(decision.path, snapshot.record.contention)
        elif needed:
            edit = _UNLINK
        elif decision and subject.secret and subject.secret.link_blocks_takeover:
            edit = _DROP_FIELD_MANAGER
        return LinkPlan(context, decision, edit=edit)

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
            await sync_withhold_marker(self.context, snapshot)
        except KubeError as error:  # the status must say that the link is out all the same
            snapshot.requeue.error = error
        context, contention = plan.context, snapshot.record.contention
        if contention and not context.observe:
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
        reports, inputs = self.context.namespaces.read_reports, plan.decision.inputs
        is_linked = bool(inputs and inputs.is_linked and plan.decision.action is not Action.UNLINK)
        if is_refused_by_new_leader(reports, snapshot, is_linked and not context.is_intermittent):
            failure = LinkFailure(LinkPhase.UNREAD, context.coverage.managers.core_image)
            snapshot.leader.history = snapshot.history._replace(link_failure=failure)
            snapshot.is_status_postponed = True
            snapshot.requeue.after(0)  # that pass removes the link
        if snapshot.is_status_postponed:
            return StatusPart()
        usage = observe_usage(reports, snapshot, context.is_intermittent)
        snapshot.requeue.at(usage.next_change(snapshot.assessment.now))
        return token_file_status(
            snapshot.subject, snapshot.assessment._replace(history=snapshot.history), context, usage
        )

    @classmethod
    async def revert(cls, reversal: Reversal) -> None:
        await revert_token_files(reversal)

    def _follow_contention(
        self, snapshot: Snapshot, plan: LinkPlan, decision: Decision, contention: Contention
    ) -> None:
        """Tracks whether the producer removes the link faster than the rate limit lets us put it back."""
        now, requeue = time.monotonic(), snapshot.requeue
        is_delayed = bool(plan.edit and plan.edit.kind is Write.ADD and snapshot.write_delay)
        if snapshot.webhook_state is WebhookState.PAUSED:
            if not contention.producer_reverts_link:
                log.warning("%s is rewritten in a loop, so it stays unlinked for ten minutes", snapshot.key)
            contention.note_loop()
            requeue.after(snapshot.record.loop_wait)
        elif decision.action is not Action.LINK and not snapshot.namespace.coverage.is_restarting:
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
