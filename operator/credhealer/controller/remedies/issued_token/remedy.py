"""Gets an issued token, keeps it in the Secret, renews and withdraws it, and reports `Issued`."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from credhealer.controller.context import Context
from credhealer.controller.queue import REPORT
from credhealer.controller.remedies import remote
from credhealer.controller.remedies.base import Plan, Remedy
from credhealer.controller.remedies.issued_token.revert import revert_issued_tokens
from credhealer.controller.remedies.issued_token.state import HeldToken, Issuance, issuance_of
from credhealer.controller.remedies.reversal import Reversal
from credhealer.controller.secret_writer import Edit
from credhealer.controller.snapshot import Snapshot
from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.health import issuing_messages as messages
from credhealer.core.health import issuing_rules as rules
from credhealer.core.health.issuing_rules import Cause
from credhealer.core.health.verdict import StatusPart
from credhealer.core.link import with_token
from credhealer.core.models import Verdict
from credhealer.core.writes.contention import GRACE
from credhealer.core.writes.rate_limit import Write
from credhealer.workload import accounts
from credhealer.workload.accounts import ADMINISTRATOR, Account, NameTaken
from credhealer.workload.client import WorkloadError
from credhealer.workload.login import Login, Unsupported

log = logging.getLogger(__name__)

# Seconds between looks at whether the status names a new ServiceAccount.
_STATUS_WAIT = 0.5


@dataclass(slots=True)
class IssuePlan(Plan):
    state: Issuance
    verdict: Verdict | None = None
    job: Callable[[], Awaitable[None]] | None = None  # a request to the workload cluster
    provider: Login | None = None  # if the job uses it
    check: HeldToken | None = None  # to be checked when its time has come
    needs_token: bool = False  # of the provider


class IssuedTokenRemedy(Remedy[IssuePlan]):
    order = 10  # before the link, so that a revert leaves agents time to hand out the provider's token

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._policy, self._allowed = context.settings.issuing, context.settings.probe_allow
        self._install, self._lanes = names.short_digest(context.settings.stamp), remote.Lanes(context.store)
        self._results = context.counters["token_requests_total"]

    def plan(self, snapshot: Snapshot) -> IssuePlan | None:
        subject, (findings, _, previous, _) = snapshot.subject, snapshot.assessment
        is_involved = subject.holds_issued_token or (previous and previous.issued_token)
        if not (self._policy.is_on or is_involved or Issuance in snapshot.leader.extras):
            return None
        cause = rules.obstacle(subject, findings, snapshot.history, self._policy, snapshot.webhook_state)
        if cause is Cause.NO_CLUSTER and not is_involved:
            return None
        plan = IssuePlan(issuance_of(snapshot))
        try:
            if cause is None:
                self._plan_to_keep(snapshot, plan)
            elif cause in rules.KEEPS_THE_ACCOUNT or not self._plan_to_withdraw(snapshot, plan):
                plan.verdict = messages.not_issued(cause)
        except Unsupported as error:
            plan.verdict = Verdict(False, Reason.CANNOT_ISSUE, str(error))
        # The renewal request plans after this, and asks the provider.
        plan.needs_token |= subject.holds_issued_token and remote.WaitsForProvider in snapshot.leader.extras
        snapshot.leader.history = snapshot.history._replace(needs_token=plan.needs_token)
        return plan

    async def apply(self, snapshot: Snapshot, plan: IssuePlan) -> StatusPart:
        """The pass has written the token by now. So a plan that still has an edit was held back, or
        failed."""
        state, verdict = plan.state, plan.verdict
        if self._policy.observe:  # a revert finds the ServiceAccount by this field
            stored = snapshot.record.stored_status()
            return StatusPart(fields={"issuedToken": stored and stored.issued_token})
        if plan.job and state.is_account_only_planned and self._status_lacks_account(snapshot):
            # If we stopped during the job, a revert could find the account only by the status.
            snapshot.requeue.after(_STATUS_WAIT, REPORT)
        elif plan.job:
            self._lanes.submit(snapshot, state.attempts, plan.job, plan.provider)
        elif plan.check:
            self._schedule_check(snapshot, plan.check)
        if plan.edit and snapshot.write_failure:
            verdict = Verdict(False, Reason.WRITE_FAILED, snapshot.write_failure)
        elif self._is_contested(snapshot, plan):
            verdict = messages.CONTESTED
        elif verdict and not state.account and verdict.reason == Reason.WITHDRAWING:
            self._log_unrecorded(snapshot, verdict)
        reported = state.reported(snapshot.history.provided, plan.needs_token)
        return StatusPart({"Issued": verdict}, {"issuedToken": reported})

    @classmethod
    async def revert(cls, reversal: Reversal) -> None:
        await revert_issued_tokens(reversal)

    async def run(self) -> None:
        await asyncio.gather(super().run(), self._lanes.run())

    def _account(self, snapshot: Snapshot) -> Account:
        return Account(names.issued_account(self.context.settings.stamp, snapshot.key), self._install)

    def _log_unrecorded(self, snapshot: Snapshot, verdict: Verdict) -> None:
        """Logs the command that deletes the account, since the provider's next token ends the condition."""
        if verdict != snapshot.assessment.previous_condition("Issued"):
            log.warning("%s: %s", snapshot.key, verdict.message)

    def _status_lacks_account(self, snapshot: Snapshot) -> bool:
        stored = snapshot.record.stored_status()
        return self.context.watches.has_crd and not (stored and stored.issued_token)

    def _plan_to_keep(self, snapshot: Snapshot, plan: IssuePlan) -> None:
        """Plans the next request and the next write for a Secret that should hold a token."""
        subject, state, now = snapshot.subject, plan.state, snapshot.assessment.now
        credential, account = subject.credential, self._account(snapshot)
        assert credential
        state.withdrawn_at = None
        if not credential.issued_to:
            remote.remember_provider(snapshot)
        elif credential.issued_to == account.name and not state.token:
            state.adopt(snapshot)
        token = state.token
        if token and token.end <= now:
            token.works = False

        if token and token.works is not False and (now < token.renew_at or state.attempts.wait(subject)):
            snapshot.requeue.at(token.renew_at if now < token.renew_at else None)
            if now >= token.renew_at:
                snapshot.requeue.after(state.attempts.wait(subject))
        elif provider := remote.provider_login(snapshot):
            plan.job, plan.provider = partial(self._issue, snapshot, state, provider), provider
            if not (state.account or state.attempts.error):
                state.account, state.is_account_only_planned = account.name, True
        else:
            plan.needs_token = True
            snapshot.requeue.at(
                token.renew_at + remote.PROVIDERS_PATIENCE
                if token and now < token.renew_at + remote.PROVIDERS_PATIENCE
                else None
            )
        if token and token.works is not False and not plan.job:
            plan.check = token

        is_stored = token is not None and token.fingerprint == credential.fingerprints.token
        if token and token.works and not is_stored:
            if rules.outlasts_provider(token.end, subject, snapshot.history, now):
                swap = partial(with_token, token=token.login.token)
                plan.edit = Edit(Write.ADD, "put the issued token into %s", swap)
        elif token and token.works is False and is_stored and plan.provider and state.attempts.error:
            restore = partial(with_token, token=plan.provider.token)
            plan.edit = Edit(Write.REMOVE, "put the provider's token back into %s", restore)
        plan.verdict = self._verdict(snapshot, plan, is_stored or bool(token and token.works and plan.edit))

    def _schedule_check(self, snapshot: Snapshot, token: HeldToken) -> None:
        if wait := token.seconds_until_check(snapshot.history.rotations):
            snapshot.requeue.after(wait)
        else:
            # Under a count of its own, so that a renewal that backs off does not hold checks back.
            self._lanes.submit(snapshot, token.attempts, partial(self._check, snapshot, token))

    def _verdict(self, snapshot: Snapshot, plan: IssuePlan, is_in_place: bool) -> Verdict:
        token, attempts, now = plan.state.token, plan.state.attempts, snapshot.assessment.now
        if token and token.works is not False and is_in_place:
            is_late = now > token.renew_at + remote.PROVIDERS_PATIENCE or (
                now >= token.renew_at and attempts.error
            )
            return (
                messages.renewal_failing(token.end, attempts.failure)
                if is_late
                else messages.issued(token.end)
            )
        if error := attempts.error or (token and token.works is None and token.attempts.error):
            return Verdict(
                False, Reason.NAME_TAKEN if isinstance(error, NameTaken) else Reason.ISSUE_FAILED, str(error)
            )
        return messages.AWAITING_PROVIDER if plan.needs_token and token else messages.ISSUING

    def _plan_to_withdraw(self, snapshot: Snapshot, plan: IssuePlan) -> bool:
        """Waits for the provider's token, lets clients pick it up, and then deletes the ServiceAccount.

        Returns False if there is nothing to withdraw. Only our own record says that there is, because whoever
        may write the Secret can make up a token that names our account.
        """
        subject, state, account = snapshot.subject, plan.state, self._account(snapshot)
        holds_ours = subject.credential is not None and subject.credential.issued_to == account.name
        remote.forget_provider(snapshot.leader)
        state.token = None
        by_hand = accounts.clean_up_command(account.name)
        if not state.account:
            if snapshot.key not in self._lanes:  # or a job may yet make the account
                del snapshot.leader.extras[Issuance]
            if holds_ours:
                plan.verdict, plan.needs_token = messages.unrecorded(by_hand), True
            return holds_ours
        state.confirm_account(account.name)
        if subject.holds_issued_token or not subject.credential or subject.is_paused:
            plan.needs_token, state.withdrawn_at = subject.holds_issued_token, None
            is_provided = subject.credential and not subject.holds_issued_token
            plan.verdict = messages.WITHDRAWAL_PAUSED if is_provided else messages.awaiting_token(by_hand)
            return True
        state.withdrawn_at = state.withdrawn_at or int(snapshot.assessment.now) + 1
        due = state.withdrawn_at + self.context.settings.issued_token_drain
        if snapshot.assessment.now < due:
            snapshot.requeue.at(due)
        elif provider := remote.provider_login(snapshot):
            plan.job, plan.provider = partial(self._delete, snapshot.key, state, provider, account), provider
        failure = state.attempts.failure if plan.job else ""
        plan.verdict = messages.withdrawal_failing(failure, by_hand) if failure else messages.DRAINING
        return True

    def _is_contested(self, snapshot: Snapshot, plan: IssuePlan) -> bool:
        """Returns whether the provider overwrites the token faster than the rate limit lets us put it
        back."""
        state, now, interval = plan.state, time.monotonic(), self.context.settings.link_interval
        if plan.edit and plan.edit.kind is Write.ADD:
            state.delayed_since, state.stored_since = state.delayed_since or now, None
            if now - state.delayed_since < GRACE:  # too briefly, so far, to be worth reporting
                snapshot.is_status_postponed = True
                snapshot.requeue.after(GRACE)
            return True
        was_reported = (
            before := snapshot.assessment.previous_condition("Issued")
        ) and before.reason == Reason.CONTESTED
        state.stored_since = state.stored_since or now
        if was_reported and plan.verdict and plan.verdict.status and now - state.stored_since < interval:
            snapshot.requeue.after(state.stored_since + interval - now)
            return True
        state.delayed_since = None
        return False

    async def _issue(self, snapshot: Snapshot, state: Issuance, provider: Login) -> None:
        account, secret = self._account(snapshot), snapshot.subject.secret
        assert secret
        try:
            token = await accounts.issue(provider, self._allowed, account, ADMINISTRATOR, self._policy.life)
        except WorkloadError as error:
            self._results["failed"] += 1
            if error.may_have_written:
                state.confirm_account(account.name)
            elif state.is_account_only_planned:
                state.account, state.is_account_only_planned = "", False
            raise
        self._results["issued"] += 1
        state.confirm_account(account.name)
        if (rules.providers_life(snapshot.subject, snapshot.history) or 0) > token.life / 2:
            raise WorkloadError(
                f"The workload cluster limits tokens to {token.life:.0f} s, which is less than twice the "
                "life of the provider's own. Raise its --service-account-max-token-expiration, or opt out."
            )
        state.hold(token, secret.uid, snapshot.history.rotations)
        log.info("got a token for %s that lasts %.0f s", snapshot.key, token.life)

    async def _check(self, snapshot: Snapshot, token: HeldToken) -> None:
        token.checked_at, token.checked_rotation = time.monotonic(), snapshot.history.rotations
        try:
            token.works = await accounts.works(
                token.login, self._allowed, self._account(snapshot), ADMINISTRATOR
            )
        except WorkloadError:
            token.works = None
            raise
        if not token.works:
            log.warning("the workload cluster no longer accepts the issued token of %s", snapshot.key)

    async def _delete(self, key: str, state: Issuance, provider: Login, account: Account) -> None:
        await accounts.delete(provider, self._allowed, account)
        state.account, state.withdrawn_at = "", None
        log.info("deleted the ServiceAccount %s of %s", account.name, key)
