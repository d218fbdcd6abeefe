"""Deletes one source's ServiceAccounts that are older than a request, and sees their tokens refused."""

import contextlib
import logging
import math
from dataclasses import dataclass, field

from credhealer.core.models import AccountState
from credhealer.remedies.accounts import decisions, removal
from credhealer.remedies.accounts.source import AccountSource, SignIn
from credhealer.remedies.accounts.state import Account, Deletion, Now, TokenState, Tracked
from credhealer.workload import refusals, service_accounts, tokens
from credhealer.workload.client import Connector, WorkloadCluster, WorkloadError

log = logging.getLogger(__name__)

# Seconds. An API server goes on accepting a token for 10 from its last look at the ServiceAccount. A cluster
# can have several servers, so an earlier refusal by one of them would prove nothing.
_TOKEN_CACHE = 11.0
# Seconds between tries. A leaked token is in use meanwhile, so this is shorter than the usual back-off.
_LONGEST_PAUSE = 20.0
_STILL_ACCEPTED = (
    "Its ServiceAccount is deleted, but the workload cluster still accepts it. Look for a proxy that caches "
    "logins."
)


@dataclass
class Revoker:
    connect: Connector
    source: AccountSource
    namespace: str  # for new ServiceAccounts
    touched: dict[str, Account] = field(default_factory=dict)  # the accounts that now need a reconcile

    async def run(self) -> float:
        """Does what is due, and returns when more is, on the monotonic clock."""
        revocations, times = self.source.revocations, []
        for attempts, due_at, step in (
            (revocations.deleting, self._deleting_at, self._delete_all),
            (revocations.confirming, self._confirming_at, self._confirm_all),
        ):
            if due_at() == math.inf:
                attempts.succeed()
            elif Now.read().monotonic >= max(due_at(), attempts.retry_at):
                try:
                    await step()
                except WorkloadError as error:
                    attempts.fail(error, Now.read(), _LONGEST_PAUSE)
                else:
                    attempts.succeed()
            times.append(max(due_at(), attempts.retry_at))
        return min(times)

    def _deleting_at(self) -> float:
        return 0 if self._due() else math.inf

    def _confirming_at(self) -> float:
        return max((one.at for one in self.source.revocations.deletions), default=math.inf) + _TOKEN_CACHE

    def _due(self) -> list[tuple[Account, Tracked]]:
        """One at a former address is left to its account's reconcile, which moves it here or deletes it."""
        source = self.source
        return [
            (account, tracked)
            for account in source.accounts.values()
            for tracked in account.tracked
            if tracked.address == source.address and decisions.is_to_revoke(source, account, tracked)
        ]

    async def _delete_all(self) -> None:
        source = self.source
        for account in list(source.accounts.values()):
            # The token that a reader has is the one to see refused, and may be the only login that we have.
            with contextlib.suppress(WorkloadError):
                await account.load_token()
        await removal.as_administrator(
            self.connect, source.administrators(source.address, Now.read()), self._delete_with
        )

    async def _delete_with(self, cluster: WorkloadCluster, sign_in: SignIn) -> None:
        """The login's own ServiceAccount goes last. One that a policy guards does not save the others."""
        refusal = None
        due = sorted(self._due(), key=lambda one: one[1].service_account == sign_in.service_account)
        for account, tracked in (one for one in due if one[1].address == sign_in.address):
            try:
                await self._delete(cluster, sign_in, account, tracked)
            except WorkloadError as error:
                if error.status not in refusals.STATUSES:
                    raise
                refusal = refusal or error
                if account.held:  # it may have lost its rights, and readers then need the provider's token
                    account.held.check_at = 0
                account.ensuring.fail(error, Now.read())
                self.touched[account.grant] = account
        if refusal:
            raise refusal

    async def _delete(
        self, cluster: WorkloadCluster, sign_in: SignIn, account: Account, tracked: Tracked
    ) -> None:
        source, service_account = self.source, tracked.service_account
        found = await service_accounts.find(cluster, service_account)
        # Whoever has its token may have changed its labels and annotations, but not its UID.
        is_ours = found and (
            found.uid == tracked.uid
            or (found.is_ours and not decisions.is_anothers(found, source.holder, cluster.time))
        )
        if found and is_ours:
            tracked.identify(found)
        if found and is_ours and not decisions.is_to_revoke(source, account, tracked):
            self._note_deletion(account, tracked, successor=found.uid)
            return
        if found and is_ours:
            await service_accounts.drop_finalizers(cluster, found)
        if is_ours or not found:
            await removal.delete_as(cluster, sign_in, service_account)
            log.info("revoked the tokens of %s for %s, as requested", service_account.name, source.key)
        self._note_deletion(account, tracked, successor="")
        is_needed = account.is_wanted or account.is_on_hold
        if (
            is_needed
            and (is_ours or not found)
            and tracked is decisions.serving(source, account, self.namespace)
        ):
            # It stays on record, so that its successor can be made without waiting for a status.
            tracked.await_successor(source.revocations.digests_for(account.grant))
            tracked.state = AccountState.AWAITING_PROVIDER
        else:
            account.tracked = [one for one in account.tracked if one is not tracked]

    def _note_deletion(self, account: Account, tracked: Tracked, successor: str) -> None:
        """`successor` is the UID of a ServiceAccount that an earlier leader has made in its place."""
        held, old_token = account.held, None
        is_its_token = held and held.token.service_account == tracked.service_account
        if held and is_its_token and not (successor and held.token.uid in ("", successor)):
            held.state, old_token = TokenState.REVOKED, held.token
        self.source.revocations.deletions.append(
            Deletion(account.grant, Now.read().monotonic, old_token, self.source.anonymous_login)
        )
        for attempts in account.attempts:
            attempts.succeed()
        self.touched[account.grant] = account

    async def _confirm_all(self) -> None:
        login, deletions = self.source.anonymous_login, self.source.revocations.deletions
        # A token is only ever sent to its own server.
        old_tokens = [one.token for one in deletions if one.token and one.login == login]
        if login and old_tokens:
            async with self.connect(login) as cluster:
                for token in old_tokens:
                    if (await tokens.check(cluster, token, is_administrator=False)).works:
                        raise WorkloadError(_STILL_ACCEPTED)
        deletions.clear()
