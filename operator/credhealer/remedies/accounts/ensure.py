"""Makes one account exist in its workload cluster, with just its claim's rights and a token."""

import logging
import math
import random
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass

from credhealer.core.facts import TokenType
from credhealer.remedies.accounts import checks, decisions, retirement
from credhealer.remedies.accounts.decisions import Work
from credhealer.remedies.accounts.environment import Environment
from credhealer.remedies.accounts.messages import NOT_AN_ADMINISTRATOR
from credhealer.remedies.accounts.source import AccountSource, SignIn
from credhealer.remedies.accounts.state import Account, Claim, HeldToken, Now, TokenState, Tracked
from credhealer.workload import refusals, rights, service_accounts, token_secrets, tokens
from credhealer.workload.client import WorkloadCluster, WorkloadError
from credhealer.workload.rights import ADMINISTRATOR, Shortfall
from credhealer.workload.service_accounts import Found, NameTaken, ServiceAccount
from credhealer.workload.tokens import AccountToken

log = logging.getLogger(__name__)


@dataclass
class Ensurer:
    """One try, with one login. Any login but the provider's only looks, and takes rights away."""

    env: Environment
    source: AccountSource
    account: Account
    claim: Claim
    sign_in: SignIn

    async def ensure(self, work: Work) -> None:
        """Raises WorkloadError."""
        if not (work.give and self.sign_in.is_providers):
            await self._ensure(work, may_give=self.sign_in.is_providers)
            return
        try:
            await self.account.delivery.prepare()
        except WorkloadError:
            if work.trim:  # a token that has nowhere to go is no reason to leave the last one its rights
                await self._ensure(work, may_give=False)
            raise
        await self._ensure(work, may_give=True)

    async def _ensure(self, work: Work, may_give: bool) -> None:
        if not work.trim:
            await self.env.throttle.wait()
        async with self.env.connect(self.sign_in.login) as cluster:
            if self.claim.replaces_provider and may_give and work.give:
                await checks.review_provider(cluster, self.source, self.account, self.sign_in)
                if self.account.is_denied:
                    raise WorkloadError(NOT_AN_ADMINISTRATOR, 403)

            service_account, found = await self._find(cluster)
            if not (tracked := self._track(service_account, found)):
                return
            stored = await rights.stored_objects(cluster, service_account) if found else {}
            present = rights.rights_in(stored, service_account)
            if not found or decisions.is_revoked(found, present, self.claim, tracked):
                self._note_dead(service_account)
                # Nothing is made until the status lists it, so that a crash leaves no account off the record.
                # The pass that writes that status enqueues the account again, in `note_report`.
                if not (may_give and tracked.is_in_status):
                    return
                found, stored = await self._create(cluster, tracked, found), {}

            held = self._token_of(service_account)
            token_end = held.token.end if held and not held.is_refused else None
            found = await self._mark(cluster, tracked, found, token_end)
            await self._set_rights(cluster, tracked, stored, may_give)
            if may_give and decisions.is_token_due(self.account, tracked, Now.read()):
                await self._issue(cluster, tracked, found)

    async def _find(self, cluster: WorkloadCluster) -> tuple[ServiceAccount, Found | None]:
        """Returns the ServiceAccount to use, and what is stored under its name. Raises NameTaken."""
        for candidate in decisions.candidates(self.source, self.account, self.env.namespace):
            found = await service_accounts.find(cluster, candidate)
            if found and not found.is_ours:
                break
            if not found or decisions.may_use(found, self.source.holder, self.account, cluster.time):
                return candidate, found
        raise NameTaken("ServiceAccount", f"{candidate.namespace}/{candidate.name}")

    def _track(self, service_account: ServiceAccount, found: Found | None) -> Tracked | None:
        """Puts the ServiceAccount on record. Returns None while it, or another of its name, must go first."""
        account, address = self.account, self.sign_in.address
        namesakes = [one for one in account.tracked if one.service_account.name == service_account.name]
        if any(
            not one.is_left_behind and (decisions.is_stale(one, account) or one.address != address)
            for one in namesakes
        ):
            return None
        tracked = account.track(service_account, address)
        if not found:
            tracked.await_successor(self.source.revocations.digests_for(account.grant))
        else:
            tracked.identify(found)
            if (held := self._token_of(service_account)) and held.token.uid not in ("", found.uid):
                self._note_dead(service_account)
        tracked.claim_uid = self.claim.uid
        return None if decisions.awaits_revocation(self.source, account, tracked) else tracked

    async def _create(self, cluster: WorkloadCluster, tracked: Tracked, revoked: Found | None) -> Found:
        """Creates the ServiceAccount, after deleting whatever is left of an earlier one of its name."""
        if revoked:
            await service_accounts.delete(cluster, tracked.service_account)
        await rights.remove_rights(cluster, tracked.service_account)
        marks = decisions.marks_for(self.source, self.account, None, None)._replace(
            revocations=tracked.revocations
        )
        found = await service_accounts.create(cluster, tracked.service_account, marks)
        tracked.uid = found.uid
        return found

    async def _mark(
        self, cluster: WorkloadCluster, tracked: Tracked, found: Found, token_end: float | None
    ) -> Found:
        marks = decisions.marks_for(self.source, self.account, found, token_end)
        tracked.token_end, tracked.has_token_secrets = marks.token_end, marks.has_token_secrets
        return await service_accounts.mark(cluster, found, marks)

    async def _set_rights(
        self, cluster: WorkloadCluster, tracked: Tracked, stored: rights.Objects, may_give: bool
    ) -> None:
        account, claim, before = self.account, self.claim, self.account.shortfall
        held, is_new_claim = self._token_of(tracked.service_account), tracked.trimmed_to != claim.version
        if held and is_new_claim:
            held.is_administrator = None
        try:
            shortfall = await rights.set_rights(
                cluster, tracked.service_account, stored, claim.rights, may_give
            )
        except WorkloadError:
            if not rights.are_as_wanted(
                stored, tracked.service_account, claim.rights, before.missing_namespaces
            ):
                account.shortfall = before._replace(has_rights_to_add=True)
            raise
        if shortfall.has_rights_to_add and not is_new_claim:  # what was refused is still missing
            shortfall = shortfall._replace(refusal=before.refusal)
        account.shortfall = shortfall
        account.shortfall_version = tracked.trimmed_to = claim.version
        if not shortfall.has_rights_to_add:  # or else it has at most the rights that it had
            tracked.note_rights(claim.rights)
        is_administrator = claim.rights == ADMINISTRATOR and shortfall == Shortfall()
        if held:
            held.is_administrator = is_administrator
        timing = self.env.timing
        delay = timing.audit_after_refusal if shortfall.refusal else timing.audit * random.uniform(0.9, 1)
        # An administrator needs no audit, since the check of its token shows whether its binding is there.
        account.audit_at = math.inf if is_administrator else Now.read().monotonic + delay

    async def _issue(self, cluster: WorkloadCluster, tracked: Tracked, found: Found) -> None:
        claim, login, is_administrator = self.claim, self.sign_in.login, self.claim.rights == ADMINISTRATOR
        token = None
        try:
            token = await self._new_token(cluster, found)
            if token.life < claim.shortest_life:
                raise WorkloadError(
                    f"The workload cluster limits tokens to {token.life:.0f} s, which is less than twice the "
                    "life of the provider's own. Raise its --service-account-max-token-expiration, or opt "
                    "out."
                )
            await self._mark(cluster, tracked, found, token.end)
            async with self._connection_for(token, cluster) as as_account:
                await tokens.wait_until_it_works(as_account, token, is_administrator)
        except WorkloadError:
            self.env.token_requests["failed"] += 1
            if token and token.secret:
                await token_secrets.discard(cluster, token.service_account.namespace, token.secret)
            raise
        self.env.token_requests["issued"] += 1
        if not self.source.points_at(login):
            return  # the Secret has been pointed elsewhere meanwhile
        now, former = Now.read(), self.account.held
        self.account.held = HeldToken(
            token,
            # By our own clock, which need not agree with the workload cluster's.
            renewal_time=decisions.renewal_time(now.wall, token.life, random.random()),
            asked_life=claim.life,
            is_administrator=is_administrator,
            state=TokenState.WORKS,
            checked_at=now.monotonic,
            check_at=now.monotonic + self.env.timing.check,
            is_renewal=bool(former and former.delivered_at and former.is_usable(now)),
        )
        log.info(
            "got a token of %s for %s that lasts %.0f s",
            token.service_account.name,
            self.source.key,
            token.life,
        )

    def _connection_for(
        self, token: AccountToken, cluster: WorkloadCluster
    ) -> AbstractAsyncContextManager[WorkloadCluster]:
        """A new one is needed only beside a client certificate, by which a server goes even with a token."""
        login = self.sign_in.login
        return self.env.connect(login.with_token(token.text)) if login.certificate else nullcontext(cluster)

    async def _new_token(self, cluster: WorkloadCluster, found: Found) -> AccountToken:
        account, life = found.service_account, self.claim.life
        if self.claim.token_type is TokenType.TIME_BOUND:
            return await tokens.request_token(cluster, account, life)
        name = token_secrets.new_name(retirement.owner_of(account), life)
        try:
            with refusals.explained(refusals.OF_TOKEN_SECRETS):
                return tokens.new_token_of(
                    account, await token_secrets.create(cluster, account, found.uid, name)
                )
        except WorkloadError:
            await token_secrets.discard(cluster, account.namespace, name)
            raise

    def _token_of(self, service_account: ServiceAccount) -> HeldToken | None:
        held = self.account.held
        return held if held and held.token.service_account == service_account else None

    def _note_dead(self, service_account: ServiceAccount) -> None:
        if (held := self._token_of(service_account)) and not held.is_dead:
            held.state = TokenState.DEAD
