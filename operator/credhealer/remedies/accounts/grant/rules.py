"""Judges how one grant stands in one Cluster. Ready means that the grant's tool can do its work."""

from collections.abc import Sequence
from ipaddress import IPv4Address

from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Subject
from credhealer.core.kubeconfig.address import is_loopback_host, parse_address
from credhealer.core.models import Verdict
from credhealer.probe.guard import Network, evident_address, permitted
from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.grant import messages
from credhealer.remedies.accounts.grant.registrations import Clash
from credhealer.remedies.accounts.messages import not_removed
from credhealer.remedies.accounts.source import AccountSource
from credhealer.remedies.accounts.state import Account, Attempts, Claim, Now, TokenState, Tracked
from credhealer.workload.service_accounts import NameTaken

# Seconds for which rights may wait for the provider's token, which a renewal request brings within a few.
RIGHTS_PATIENCE = 30
_LOCALHOST = IPv4Address("127.0.0.1")


def verdict(
    source: AccountSource, account: Account, serving: Tracked | None, due: list[Tracked], now: Now
) -> Verdict:
    """Returns the verdict on one account. `due` has its ServiceAccounts that should be gone by now."""
    claim, unremoved = account.claim, not_removed(account, due)
    if not claim or any(decisions.is_stale(one, account) for one in due if not one.is_left_behind):
        return unremoved or _failure(account.delivering, Reason.REVOKE_FAILED) or messages.REVOKING
    found = (
        _on_narrowing(source, account, claim, serving, now)
        or _on_token(source, account, serving, now)
        or _failure(account.delivering, Reason.ISSUE_FAILED)
        or _on_rights(source, account, now)
    )
    return found or unremoved or messages.GRANTED


def objection_to(subject: Subject, allowed: Sequence[Network]) -> Verdict | None:
    """Returns why a Secret that is not a Cluster's cannot be a source. Pass its `main_part`."""
    if subject.inspection and subject.inspection.parts:
        return messages.SEVERAL_CREDENTIALS
    if not (credential := subject.credential):
        return None
    has_anothers_link = credential.has_link and not (credential.token_file or "").endswith(
        f"/{credential.token_file_name}"
    )
    if credential.issued_to or has_anothers_link:
        return messages.IS_A_COPY
    address = parse_address(credential.server)
    ip = address and is_loopback_host(address.host) and (evident_address(address.host) or _LOCALHOST)
    return messages.ON_LOOPBACK if ip and not permitted(ip, allowed) else None


def deadlines(account: Account) -> list[float]:
    """Returns the moments at which the verdict may change only because time has passed."""
    held, since = account.held, account.waits_since
    waits = [since + RIGHTS_PATIENCE, since + decisions.PROVIDERS_PATIENCE] if since else []
    return waits + ([held.renewal_time + decisions.PROVIDERS_PATIENCE, held.token.end] if held else [])


def _on_narrowing(
    source: AccountSource, account: Account, claim: Claim, serving: Tracked | None, now: Now
) -> Verdict | None:
    if not (serving and serving.trimmed_to != claim.version and (serving.trimmed_to or account.held)):
        return None
    cause = _failure(account.ensuring, Reason.REVOKE_FAILED) or _obstacle(
        source, account, RIGHTS_PATIENCE, now
    )
    return messages.rights_are_outdated(cause.message) if cause else messages.CHANGING_RIGHTS


def _on_token(source: AccountSource, account: Account, serving: Tracked | None, now: Now) -> Verdict | None:
    held = account.held
    if not (held and (held.delivered_at or held.is_renewal)):
        failure = _failure(account.ensuring, Reason.ISSUE_FAILED) or _failure(
            account.delivering, Reason.ISSUE_FAILED
        )
        return failure or _obstacle(source, account, decisions.PROVIDERS_PATIENCE, now) or messages.ISSUING
    if not decisions.is_token_due(account, serving, now):
        return None
    cause = _failure(account.ensuring, Reason.RENEWAL_FAILING)
    if not held.is_usable(now):
        cause = cause or _obstacle(source, account, 0, now)
        if held.state is TokenState.REVOKED and not cause:
            return messages.ISSUING
        return messages.token_is_dead(cause, now.wall >= held.token.expiry)
    is_late = account.waits_since and now.wall > held.renewal_time + decisions.PROVIDERS_PATIENCE
    return cause or _obstacle(source, account, 0 if is_late else decisions.PROVIDERS_PATIENCE, now)


def _on_rights(source: AccountSource, account: Account, now: Now) -> Verdict | None:
    shortfall = account.shortfall
    if shortfall.has_rights_to_add and not shortfall.refusal:
        cause = _failure(account.ensuring, Reason.ISSUE_FAILED) or _obstacle(
            source, account, RIGHTS_PATIENCE, now
        )
        return messages.lacks_rights(cause) if cause else messages.CHANGING_RIGHTS
    return messages.falls_short(shortfall)


def _obstacle(source: AccountSource, account: Account, patience: float, now: Now) -> Verdict | None:
    """Returns why the account has no login of the provider's, once it has waited that long for one."""
    subject = source.subject
    if not account.waits_since:
        return None
    if subject and subject.cluster and not (subject.inspection or subject.cluster.provisioned):
        return messages.PROVISIONING
    if source.objection:
        return source.objection
    if not source.is_ready:
        return messages.SOURCE_NOT_READY
    if source.unsupported:
        return Verdict(False, Reason.CANNOT_ISSUE, source.unsupported)
    return messages.NO_PROVIDER if now.wall >= account.waits_since + patience else None


def _failure(attempts: Attempts, usual: Reason) -> Verdict | None:
    error = attempts.error
    if isinstance(error, Clash):
        return Verdict(False, error.reason, str(error))
    if error is None:
        return None
    return Verdict(False, Reason.NAME_TAKEN if isinstance(error, NameTaken) else usual, str(error))
