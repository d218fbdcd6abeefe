"""Deletes one source's ServiceAccounts that are older than a request, and sees their tokens refused."""

import contextlib
import logging
import math
from dataclasses import dataclass, field, replace

from credhealer.core.models import AccountState
from credhealer.remedies.accounts import decisions, removal
from credhealer.remedies.accounts.source import AccountSource, SignIn
from credhealer.remedies.accounts.state import Account, Deletion, Now, TokenState, Tracked
from credhealer.workload import refusals, rights, service_accounts, tokens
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
                if await _is_of_no_use(cluster, sign_in, tracked):  # so readers need not wait for the rest
                    self._replace(account, tracked)
        if refusal:
            raise refusal

    async def _delete(
        self, cluster: WorkloadCluster, sign_in: SignIn, account: Account, tracked: Tracked
    ) -> None:
        source, service_account = self.source, tracked.service_account
        found = await service_accounts.find(cluster, service_account)
        # Whoever has its token may have changed its labels and annotations, but not its UID.
        if found and found.uid != tracked.uid:
            if not found.is_ours or decisions.is_anothers(found, source.holder, cluster.time):
                return self._note_deletion(account, tracked)  # ours is gone, and this one is somebody else's
            tracked.identify(found)
            if not decisions.is_to_revoke(source, account, tracked):  # our record was out of date
                self.touched[account.grant] = account
                return None
        if found:
            await service_accounts.drop_finalizers(cluster, found)
        await removal.delete_as(cluster, sign_in, service_account)
        log.info("revoked the tokens of %s for %s, as requested", service_account.name, source.key)
        return self._note_deletion(account, tracked)

    def _note_deletion(self, account: Account, tracked: Tracked) -> None:
        source = self.source
        account.tracked = [one for one in account.tracked if one is not tracked]
        self._replace(account, tracked)
        source.revocations.deletions.append(
            Deletion(
                account.grant,
                Now.read().monotonic,
                tracked.service_account,
                tracked.revoked_token,
                source.anonymous_login,
            )
        )

    def _replace(self, account: Account, tracked: Tracked) -> None:
        """Gives up the token of that ServiceAccount, and puts its successor on record."""
        held = account.held
        if held and held.token.service_account == tracked.service_account:
            held.state, tracked.revoked_token = TokenState.REVOKED, held.token
        name = decisions.successor_of(self.source, account, tracked, self.namespace)
        if name and all(one.service_account != name for one in account.tracked):
            # It need not wait to be in the status: after a crash, the next leader comes to the same name.
            successor = replace(
                tracked, service_account=name, revoked_token=None, state=AccountState.AWAITING_PROVIDER
            )
            successor.await_successor(self.source.revocations.digests_for(account.grant))
            account.tracked.append(successor)
            account.audit_at = 0
            account.ensuring.succeed()
        self.touched[account.grant] = account

    async def _confirm_all(self) -> None:
        source = self.source
        login, deletions = source.anonymous_login, source.revocations.deletions
        # A token is only ever sent to its own server.
        old_tokens = [one.token for one in deletions if one.token and one.login == login]
        if login and old_tokens:
            async with self.connect(login) as cluster:
                for token in old_tokens:
                    if (await tokens.check(cluster, token, is_administrator=False)).works:
                        raise WorkloadError(_STILL_ACCEPTED)
        freed = {one.service_account for one in deletions}
        deletions.clear()
        for account in source.accounts.values():
            if any(one.service_account in freed for one in account.tracked):
                self.touched[account.grant] = account


async def _is_of_no_use(cluster: WorkloadCluster, sign_in: SignIn, tracked: Tracked) -> bool:
    """Returns whether a deletion that was refused has removed either the ServiceAccount or its rights."""
    try:
        found = await service_accounts.find(cluster, tracked.service_account)
        return not (found and await rights.stored_objects(cluster, tracked.service_account))
    except WorkloadError as error:
        return sign_in.service_account == tracked.service_account and error.status in (401, 403)
