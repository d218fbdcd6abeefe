"""The record of a source's ServiceAccounts in its status, from which the next leader and a revert start."""

from collections.abc import Sequence

from credhealer.core import names
from credhealer.core.api.times import rfc3339, seconds
from credhealer.core.facts import TokenType
from credhealer.core.health.accounts import listed_accounts
from credhealer.core.models import AccountState, ReportedAccount, Status
from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.source import AccountSource
from credhealer.remedies.accounts.state import ISSUED, Account, Address, Now, Tracked
from credhealer.workload.service_accounts import Found, ServiceAccount

# The `version` of every issued token's claim.
ISSUED_VERSION = "cluster-admin"


def holder_of(lease_uid: str) -> str:
    """Returns what ServiceAccounts call the management cluster in which the leader's Lease has that UID."""
    return names.short_digest(lease_uid)


def has_accounts(status: Status | None) -> bool:
    return bool(status and (status.accounts or status.issued_token or status.grants or status.revocations))


def recalled(
    key: str, install: str, holder: str, status: Status | None, more: Sequence[ReportedAccount] = ()
) -> AccountSource:
    """Returns the source with the accounts that its status records, and `more`. They keep their holder."""
    listed = listed_accounts(key, install, holder, status) if status else []
    held_elsewhere = [one for one in listed if one.state == AccountState.HELD_ELSEWHERE]
    listed = [one for one in listed if one.state != AccountState.HELD_ELSEWHERE]
    known = {(one.name, one.endpoint) for one in listed}
    listed = [*listed, *(one for one in more if (one.name, one.endpoint) not in known)]
    source = AccountSource(key, install, listed[0].holder if listed else holder)
    source.held_elsewhere = held_elsewhere
    source.cluster_name = next((one.cluster_name for one in listed if one.cluster_name), "")
    for one in (one for one in listed if names.OUR_ACCOUNT.fullmatch(one.name)):
        account = source.accounts.setdefault(one.grant or ISSUED, Account(one.grant or ISSUED))
        account.secret = one.secret or ""
        account.tracked.append(
            Tracked(
                ServiceAccount(one.namespace, one.name, install),
                Address(one.endpoint, one.server),
                one.uid or "",
                one.grant_uid or "",
                one.version or ("" if one.grant else ISSUED_VERSION),
                is_in_status=True,
                revocations=tuple(one.revocations or ()),
                role=one.role or "",
                role_namespaces=tuple(one.role_namespaces or ()),
                token_end=seconds(one.expiration_time),
                state=None if one.state == AccountState.REVOKING else one.state,
                has_token_secrets=one.token_type is TokenType.SECRET_BASED,
            )
        )
    return source


def note_states(source: AccountSource, namespace: str, now: Now) -> None:
    """Judges each ServiceAccount anew. One about which we know nothing yet keeps its last state."""
    source.held_elsewhere = [one for one in source.held_elsewhere if not source.knows(one.uid)]
    for account in source.accounts.values():
        if account.has_loaded_token and not account.is_on_hold:
            serving = decisions.serving(source, account, namespace)
            for tracked in account.tracked:
                tracked.state = decisions.state_of(account, tracked is serving, now)


def as_held_elsewhere(source: AccountSource, found: Found) -> ReportedAccount:
    marks = found.marks
    return ReportedAccount(
        namespace=found.service_account.namespace,
        name=found.service_account.name,
        uid=found.uid,
        grant=marks.grant or None,
        server=source.address.server,
        endpoint=source.address.digest,
        holder=marks.holder,
        expiration_time=rfc3339(marks.token_end) if marks.token_end else None,
        state=AccountState.HELD_ELSEWHERE,
        token_type=TokenType.SECRET_BASED if marks.has_token_secrets else None,
        cluster_name=source.cluster_name or None,
    )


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
            role=one.role or None,
            role_namespaces=list(one.role_namespaces) or None,
            secret=account.secret or None,
            expiration_time=rfc3339(one.token_end) if one.token_end else None,
            state=AccountState.REVOKING if decisions.is_to_revoke(source, account, one) else one.state,
            revocations=list(one.revocations) or None,
            token_type=TokenType.SECRET_BASED if one.has_token_secrets else None,
            cluster_name=source.cluster_name or None,
        )
        for grant, account in sorted(source.accounts.items())
        for one in account.tracked
    ]
