"""One reconcile of one account: take away, sign in, find, ensure, issue, deliver, check, and requeue."""

import contextlib
import logging
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from credhealer.remedies.accounts import checks, decisions, removal, retirement
from credhealer.remedies.accounts.decisions import Work
from credhealer.remedies.accounts.ensure import Ensurer
from credhealer.remedies.accounts.environment import Environment
from credhealer.remedies.accounts.source import AccountSource, SignIn
from credhealer.remedies.accounts.state import Account, Attempts, Claim, Now, Tracked
from credhealer.workload.client import WorkloadError
from credhealer.workload.service_accounts import ServiceAccount

log = logging.getLogger(__name__)


class RequeueAfter(NamedTuple):
    delay: float  # in seconds; infinite if only an event or `moment` calls for another reconcile
    moment: float | None  # on the wall clock


@dataclass
class AccountReconciler:
    env: Environment
    source: AccountSource
    account: Account

    async def reconcile(self) -> RequeueAfter:
        """Each step backs off by itself, so that one that fails holds up no other."""
        account = self.account

        # After a restart, pick up the token that the last leader delivered.
        if not account.has_loaded_token and self._may_try(account.delivering):
            with self._trying(account.delivering):
                await account.load_token()
                for other in self.source.accounts.values() if account.held else ():
                    other.removing.hurry()  # this token may be able to delete it

        # Delete the ServiceAccounts that are no longer wanted.
        if self._may_try(account.removing):
            with self._trying(account.removing):
                await self._take_away()

        # Sign in, find the one that is wanted, ensure it and its rights, and issue a token if one is due.
        if account.claim and account.has_loaded_token and self._may_try(account.ensuring):
            await self._sign_in_and_ensure(account.claim)

        # Deliver the token.
        if account.has_loaded_token and self._may_try(account.delivering):
            with self._trying(account.delivering):
                await account.delivery.deliver()

        # Check that it still works.
        if account.claim and account.held and Now.read().monotonic >= account.held.check_at:
            await checks.check(self.env, self.source, account, account.held)

        # Delete the Secret-based tokens that have been replaced, and are at their end.
        if (due := retirement.next_time(account, self._serving())) is None:
            account.retiring.succeed()
        elif Now.read().wall >= due and self._may_try(account.retiring):
            with self._trying(account.retiring):
                await retirement.retire(self.env, self.source, account)

        return self._requeue()

    async def _take_away(self) -> None:
        connect, source, account = self.env.connect, self.source, self.account
        with contextlib.suppress(WorkloadError):  # what is not wanted can still be deleted at its old address
            await removal.locate(connect, source, account)
        due = [tracked for tracked, delay in self._removal_delays() if not delay]
        try:
            await removal.remove_all(connect, source, account, due, self._log_removal)
        finally:
            for tracked in decisions.replaced_and_untrimmed(account, self._serving()):
                await removal.trim(connect, source, account, tracked)

    async def _sign_in_and_ensure(self, claim: Claim) -> None:
        """Tries each login that may do the work, and notes whether the rest waits for the provider."""
        account, work = self.account, self._work(claim)
        if self._awaits_revocation():
            if (error := self.source.revocations.deleting.error) and account.held and account.held.is_dead:
                account.ensuring.fail(error, Now.read())  # no token is coming, so readers need the provider's
            return
        logins, failure = self._logins_for(work), None
        if work.audit:
            account.audit_at = Now.read().monotonic + self.env.timing.audit * random.uniform(0.9, 1)
        for sign_in in logins:
            try:
                await Ensurer(self.env, self.source, account, claim, sign_in).ensure(work)
                break
            except WorkloadError as error:
                is_expected = error.status == 401 and self.source.note_refusal(sign_in, Now.read())
                failure = failure or (None if is_expected else error)
                if error.status not in (401, 403):  # another login would fare no better
                    break

        is_still_pending, now = self._work(claim).is_pending, Now.read()
        is_waiting = is_still_pending and not self.source.provider_login(now)
        account.waits_since = (account.waits_since or now.wall) if is_waiting else 0
        if failure and is_still_pending:  # an audit that gets no answer has shown no fault
            account.ensuring.fail(failure, now)
        elif not is_waiting:
            account.ensuring.succeed()

    def _logins_for(self, work: Work) -> list[SignIn]:
        """Returns the provider's login, and then those of ours that may audit and trim in its place."""
        source, now = self.source, Now.read()
        provider = source.provider_login(now) if work.is_pending or work.audit else None
        others = source.administrators(source.address, now) if work.trim or work.audit else []
        return [*filter(None, [provider]), *(one for one in others if not one.is_providers)]

    def _requeue(self) -> RequeueAfter:
        account, now = self.account, Now.read()
        claim, held = account.claim, account.held
        if not claim:
            account.ensuring.succeed()
            account.waits_since = 0
        times = [one.retry_at for one in account.attempts if one.retry_at > now.monotonic]
        times += [
            max(now.monotonic + delay, account.removing.retry_at) for _, delay in self._removal_delays()
        ]
        if claim and held:
            times.append(held.check_at)
        if claim and account.audit_at > now.monotonic:
            times.append(account.audit_at)
        if claim and self._work(claim).is_pending and not self._waits_for_event():
            times.append(account.ensuring.retry_at)
        moments = [held.renewal_time, held.token.end] if claim and held else []
        moments.append(retirement.next_time(account, self._serving()) or 0)
        moment = min((one for one in moments if now.wall < one < math.inf), default=None)
        return RequeueAfter(min(times, default=math.inf) - now.monotonic, moment)

    def _waits_for_event(self) -> bool:
        """Returns whether pending work waits for something that will enqueue the account by itself."""
        account, serving = self.account, self._serving()
        waits_for_status = serving is not None and not serving.is_in_status
        waits_for_retry = account.removing.error is not None or not account.has_loaded_token
        return bool(account.waits_since) or waits_for_status or waits_for_retry or self._awaits_revocation()

    def _awaits_revocation(self) -> bool:
        return decisions.awaits_revocation(self.source, self.account, self._serving())

    def _serving(self) -> Tracked | None:
        return decisions.serving(self.source, self.account, self.env.namespace)

    def _work(self, claim: Claim) -> Work:
        return decisions.work_for(claim, self.account, self._serving(), Now.read())

    def _removal_delays(self) -> list[tuple[Tracked, float]]:
        """Leaves out what is the revoker's to delete, since that also sees the tokens refused."""
        source, account = self.source, self.account
        return [
            (one, delay)
            for one, delay in decisions.removal_delays(account, self._serving(), self.env.drain, Now.read())
            if not (one.address == source.address and decisions.is_to_revoke(source, account, one))
        ]

    def _log_removal(self, removed: ServiceAccount, outcome: removal.Outcome) -> None:
        log.info("the ServiceAccount %s of %s %s", removed.name, self.source.key, outcome.value)

    def _may_try(self, attempts: Attempts) -> bool:
        return not self.account.is_on_hold and Now.read().monotonic >= attempts.retry_at

    @contextlib.contextmanager
    def _trying(self, attempts: Attempts) -> Iterator[None]:
        try:
            yield
        except WorkloadError as error:
            attempts.fail(error, Now.read())
        else:
            attempts.succeed()
