"""Deletes one source's ServiceAccounts that are older than a request, and sees their tokens refused."""

import contextlib
import logging
import math
from dataclasses import dataclass, replace

from credhealer.core.models import AccountState
from credhealer.remedies.accounts import decisions, removal
from credhealer.remedies.accounts.decisions import Stray
from credhealer.remedies.accounts.source import AccountSource, SignIn
from credhealer.remedies.accounts.state import Account, Deletion, Now, TokenState, Tracked
from credhealer.remedies.accounts.survey import put_on_record
from credhealer.workload import refusals, rights, service_accounts, tokens
from credhealer.workload.client import Connector, WorkloadCluster, WorkloadError

log = logging.getLogger(__name__)

# Seconds. An API server goes on accepting a token for 10 from its last look at the ServiceAccount. A cluster
# can have several servers, so an earlier refusal by one of them would prove nothing.
TOKEN_CACHE = 11.0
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
    has_news: bool = False  # for the source's accounts, which then need a reconcile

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
        revocations = self.source.revocations
        if revocations.is_search_due or decisions.due_for_revocation(self.source):
            return 0
        return revocations.searched_at + _LONGEST_PAUSE if revocations.strays else math.inf

    def _confirming_at(self) -> float:
        return max((one.at for one in self.source.revocations.deletions), default=math.inf) + TOKEN_CACHE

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
        await self._search(cluster, sign_in)
        refusal = None
        due = sorted(
            decisions.due_for_revocation(self.source),
            key=lambda one: one[1].service_account == sign_in.service_account,
        )
        for account, tracked in (one for one in due if one[1].address == sign_in.address):
            try:
                await self._delete(cluster, sign_in, account, tracked)
            except WorkloadError as error:
                if error.status not in refusals.STATUSES:
                    raise
                refusal, tracked.is_guarded, self.has_news = refusal or error, True, True
                if await _is_of_no_use(cluster, sign_in, tracked):  # so readers need not wait for the rest
                    self._replace(account, tracked)
        if refusal:
            raise refusal

    async def _search(self, cluster: WorkloadCluster, sign_in: SignIn) -> None:
        """Looks for ServiceAccounts that were made for this source, and that its record lacks."""
        source, revocations = self.source, self.source.revocations
        if not (revocations.is_search_due or revocations.strays):
            return
        listed = await service_accounts.find_all(cluster, source.install, source.key, with_others=False)
        # A stray that is made again is newer than the request, though its install does not mark it so.
        is_first, known = revocations.is_search_due, {one.uid for one in revocations.strays}
        pending = [one for one, completed in revocations.requests.items() if not completed]
        strays = []
        for found in listed:
            match decisions.judge_stray(found, source, has_other_source=True, server_time=cluster.time):
                case Stray.TRACK:
                    put_on_record(source, found, sign_in)
                case Stray.WAIT if (is_first or found.uid in known) and not source.knows(found.uid):
                    strays += [found] if any(decisions.was_made_before(found, one) for one in pending) else []
        revocations.strays, revocations.searched_at = strays, Now.read().monotonic
        revocations.is_search_due = False
        self.has_news |= is_first or len(strays) != len(known)

    async def _delete(
        self, cluster: WorkloadCluster, sign_in: SignIn, account: Account, tracked: Tracked
    ) -> None:
        source, service_account = self.source, tracked.service_account
        found = await service_accounts.find(cluster, service_account)
        if found and found.uid != tracked.uid:
            is_anothers = decisions.is_anothers(found, source.holder, cluster.time)
            if (is_anothers or not found.is_ours) and not source.knows(found.uid):  # so ours is gone
                if not found.is_ours:
                    await rights.remove_rights(cluster, service_account)
                return self._note_deletion(account, tracked)
            tracked.identify(found)
            if not decisions.is_to_revoke(source, account, tracked):  # our record was out of date
                self.has_news = True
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
        if name := decisions.successor_of(self.source, account, tracked, self.namespace):
            # It need not wait to be in the status: after a crash, the next leader comes to the same name.
            successor = replace(
                tracked,
                service_account=name,
                revoked_token=None,
                is_guarded=False,
                state=AccountState.AWAITING_PROVIDER,
            )
            successor.await_successor(self.source.revocations.digests_for(account.grant))
            account.tracked.append(successor)
            account.audit_at = 0
            account.ensuring.succeed()
        self.has_news = True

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
        deletions.clear()
        self.has_news = True


async def _is_of_no_use(cluster: WorkloadCluster, sign_in: SignIn, tracked: Tracked) -> bool:
    """Returns whether a deletion that was refused has removed either the ServiceAccount or its rights."""
    try:
        found = await service_accounts.find(cluster, tracked.service_account)
        return not (found and await rights.stored_objects(cluster, tracked.service_account))
    except WorkloadError as error:
        return sign_in.service_account == tracked.service_account and error.status in (401, 403)
