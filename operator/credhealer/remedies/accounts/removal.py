"""Deletes ServiceAccounts with any administrator's login that we hold, for the operator and the revert."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from enum import Enum
from functools import partial
from typing import TypeVar

from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.settings import SHORTEST_TOKEN_LIFE
from credhealer.remedies.accounts.source import AccountSource, SignIn
from credhealer.remedies.accounts.state import Account, Now, Tracked
from credhealer.workload import refusals, rights, service_accounts, tokens
from credhealer.workload.client import Connector, WorkloadCluster, WorkloadError
from credhealer.workload.service_accounts import ServiceAccount

Result = TypeVar("Result")

_LEFT_BEHIND = "The Secret no longer points at that cluster, and credhealer holds no login for it."
_NO_LOGIN = "credhealer holds no administrator's login for that cluster."


class Outcome(Enum):
    """How a ServiceAccount has come off our record. Each value follows its name in a sentence."""

    DELETED = "is deleted"
    HANDED_OVER = "stays, because another management cluster has taken it over"
    NOT_OURS = "stays, because it lacks this install's labels"


class StillNeeded(WorkloadError):
    """An account was not deleted, because no other token can delete our other accounts."""


async def as_administrator(
    connect: Connector, logins: Sequence[SignIn], act: Callable[[WorkloadCluster, SignIn], Awaitable[Result]]
) -> Result:
    """Acts with the first login that is not refused. Raises the first WorkloadError if none succeeds."""
    failure = None
    for sign_in in logins:
        try:
            async with connect(sign_in.login) as cluster:
                return await act(cluster, sign_in)
        except WorkloadError as error:
            if error.status not in (401, 403):
                raise
            failure = failure or error
    raise failure or WorkloadError(_NO_LOGIN, 401)


async def locate(connect: Connector, source: AccountSource, account: Account) -> None:
    """Finds out whether the Secret's new address leads to the cluster that has the ServiceAccounts."""
    address = source.address
    made_here = {one.service_account for one in account.tracked if one.address == address}
    for tracked in [one for one in account.tracked if one.address != address and not one.is_left_behind]:

        async def find(cluster: WorkloadCluster, _: SignIn, wanted: Tracked = tracked) -> bool:
            found = await service_accounts.find(cluster, wanted.service_account)
            if not (found and found.is_ours):
                return False
            # Without a UID on record, go by the name, unless we gave that name to an account we made here.
            return found.uid == wanted.uid if wanted.uid else wanted.service_account not in made_here

        is_here = await as_administrator(connect, source.administrators(address, Now.read()), find)
        if address != source.address:
            return
        tracked.address, tracked.is_left_behind = address if is_here else tracked.address, not is_here


async def remove_all(
    connect: Connector,
    source: AccountSource,
    account: Account,
    due: Sequence[Tracked],
    tell: Callable[[ServiceAccount, Outcome], None],
) -> None:
    """Deletes each, and takes it off the record. One that fails does not stop the others, and is raised."""
    failures = []
    for tracked in due:
        try:
            tell(tracked.service_account, await _remove(connect, source, account, tracked))
        except WorkloadError as error:
            failures.append(error)
    if failures:
        raise failures[0]


async def delete(cluster: WorkloadCluster, account: ServiceAccount) -> None:
    """Deletes the rights first, so that what a crash leaves behind is harmless and a survey finds it."""
    try:
        await rights.remove_rights(cluster, account)
    except WorkloadError as error:
        if error.status in refusals.STATUSES:  # a policy that guards a binding must not save the tokens
            with contextlib.suppress(WorkloadError):
                await service_accounts.delete(cluster, account)
        raise
    await service_accounts.delete(cluster, account)


async def delete_as(cluster: WorkloadCluster, sign_in: SignIn, account: ServiceAccount) -> None:
    """Deletes the ServiceAccount and its rights, with a login that may be its own."""
    await (_delete_with_own_token if sign_in.service_account == account else delete)(cluster, account)


async def trim(connect: Connector, source: AccountSource, account: Account, tracked: Tracked) -> None:
    """Takes from a ServiceAccount that is being replaced the rights that the account's claim now lacks."""
    if not (claim := account.claim):
        return

    async def act(cluster: WorkloadCluster, _: SignIn) -> None:
        found = await service_accounts.find(cluster, tracked.service_account)
        if found and not decisions.is_anothers(found, source.holder, cluster.time):
            stored = await rights.stored_objects(cluster, found.service_account)
            await rights.set_rights(cluster, found.service_account, stored, claim.rights, may_give=False)

    await as_administrator(connect, source.administrators(tracked.address, Now.read()), act)
    tracked.trimmed_to = claim.version


async def _remove(connect: Connector, source: AccountSource, account: Account, tracked: Tracked) -> Outcome:
    now = Now.read()
    logins = sorted(
        source.administrators(tracked.address, now),
        key=lambda one: one.service_account == tracked.service_account,
    )
    try:
        outcome = await as_administrator(connect, logins, partial(_remove_from, source, tracked))
    except WorkloadError as error:
        if error.status == 401 and (tracked.is_left_behind or source.unsupported):  # no new token would help
            raise WorkloadError(_LEFT_BEHIND if tracked.is_left_behind else source.unsupported) from None
        raise
    account.tracked = [one for one in account.tracked if one is not tracked]
    source.former_logins = [
        one
        for one in source.former_logins
        if (one.address, one.service_account) != (tracked.address, tracked.service_account)
    ]
    if (
        account.held
        and account.held.token.service_account == tracked.service_account
        and not tracked.is_left_behind
    ):
        account.held = None
    return outcome


async def _remove_from(
    source: AccountSource, tracked: Tracked, cluster: WorkloadCluster, sign_in: SignIn
) -> Outcome:
    account = tracked.service_account
    found = await service_accounts.find(cluster, account)
    if found and tracked.is_left_behind and tracked.uid not in ("", found.uid):
        return Outcome.DELETED  # by somebody else, and the old address leads to its successor
    if found and decisions.is_anothers(found, source.holder, cluster.time):
        return Outcome.HANDED_OVER
    if found and not found.is_ours:
        await rights.remove_rights(cluster, account)
        return Outcome.NOT_OURS
    if sign_in.service_account == account and decisions.must_outlive(account, source, tracked.address):
        raise StillNeeded("Its token is still needed to delete credhealer's other accounts there.")
    await delete_as(cluster, sign_in, account)
    return Outcome.DELETED


async def _delete_with_own_token(cluster: WorkloadCluster, account: ServiceAccount) -> None:
    """Deletes a ServiceAccount with its own token, and then its binding, which both requests need.

    The second request works because the API server caches a valid token for 10 s from its first use. An old
    token could leave that cache between the two, so both use a new one, which is stored nowhere.
    """
    stored = await rights.stored_objects(cluster, account)
    with contextlib.suppress(WorkloadError):  # without a new token, the present one is still worth a try
        last_token = await tokens.request_token(cluster, account, SHORTEST_TOKEN_LIFE)
        cluster = cluster.with_token(last_token.text)
    try:
        await service_accounts.delete(cluster, account)
    finally:
        await rights.remove_rights(cluster, account, stored)
