"""Looks in a workload cluster for accounts of ours that the management cluster has no record of."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from credhealer.remedies.accounts import decisions, removal
from credhealer.remedies.accounts.decisions import Stray
from credhealer.remedies.accounts.source import AccountSource, SignIn
from credhealer.remedies.accounts.state import Account, Now
from credhealer.workload import refusals, service_accounts
from credhealer.workload.client import Connector, WorkloadCluster, WorkloadError
from credhealer.workload.service_accounts import Found

log = logging.getLogger(__name__)


class Survey(NamedTuple):
    in_use: list[tuple[Found, float]]  # perhaps, by another management cluster, and for how many more seconds
    unmarked: list[str]  # the names of those that 0.3.0 made, and that nothing here records


class NotDeleted(WorkloadError):
    """A survey has found ServiceAccounts that nobody can be using, and has failed to delete them."""

    def __init__(self, found: list[Found], cause: WorkloadError) -> None:
        super().__init__(str(cause), cause.status, cause.retry_after)
        self.found = found


async def survey(
    connect: Connector,
    source: AccountSource,
    has_source: Callable[[str], bool],
    is_recorded: Callable[[str], bool],
) -> Survey:
    """Puts this source's ServiceAccounts on record, and deletes those that nobody can be using.

    `has_source` says whether a Cluster here has the Secret with that key. `is_recorded` says whether any
    source has a ServiceAccount of that name on record. Raises WorkloadError.
    """

    async def look(cluster: WorkloadCluster, sign_in: SignIn) -> Survey:
        result, unused = Survey([], []), []
        for found in await service_accounts.find_all(cluster, source.install, source.key):
            name = found.service_account.name
            match decisions.judge_stray(found, source, has_source(found.marks.source), cluster.time):
                case Stray.TRACK:
                    put_on_record(source, found, sign_in)
                case Stray.DELETE if not is_recorded(name):
                    unused.append(found)
                case Stray.WAIT:
                    result.in_use.append((found, decisions.in_use_until(found) - cluster.time))
                case Stray.REPORT if not is_recorded(name):
                    result.unmarked.append(name)
        await _delete_all(cluster, source, unused)
        return result

    return await removal.as_administrator(connect, source.administrators(source.address, Now.read()), look)


async def _delete_all(cluster: WorkloadCluster, source: AccountSource, unused: list[Found]) -> None:
    """Raises NotDeleted. One ServiceAccount that a policy guards does not save the others."""
    remaining, failure = list(unused), None
    for found in unused:
        try:
            await removal.delete(cluster, found.service_account)
        except WorkloadError as error:
            failure = failure or error
            if error.status not in refusals.STATUSES:
                break
        else:
            remaining.remove(found)
            name = found.service_account.name
            log.info("deleted %s in the cluster of %s: all its tokens have ended", name, source.key)
    if failure:
        raise NotDeleted(remaining, failure)


def put_on_record(source: AccountSource, found: Found, sign_in: SignIn) -> None:
    account = source.accounts.setdefault(found.marks.grant, Account(found.marks.grant))
    if not any(one.uid == found.uid for one in account.tracked):  # it may be on record at a former address
        tracked = account.track(found.service_account, sign_in.address)
        if not tracked.uid:
            tracked.identify(found)
