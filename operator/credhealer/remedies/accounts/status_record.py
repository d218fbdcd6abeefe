"""The record of a source's ServiceAccounts in its status, from which the next leader and a revert start."""

from collections.abc import Sequence

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.models import ReportedAccount, Status
from credhealer.remedies.accounts.source import AccountSource
from credhealer.remedies.accounts.state import ISSUED, Account, Address, Tracked
from credhealer.workload.service_accounts import ServiceAccount

# The `version` of every issued token's claim.
ISSUED_VERSION = "cluster-admin"


def holder_of(lease_uid: str) -> str:
    """Returns what ServiceAccounts call the management cluster in which the leader's Lease has that UID."""
    return names.short_digest(lease_uid)


def has_accounts(status: Status | None) -> bool:
    return bool(status and (status.accounts or status.issued_token or status.grants))


def recalled(
    key: str, install: str, holder: str, status: Status | None, more: Sequence[ReportedAccount] = ()
) -> AccountSource:
    """Returns the source with the accounts that its status records, and `more`. They keep their holder."""
    listed = (status.accounts or _from_older_fields(key, install, holder, status)) if status else []
    known = {(one.name, one.endpoint) for one in listed}
    listed = [*listed, *(one for one in more if (one.name, one.endpoint) not in known)]
    source = AccountSource(key, install, listed[0].holder if listed else holder)
    for one in (one for one in listed if names.OUR_ACCOUNT.fullmatch(one.name)):
        account = source.accounts.setdefault(one.grant or ISSUED, Account(one.grant or ISSUED))
        service_account, address = (
            ServiceAccount(one.namespace, one.name, install),
            Address(one.endpoint, one.server),
        )
        version = one.version or ("" if one.grant else ISSUED_VERSION)
        account.tracked.append(
            Tracked(service_account, address, one.uid or "", one.grant_uid or "", version, is_in_status=True)
        )
    return source


def reported(source: AccountSource) -> list[ReportedAccount]:
    return [
        ReportedAccount(
            namespace=one.service_account.namespace,
            name=one.service_account.name,
            uid=one.uid or None,
            grant=grant or None,
            grant_uid=one.claim_uid or None,
            version=one.trimmed_to if grant and one.trimmed_to else None,
            server=one.address.server,
            endpoint=one.address.digest,
            holder=source.holder,
        )
        for grant, account in sorted(source.accounts.items())
        for one in account.tracked
    ]


def _from_older_fields(key: str, install: str, holder: str, status: Status) -> list[ReportedAccount]:
    """Reads a status that 0.3.0 wrote, or that its CRD has pruned. Neither has `accounts`."""
    place = {
        "namespace": names.ACCOUNT_NAMESPACE,
        "server": status.server or "",
        "endpoint": status.fingerprints.endpoint if status.fingerprints else "",
        "holder": holder,
    }
    issued: list[dict[str, str | None]] = (
        [{"name": status.issued_token.service_account}] if status.issued_token else []
    )
    granted = [
        {
            "name": one.service_account or names.grant_account(install, key, one.name),
            "grant": one.name,
            "grantUid": one.uid,
            "version": one.version,
        }
        for one in status.grants or ()
        if one.service_account
        or one.reason == Reason.ISSUING  # that release recorded a grant's only afterwards
    ]
    return [ReportedAccount.model_validate({**place, **one}) for one in (*issued, *granted)]
