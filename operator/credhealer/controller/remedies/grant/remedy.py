"""Decides the next step for each grant that bears on a Cluster, and reports `Granted`."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from credhealer.controller.context import Context
from credhealer.controller.queue import RECHECK
from credhealer.controller.remedies import remote
from credhealer.controller.remedies.base import Plan, Remedy
from credhealer.controller.remedies.grant import revert, secrets
from credhealer.controller.remedies.grant.registrations import Clash
from credhealer.controller.remedies.grant.state import Grants, Progress, ProgressByGrant
from credhealer.controller.remedies.grant.status import keep_statuses
from credhealer.controller.remedies.grant.steps import Steps
from credhealer.controller.remedies.reversal import Blocker, Reversal
from credhealer.controller.snapshot import Snapshot
from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import GrantMarks, Severity
from credhealer.core.grants import messages
from credhealer.core.grants.grant import Grant
from credhealer.core.health.verdict import StatusPart
from credhealer.core.models import ReportedGrant, Verdict
from credhealer.core.subjects.grant_marks import proof_for
from credhealer.workload.accounts import NameTaken, clean_up_command
from credhealer.workload.login import Login, Unsupported


class _Job(NamedTuple):
    attempts: remote.Attempts
    work: Callable[[], Awaitable[None]]
    provider: Login | None


@dataclass(slots=True)
class GrantPlan(Plan):
    progress: ProgressByGrant | None = None  # None while nothing may be changed
    # A Cluster runs one job at a time: the first of these that is not backing off.
    relabels: list[_Job] = field(default_factory=list)  # they need no workload cluster
    step: _Job | None = None  # the most urgent of those that need the provider's credential
    checks: list[_Job] = field(default_factory=list)
    needs_provider: bool = False
    orphan: GrantMarks | None = None  # this Secret is a grant's, and its Cluster is gone


def _has_error(snapshot: Snapshot) -> bool:
    return any(finding.severity is Severity.ERROR for finding in snapshot.assessment.findings)


def _may_have_account(reported: ReportedGrant) -> bool:
    """Returns whether the report names an account, or the last leader may have been making one."""
    return bool(reported.service_account) or reported.reason == Reason.ISSUING


def _own_marks(steps: Steps, key: str | None) -> GrantMarks | None:
    """Returns the marks of that Secret, if this grant still keeps it for this Cluster."""
    marks = steps.grants.marks_of(key)
    return marks if marks and marks.is_kept_by(steps.grant_name, steps.source_key) else None


class GrantRemedy(Remedy[GrantPlan]):
    order = 15  # a revert needs the provider's token, which that of issued tokens has brought back

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._grants = Grants(context) if context.settings.grants else None
        self._lanes = remote.Lanes(context.store)

    def plan(self, snapshot: Snapshot) -> GrantPlan | None:
        grants, subject, previous = self._grants, snapshot.subject, snapshot.assessment.previous
        reported = (previous and previous.grants) or []
        if not grants:
            return GrantPlan() if reported else None
        if not subject.cluster:
            return self._plan_without_cluster(snapshot, grants)
        if not grants.are_known or subject.cluster.is_assumed:
            grants.has_skipped = True
            return GrantPlan()
        wanted, claimed = grants.covering(subject), grants.secrets_of(snapshot.key)
        kept = {key: marks for key, marks in claimed.items() if marks.proof == proof_for(key, subject)}
        if not (wanted or kept or reported or ProgressByGrant in snapshot.leader.extras):
            return None
        if (progress := snapshot.leader.extras.of(ProgressByGrant)) is None:
            recalled = {
                one.name: Progress(one.secret, _may_have_account(one), one.version, one.uid)
                for one in reported
            }
            progress = snapshot.leader.extras[ProgressByGrant] = ProgressByGrant(recalled)
        for key, marks in kept.items():  # in case the status was lost
            progress.setdefault(marks.grant, Progress(key, has_account=True))
        plan = GrantPlan(progress)
        # What takes rights away goes first.
        for name in sorted(progress.keys() | wanted.keys(), key=lambda name: (name in wanted, name)):
            steps = Steps(
                self.context, grants, snapshot.key, subject, name, progress.setdefault(name, Progress())
            )
            try:
                verdict = self._plan_one(snapshot, plan, steps, wanted.get(name))
            except Unsupported as error:
                verdict = Verdict(False, Reason.CANNOT_ISSUE, str(error))
            judged = (verdict, wanted[name].version if name in wanted else "")
            grants.has_changed |= judged != (steps.progress.verdict, steps.progress.judged_version)
            steps.progress.verdict, steps.progress.judged_version = judged
            if verdict is None and snapshot.key not in self._lanes:  # or a job may yet make the account
                del progress[name]
        return plan

    async def apply(self, snapshot: Snapshot, plan: GrantPlan) -> StatusPart:
        if plan.orphan and self._grants:
            grant, source = plan.orphan.grant, plan.orphan.source
            await secrets.end(
                self.context.api, snapshot.key, grant, source, self._grants.allows_deletion(grant)
            )
            return StatusPart()
        if plan.progress is None:  # a revert, or the next leader, finds the ServiceAccounts by this field
            previous = (
                snapshot.record.stored_status()
                if self.context.settings.observe
                else snapshot.assessment.previous
            )
            said = snapshot.assessment.previous_condition("Granted") if self._grants else None
            if said and self._grants and self._grants.is_blind:
                said = messages.BLIND
            return StatusPart({"Granted": said}, {"grants": previous and previous.grants})
        for job in filter(None, (*plan.relabels, plan.step, *plan.checks)):  # each ends with another pass
            self._lanes.submit(snapshot, *job)
        extras = snapshot.leader.extras
        if plan.needs_provider != (remote.WaitsForProvider in extras):
            if not extras.pop(remote.WaitsForProvider, None):
                extras.ensure(remote.WaitsForProvider)
            snapshot.requeue.after(0)  # the issued token's remedy, which has planned already, acts on that
        verdicts = {name: one.verdict for name, one in sorted(plan.progress.items()) if one.verdict}
        reported = [self._reported(snapshot, name, plan.progress[name], verdicts[name]) for name in verdicts]
        return StatusPart({"Granted": messages.granted(verdicts)}, {"grants": reported or None})

    @classmethod
    async def revert_blockers(cls, reversal: Reversal) -> list[Blocker]:
        return await revert.blockers(reversal)

    @classmethod
    async def revert(cls, reversal: Reversal) -> None:
        await revert.revoke_all(reversal)

    async def run(self) -> None:
        statuses = (
            [keep_statuses(self.context, self._grants), self._grants.follow_watches()] if self._grants else []
        )
        await asyncio.gather(super().run(), self._lanes.run(), *statuses)

    def _plan_without_cluster(self, snapshot: Snapshot, grants: Grants) -> GrantPlan | None:
        """Handles a grant's own Secret, and the Secret of a Cluster that is gone.

        Such a Cluster is not contacted: either it is deleted, or `clusterctl move` has taken it elsewhere.
        """
        store, secret, extras = self.context.store, snapshot.subject.secret, snapshot.leader.extras
        for key in grants.secrets_of(snapshot.key):
            store.enqueue(key)
        grants.has_changed |= extras.pop(ProgressByGrant, None) is not None
        if not (marks := secret and secret.granted) or marks.has_ended:
            return None
        if (source := store.records.get(marks.source)) and source.subject.cluster:
            return None
        if not grants.are_known:
            grants.has_skipped = True
            return None
        return GrantPlan(orphan=marks)

    def _plan_one(
        self, snapshot: Snapshot, plan: GrantPlan, steps: Steps, grant: Grant | None
    ) -> Verdict | None:
        """Adds the next step of one grant to the plan, and returns how that grant stands."""
        progress, now = steps.progress, snapshot.assessment.now
        queue = partial(self._queue_with_provider, snapshot, plan, progress)
        key = grant.secret_key(snapshot.subject) if grant else None
        # A grant that was made again under the same name is another grant.
        is_wanted = grant and progress.uid in (None, grant.uid) and progress.secret in (None, key)
        if not is_wanted and (progress.has_account or _own_marks(steps, progress.secret)):
            wait = queue(partial(steps.revoke, progress.secret != key))
            return messages.revoking(progress.attempts.failure, clean_up_command(steps.account.name), wait)
        if grant is None:
            return None

        progress.secret, progress.uid = key, grant.uid
        delay = self.context.settings.link_budget.wait(progress.bucket_full_at, time.monotonic())
        if progress.has_account and progress.version != grant.version:
            # A change to Keep must reach the Secret even if the workload cluster cannot be reached.
            marks = _own_marks(steps, key)
            if key and marks and marks.is_disposable and not (grant.deletes_secrets or delay):
                plan.relabels.append(
                    _Job(progress.relabel_attempts, partial(steps.relabel, grant, key), None)
                )
            wait = queue(partial(steps.set_rights, grant))
            return messages.changing_rights(progress.attempts.failure, wait)
        if key is None:
            return messages.BAD_NAME
        marks = self._usable_marks(snapshot, steps, grant, key)
        is_due = not marks or now >= marks.renew_at
        has_other_labels = marks and (
            dict(marks.labels) != grant.labels(snapshot.subject)
            or marks.is_disposable != grant.deletes_secrets
        )
        if delay and (is_due or has_other_labels):
            snapshot.requeue.after(delay)
            return messages.CONTESTED
        if is_due or not marks:
            wait = queue(partial(steps.issue, grant, key))
            is_late = marks and now > marks.renew_at + remote.PROVIDERS_PATIENCE
            if marks and not is_late:
                snapshot.requeue.at(marks.renew_at + remote.PROVIDERS_PATIENCE + 1)
            return self._failure(progress.attempts, is_renewal=bool(marks)) or messages.issuing(
                bool(marks), bool(is_late), wait
            )
        snapshot.requeue.at(marks.renew_at)
        if has_other_labels:
            plan.relabels.append(_Job(progress.relabel_attempts, partial(steps.relabel, grant, key), None))
            return self._failure(progress.relabel_attempts, is_renewal=False) or messages.GRANTED
        return self._plan_check(snapshot, plan, steps, grant, key)

    def _plan_check(
        self, snapshot: Snapshot, plan: GrantPlan, steps: Steps, grant: Grant, key: str
    ) -> Verdict:
        """Plans the next look at a grant whose Secret is current, and returns how that grant stands."""
        progress, interval = steps.progress, self.context.settings.probe_interval
        # After a restart, a fleet's first checks are spread out.
        progress.check_at = progress.check_at or time.monotonic() + interval * random.random()
        if (delay := progress.check_at - time.monotonic()) > 0:
            progress.waits_since = 0
            snapshot.requeue.after(delay, RECHECK)
        elif progress.missing_namespaces:
            self._queue_with_provider(snapshot, plan, progress, partial(steps.check, grant, key))
        else:
            is_sound = (
                snapshot.subject.credential and not _has_error(snapshot) and snapshot.key not in self._lanes
            )
            provider = remote.provider_login(snapshot) if is_sound else None
            plan.checks.append(_Job(progress.attempts, partial(steps.check, grant, key, provider), None))
        return messages.granted_without(progress.missing_namespaces)

    def _usable_marks(self, snapshot: Snapshot, steps: Steps, grant: Grant, key: str) -> GrantMarks | None:
        """Returns the marks of the grant's Secret, unless that is missing, edited, revoked or out of date."""
        marks, source = _own_marks(steps, key), snapshot.subject.credential
        if not (marks and marks.is_whole):
            return None
        written = self.context.store.records[key].subject.credential
        if steps.progress.is_refused or not (written and written.issued_to == steps.account.name):
            return None
        if not steps.progress.has_account:  # its status was lost
            steps.progress.has_account = True
            snapshot.requeue.after(0)
        # While the source cannot be read, there is nothing better to write.
        return marks if not source or marks.digest == grant.content_digest(source, written) else None

    def _queue_with_provider(
        self,
        snapshot: Snapshot,
        plan: GrantPlan,
        progress: Progress,
        step: Callable[[Login], Awaitable[None]],
    ) -> Verdict | None:
        """Adds a step that takes the provider's credential. Returns what it waits for, if it cannot start."""
        subject, findings = snapshot.subject, snapshot.assessment.findings
        if not subject.credential or _has_error(snapshot):
            is_new = not findings and subject.cluster and not subject.cluster.provisioned
            return messages.PROVISIONING if is_new else messages.SOURCE_NOT_READY
        if wait := progress.attempts.wait(subject):
            snapshot.requeue.after(wait)
        elif snapshot.key not in self._lanes and not plan.step:
            if provider := remote.provider_login(snapshot):
                plan.step = _Job(progress.attempts, partial(step, provider), provider)
                progress.waits_since = 0
                return None
            plan.needs_provider = True
            progress.waits_since = progress.waits_since or snapshot.assessment.now
            if snapshot.assessment.now > (late_at := progress.waits_since + remote.PROVIDERS_PATIENCE):
                return messages.NO_PROVIDER
            snapshot.requeue.at(late_at + 1)
        return None

    def _failure(self, attempts: remote.Attempts, is_renewal: bool) -> Verdict | None:
        error = attempts.error
        usual = Reason.RENEWAL_FAILING if is_renewal else Reason.ISSUE_FAILED
        reason = (
            error.reason
            if isinstance(error, Clash)
            else Reason.NAME_TAKEN
            if isinstance(error, NameTaken)
            else usual
        )
        return Verdict(False, reason, str(error)) if error else None

    def _reported(self, snapshot: Snapshot, name: str, progress: Progress, verdict: Verdict) -> ReportedGrant:
        account = names.grant_account(self.context.settings.stamp, snapshot.key, name)
        return ReportedGrant(
            name=name,
            uid=progress.uid,
            secret=progress.secret,
            service_account=account if progress.has_account else None,
            version=None if progress.missing_namespaces else progress.version,
            reason=verdict.reason,
        )
