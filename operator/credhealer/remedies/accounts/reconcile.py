"""One reconcile of one account: sign in, find, ensure, issue, deliver, check, and say when to look again."""

import contextlib
import logging
import math
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from credhealer.kube.throttle import Throttle
from credhealer.remedies.accounts import decisions, removal
from credhealer.remedies.accounts.decisions import Timing, Work
from credhealer.remedies.accounts.messages import NOT_AN_ADMINISTRATOR
from credhealer.remedies.accounts.source import SignIn, Source
from credhealer.remedies.accounts.state import Account, Attempts, Claim, HeldToken, Now, Tracked
from credhealer.workload import rights, service_accounts, tokens
from credhealer.workload.client import Connector, WorkloadCluster, WorkloadError
from credhealer.workload.rights import ADMINISTRATOR, Shortfall
from credhealer.workload.service_accounts import Found, NameTaken, ServiceAccount

log = logging.getLogger(__name__)


class Environment(NamedTuple):
    """What a reconcile needs besides its source and its account."""

    connect: Connector
    namespace: str  # of the ServiceAccounts
    drain: float
    timing: Timing
    throttle: Throttle
    token_requests: Counter[str]


class NextLook(NamedTuple):
    delay: float  # in seconds; infinite if only an event or `moment` calls for another reconcile
    moment: float | None  # on the wall clock


@dataclass
class AccountReconciler:
    env: Environment
    source: Source
    account: Account

    async def reconcile(self) -> NextLook:
        """Each step backs off by itself, so that one that fails holds up no other."""
        account = self.account
        if self._may_try(account.delivering) and not account.has_been_reconciled:
            with self._trying(account.delivering):
                await account.delivery.load()
                account.has_been_reconciled = True
        if self._may_try(account.removing):
            with self._trying(account.removing):
                await self._remove_what_has_lost_its_reason()
        if self._may_try(account.ensuring) and account.has_been_reconciled and (claim := account.claim):
            with self._trying(account.ensuring):
                await self._sign_in_and_ensure(claim)
        if self._may_try(account.delivering):
            with self._trying(account.delivering):
                await account.delivery.deliver()
        if (held := account.held) and account.claim and Now.read().monotonic >= held.check_at:
            await self._check(held, account.claim)
        return self._next_look()

    async def _remove_what_has_lost_its_reason(self) -> None:
        source, account = self.source, self.account
        with contextlib.suppress(WorkloadError):  # what is not wanted can still be deleted at its old address
            await removal.locate(self.env.connect, source, account)
        due = [tracked for tracked, delay in self._removal_delays() if not delay]
        await removal.remove_all(self.env.connect, source, account, due, self._log_removal)

    def _log_removal(self, removed: ServiceAccount, outcome: removal.Outcome) -> None:
        log.info("the ServiceAccount %s of %s %s", removed.name, self.source.key, outcome.value)

    async def _sign_in_and_ensure(self, claim: Claim) -> None:
        """Signs in as the provider. Failing that, any administrator's login may take rights away."""
        source, account, now = self.source, self.account, Now.read()
        work, provider, failure = self._work(claim), source.provider_login(now), None
        logins = [provider] if provider and (work.is_pending or work.audit) else []
        if work.trim or work.audit:
            logins += [one for one in source.administrators(source.address, now) if not one.is_providers]
            account.audit_at = now.monotonic + self.env.timing.audit * random.uniform(0.9, 1)
        if work.give and provider:
            await account.delivery.prepare()
        for sign_in in logins:
            try:
                await self._ensure(claim, sign_in, work)
                break
            except WorkloadError as error:
                if not (error.status == 401 and source.has_merely_ended(sign_in, now)):
                    failure = failure or error
                if error.status not in (401, 403):
                    break
        is_pending = self._work(claim).is_pending
        is_waiting = is_pending and not source.provider_login(Now.read())
        account.waits_since = (account.waits_since or now.wall) if is_waiting else 0
        if failure and is_pending:  # an audit that gets no answer shows no fault
            raise failure

    async def _ensure(self, claim: Claim, sign_in: SignIn, work: Work) -> None:
        """Makes sure that the ServiceAccount exists with just the claim's rights, and has a token."""
        source, account, may_give = self.source, self.account, sign_in.is_providers
        if not work.trim:
            await self.env.throttle.wait()
        async with self.env.connect(sign_in.login) as cluster:
            if claim.replaces_provider and may_give and work.give:
                await self._review_provider(cluster, sign_in)
                if account.is_denied:
                    raise WorkloadError(NOT_AN_ADMINISTRATOR, 403)
            service_account, found = await self._find(cluster)
            if not (tracked := self._track(claim, service_account, found, sign_in)):
                return
            stored = await rights.stored_objects(cluster, service_account)
            if not found or decisions.is_revoked(
                found, rights.rights_in(stored, service_account), claim, tracked
            ):
                self._note_dead(service_account)
                # Nothing is made until the status lists it, so that a crash leaves no account off the record.
                if not (may_give and tracked.is_in_status):
                    return
                if found:
                    await service_accounts.delete(cluster, service_account)
                await rights.remove_rights(cluster, service_account, stored)
                marks = decisions.marks_for(source, account, None, None)
                found, stored = await service_accounts.create(cluster, service_account, marks), {}
                tracked.uid = found.uid
            held = account.held if account.held and account.held.token.account == service_account else None
            token_end = held.token.end if held and held.works is not False else None
            found = await service_accounts.mark(
                cluster, found, decisions.marks_for(source, account, found, token_end)
            )
            await self._set_rights(cluster, claim, tracked, stored, may_give)
            if may_give and decisions.is_token_due(account, tracked, Now.read()):
                await self._issue(cluster, claim, found, sign_in)

    async def _find(self, cluster: WorkloadCluster) -> tuple[ServiceAccount, Found | None]:
        """Returns the ServiceAccount to use, and what is stored under its name. Raises NameTaken."""
        usual, other = self.source.service_accounts_for(self.account.grant, self.env.namespace)
        serving = self._serving()
        for candidate in (other,) if serving and serving.account == other else (usual, other):
            found = await service_accounts.find(cluster, candidate)
            if found and not found.is_ours:
                break
            if not found or decisions.may_use(found, self.source.holder, self.account.held, cluster.time):
                return candidate, found
        raise NameTaken("ServiceAccount", f"{candidate.namespace}/{candidate.name}")

    def _track(
        self, claim: Claim, service_account: ServiceAccount, found: Found | None, sign_in: SignIn
    ) -> Tracked | None:
        """Puts the ServiceAccount on record. Returns None while another of its name must go first."""
        account = self.account
        same_name = [
            one for one in account.tracked if one.account == service_account and not one.is_left_behind
        ]
        if any(decisions.is_stale(one, account) or one.address != sign_in.address for one in same_name):
            return None
        if not same_name:
            same_name = [Tracked(service_account, sign_in.address)]
            account.tracked += same_name
        tracked = same_name[0]
        if found and tracked.uid not in ("", found.uid):
            self._note_dead(service_account)
        tracked.uid, tracked.claim_uid = found.uid if found else "", claim.uid
        return tracked

    async def _set_rights(
        self, cluster: WorkloadCluster, claim: Claim, tracked: Tracked, stored: rights.Objects, may_give: bool
    ) -> None:
        account, before = self.account, self.account.shortfall
        if (held := account.held) and tracked.version != claim.version:
            held.is_administrator = None
        try:
            shortfall = await rights.set_rights(cluster, tracked.account, stored, claim.rights, may_give)
        except WorkloadError:
            account.shortfall = before._replace(needs_provider=True)
            raise
        if shortfall.needs_provider and tracked.version == claim.version:  # what was refused is still missing
            shortfall = shortfall._replace(refusal=before.refusal)
        account.shortfall = shortfall
        account.audited_version = tracked.version = claim.version
        if held:
            held.is_administrator = claim.rights == ADMINISTRATOR and not shortfall.needs_provider
        # The check of an administrator's token shows whether its binding is there.
        timing = self.env.timing
        delay = timing.audit_after_refusal if shortfall.refusal else timing.audit * random.uniform(0.9, 1)
        is_covered = claim.rights == ADMINISTRATOR and shortfall == Shortfall()
        account.audit_at = math.inf if is_covered else Now.read().monotonic + delay

    async def _issue(self, cluster: WorkloadCluster, claim: Claim, found: Found, sign_in: SignIn) -> None:
        source, account, is_administrator = self.source, self.account, claim.rights == ADMINISTRATOR
        try:
            token = await tokens.request_token(cluster, found.account, claim.life)
            if token.life < claim.shortest_life:
                raise WorkloadError(
                    f"The workload cluster limits tokens to {token.life:.0f} s, which is less than twice the "
                    "life of the provider's own. Raise its --service-account-max-token-expiration, or opt "
                    "out."
                )
            await service_accounts.mark(
                cluster, found, decisions.marks_for(source, account, found, token.end)
            )
            # On a connection of its own, since a server goes by a client certificate even beside a token.
            async with self.env.connect(sign_in.login.with_token(token.text)) as as_account:
                await tokens.wait_until_it_works(as_account, token, is_administrator)
        except WorkloadError:
            self.env.token_requests["failed"] += 1
            raise
        self.env.token_requests["issued"] += 1
        if source.server != sign_in.login.with_token(""):
            return  # the Secret has been pointed elsewhere meanwhile
        now = Now.read()
        # By our own clock, which need not agree with the workload cluster's.
        renewal_time = decisions.renewal_time(now.wall, token.life, random.random())
        account.held = HeldToken(token, renewal_time, claim.life, is_administrator, works=True)
        account.held.checked_at, account.held.check_at = now.monotonic, now.monotonic + self.env.timing.check
        log.info("got a token of %s for %s that lasts %.0f s", found.account.name, source.key, token.life)

    async def _check(self, held: HeldToken, claim: Claim) -> None:
        """Asks whether the token works and, if it is to replace the provider's, whether it may."""
        source, now = self.source, Now.read()
        if not source.server:
            return
        held.check_at = math.inf  # until the result, unless the pass asks for another check meanwhile
        try:
            async with self.env.connect(source.server) as cluster:
                works = now.wall < held.token.end and await tokens.works(
                    cluster, held.token, bool(held.is_administrator)
                )
                provider = source.provider
                if works and claim.replaces_provider and provider and provider.is_in_secret:
                    with contextlib.suppress(_ProviderRefused):
                        await self._review_provider(cluster, provider.sign_in, unless_known=True)
        except WorkloadError as error:
            held.works, held.failure = False if held.refusals else None, str(error)
        else:
            held.works, held.failure, held.refusals = works, "", 0 if works else held.refusals + 1
            if held.refusals == 1:
                log.warning("the token of %s for %s no longer works", held.token.account.name, source.key)
        delay = decisions.seconds_until_check(held, self.env.timing.check * random.uniform(0.95, 1))
        held.checked_at, held.check_at = now.monotonic, min(held.check_at, now.monotonic + delay)

    async def _review_provider(
        self, cluster: WorkloadCluster, sign_in: SignIn, unless_known: bool = False
    ) -> None:
        """Finds out whether the provider's user is an administrator, and denies the account if it is not."""
        provider = self.source.provider
        if not (provider and provider.sign_in is sign_in) or (unless_known and provider.is_administrator):
            return
        try:
            provider.is_administrator = await tokens.is_administrator(cluster, sign_in.login.token)
        except WorkloadError as error:
            if error.status != 401:
                raise
            provider.is_refused = True
            raise _ProviderRefused(str(error), error.status) from None
        provider.is_refused = False
        if not (provider.is_administrator or self.account.is_denied):
            self.account.keep_until = math.inf  # until the pass has seen the provider's token in the Secret
        self.account.is_denied = not provider.is_administrator

    def _next_look(self) -> NextLook:
        account, now = self.account, Now.read()
        claim, held = account.claim, account.held
        times = [attempts.retry_at for attempts in account.attempts if attempts.error]
        times += [
            max(now.monotonic + delay, account.removing.retry_at) for _, delay in self._removal_delays()
        ]
        if not claim:
            account.ensuring.succeed()
            account.waits_since = 0
            return NextLook(min(times, default=math.inf) - now.monotonic, None)
        if held:
            times.append(held.check_at)
        if account.audit_at > now.monotonic:
            times.append(account.audit_at)
        serving = self._serving()
        is_blocked = account.waits_since or account.removing.error or (serving and not serving.is_in_status)
        if self._work(claim).is_pending and not is_blocked:
            times.append(account.ensuring.retry_at)
        moments = [one for one in (held.renewal_time, held.token.end) if one > now.wall] if held else []
        return NextLook(min(times, default=math.inf) - now.monotonic, min(moments, default=None))

    def _note_dead(self, service_account: ServiceAccount) -> None:
        if (held := self.account.held) and held.token.account == service_account:
            held.works, held.refusals = False, max(held.refusals, 2)

    def _serving(self) -> Tracked | None:
        return decisions.current(self.source, self.account, self.env.namespace)

    def _work(self, claim: Claim) -> Work:
        return decisions.work_for(claim, self.account, self._serving(), Now.read())

    def _removal_delays(self) -> list[tuple[Tracked, float]]:
        return decisions.removal_delays(self.account, self._serving(), self.env.drain, Now.read())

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


class _ProviderRefused(WorkloadError):
    """The workload cluster does not accept the provider's token."""
