"""What the account controller decides. These functions only read their arguments."""

import math
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from credhealer.core.facts import TokenType
from credhealer.core.models import AccountState
from credhealer.core.revocation import RevokeRequest
from credhealer.remedies.accounts.source import TURNS, AccountSource
from credhealer.remedies.accounts.state import Account, Address, Claim, Now, TokenState, Tracked
from credhealer.workload.rights import ADMINISTRATOR, Rights
from credhealer.workload.service_accounts import Found, Marks, ServiceAccount

# Seconds that a renewal may wait for the provider's token before it counts as failing: one slow resync.
PROVIDERS_PATIENCE = 15 * 60
# Seconds between checks of a token, in a fleet of up to this many clusters.
CHECK_INTERVAL, _SMALL_FLEET = 30.0, 300
_CHECKS_A_SECOND = 10
# In any fleet. That is just under the two minutes in which Cluster API's token must be replaced.
_LONGEST_FOR_ISSUED = 119.0
# Seconds until a second check confirms that a token is dead, and between checks that get no answer.
_TO_CONFIRM, _WHILE_UNKNOWN = 2.0, 10.0
# Seconds for which a ServiceAccount that has had no token yet counts as in use.
_TO_GET_A_TOKEN = 3600
# A token's stated life may differ by this many seconds from the one that was asked for.
_SLACK = 60


class Timing(NamedTuple):
    """Seconds between the routine requests of one account."""

    check: float  # whether its token is accepted
    audit: float  # whether its rights are those of its claim
    audit_after_refusal: float


def timing(is_issued: bool, clusters: int, tokens: int, probe_interval: float) -> Timing:
    check = CHECK_INTERVAL if clusters <= _SMALL_FLEET else max(CHECK_INTERVAL, tokens / _CHECKS_A_SECOND)
    check = min(check, _LONGEST_FOR_ISSUED if is_issued else probe_interval)
    return Timing(check, min(2 * check, probe_interval), probe_interval)


def state_after_check(before: TokenState, works: bool | None) -> TokenState:
    """`works` is None if the check got no answer."""
    if before is TokenState.REVOKED:
        return before
    was_refused = before in (TokenState.REFUSED_ONCE, TokenState.DEAD)
    if works is None:
        return before if was_refused else TokenState.UNKNOWN
    return TokenState.WORKS if works else TokenState.DEAD if was_refused else TokenState.REFUSED_ONCE


def seconds_until_check(state: TokenState, interval: float) -> float:
    sooner = {TokenState.UNKNOWN: _WHILE_UNKNOWN, TokenState.REFUSED_ONCE: _TO_CONFIRM}
    return min(sooner.get(state, interval), interval)


def renewal_time(start: float, life: float, chance: float) -> int:
    """Returns a moment just before half of a token's life. `chance`, from 0 to 1, spreads out a fleet."""
    return int(start + life * (0.48 + 0.02 * chance))


def serving(source: AccountSource, account: Account, namespace: str) -> Tracked | None:
    """Returns the ServiceAccount that serves the account's claim, if there is one."""
    in_use = account.held and account.held.token.service_account
    ranks = {
        one: (not is_to_revoke(source, account, one), name.is_other, one.service_account == in_use, name.turn)
        for one in account.tracked
        if one.service_account.namespace == namespace
        and not (one.is_left_behind or is_stale(one, account))
        and (name := source.name_of(account.grant, one.service_account))
    }
    return max(reversed(ranks), key=ranks.__getitem__, default=None)


def candidates(source: AccountSource, account: Account, namespace: str) -> list[ServiceAccount]:
    """Returns the ServiceAccounts that may serve the account's claim, in the order in which to try them."""
    present, held = serving(source, account, namespace), account.held
    # After a restore, the token in the Secret knows better than the status which turn it is.
    known = [held.token.service_account] if held and not held.is_refused else []
    known += [present.service_account] if present else []
    names = [
        name for one in known if one.namespace == namespace and (name := source.name_of(account.grant, one))
    ]
    return [
        source.service_accounts_for(
            account.grant, namespace, next((one.turn for one in names if one.is_other == is_other), 0)
        )[is_other]
        for is_other in ((True,) if present and names[-1].is_other else (False, True))
    ]


def successor_of(
    source: AccountSource, account: Account, tracked: Tracked, namespace: str
) -> ServiceAccount | None:
    """Returns the ServiceAccount to make in place of a revoked one, unless none is needed or none is free."""
    name, present = (
        source.name_of(account.grant, tracked.service_account),
        serving(source, account, namespace),
    )
    if account.is_on_hold or not (name and account.is_wanted) or is_stale(tracked, account):
        return None
    if present and not is_to_revoke(source, account, present):
        return None
    taken = {one.service_account for one in account.tracked}
    turns = ((name.turn + step) % TURNS for step in range(1, TURNS))
    following = (source.service_accounts_for(account.grant, namespace, turn)[name.is_other] for turn in turns)
    return next((one for one in following if one not in taken), None)


def due_for_revocation(source: AccountSource) -> list[tuple[Account, Tracked]]:
    """Returns the ServiceAccounts to revoke at the Secret's present address.

    One at a former address is left to its account's reconcile, which finds it here or deletes it.
    """
    return [
        (account, tracked)
        for account in source.accounts.values()
        for tracked in account.tracked
        if tracked.address == source.address and is_to_revoke(source, account, tracked)
    ]


def awaits_revocation(source: AccountSource, account: Account, serving: Tracked | None) -> bool:
    """Returns whether a token that is to be revoked could still get at that ServiceAccount.

    It may be of the same name, or another administrator's. One that a policy guards holds up no other.
    """
    if not (serving and source.revocations.requests):
        return False
    return (
        is_to_revoke(source, account, serving)
        or any(one.service_account == serving.service_account for one in source.revocations.deletions)
        or any(not one.is_guarded for _, one in due_for_revocation(source))
    )


def is_stale(tracked: Tracked, account: Account) -> bool:
    """Returns whether it was made for an earlier grant of the same name."""
    return account.claim is not None and tracked.claim_uid not in ("", account.claim.uid)


def is_to_revoke(source: AccountSource, account: Account, tracked: Tracked) -> bool:
    """Returns whether it was made before a request to revoke its tokens."""
    return any(one not in tracked.revocations for one in source.revocations.digests_for(account.grant))


def older_than(source: AccountSource, request: RevokeRequest) -> Iterator[tuple[Account, Tracked]]:
    """Yields the ServiceAccounts that this request has yet to delete."""
    for account in source.accounts.values():
        if request.covers(account.grant):
            yield from ((account, one) for one in account.tracked if request.digest not in one.revocations)


def was_made_before(found: Found, request: RevokeRequest) -> bool:
    """Returns whether the request is for a ServiceAccount like that one, and came after it by its marks."""
    return request.covers(found.marks.grant) and request.digest not in found.marks.revocations


def state_of(account: Account, is_serving: bool, now: Now) -> AccountState:
    """Returns the state of one of the account's ServiceAccounts, unless it is about to be revoked."""
    held = account.held
    if not (is_serving and account.is_wanted):
        return AccountState.NOT_REMOVED if account.removing.error else AccountState.WITHDRAWING
    if held and held.is_usable(now) and (held.delivered_at or held.is_renewal):
        return AccountState.ACTIVE
    if account.waits_since:
        return AccountState.AWAITING_PROVIDER
    has_failed = account.ensuring.error or account.delivering.error
    return AccountState.ISSUE_FAILED if has_failed else AccountState.ISSUING


def removal_delays(
    account: Account, serving: Tracked | None, drain: float, now: Now
) -> list[tuple[Tracked, float]]:
    """Returns each ServiceAccount that has lost its reason, with the seconds until it may be deleted."""
    delays = []
    for tracked in account.tracked:
        if tracked.is_left_behind or is_stale(tracked, account):
            delays.append((tracked, 0.0))
        elif not (account.claim and account.is_wanted):
            delays.append((tracked, max(account.keep_until - now.wall, 0)))
        elif tracked is serving:
            continue
        elif (
            serving
            and (held := account.held)
            and held.token.service_account == serving.service_account
            and held.delivered_at
        ):
            delays.append((tracked, max(held.delivered_at + drain - now.monotonic, 0)))
    return delays


def replaced_and_untrimmed(account: Account, serving: Tracked | None) -> list[Tracked]:
    """Returns the ServiceAccounts that stay until another has taken over, and may have rights of the past."""
    claim = account.claim if account.is_wanted else None
    kept = (
        one for one in account.tracked if not (one is serving or one.is_left_behind or is_stale(one, account))
    )
    return [one for one in kept if claim and one.trimmed_to != claim.version]


def overdue(account: Account, serving: Tracked | None, drain: float, now: Now) -> list[Tracked]:
    """Returns the ServiceAccounts that should have been deleted or trimmed, but for the serving one."""
    due = [tracked for tracked, delay in removal_delays(account, serving, drain, now) if not delay]
    return due + replaced_and_untrimmed(account, serving)


def is_token_due(account: Account, serving: Tracked | None, now: Now) -> bool:
    claim, held = account.claim, account.held
    if not (claim and held and held.is_usable(now)) or account.is_denied or now.wall >= held.renewal_time:
        return True
    if serving and held.token.service_account != serving.service_account:
        return True
    if held.token.token_type is not claim.token_type:
        return True
    return held.token.life > claim.life + _SLACK if held.asked_life is None else held.asked_life != claim.life


class Work(NamedTuple):
    """What to do in the workload cluster for an account that is wanted."""

    give: bool  # a token must be issued or a right added, which takes the provider's login
    trim: bool  # surplus rights must be removed, which any administrator's login may do
    audit: bool  # look, though nothing is known to be wrong

    @property
    def is_pending(self) -> bool:
        return self.give or self.trim


def work_for(claim: Claim, account: Account, serving: Tracked | None, now: Now) -> Work:
    is_due = now.monotonic >= account.audit_at
    # A token with no ServiceAccount on record was delivered by an earlier leader, or is about to be moved.
    is_unexplained = serving is None and account.held is not None
    may_exist = serving and (serving.uid or serving.trimmed_to or account.held)
    may_have_more = bool(serving and may_exist and serving.trimmed_to != claim.version)
    return Work(
        give=is_token_due(account, serving, now) or account.shortfall.has_rights_to_add,
        trim=may_have_more and not account.is_denied,
        audit=is_due and (serving is not None or is_unexplained) and not account.is_denied,
    )


def in_use_until(found: Found) -> float:
    """Returns when the last token ends that any management cluster got for that ServiceAccount."""
    if found.marks.has_token_secrets:  # such a token is meant to outlast any outage of its operator
        return math.inf
    return found.marks.token_end or found.created + _TO_GET_A_TOKEN


def is_anothers(found: Found, holder: str, server_time: float) -> bool:
    """Returns whether another management cluster may be using that ServiceAccount."""
    return found.marks.holder not in ("", holder) and server_time < in_use_until(found)


def may_use(found: Found, holder: str, account: Account, server_time: float) -> bool:
    """Returns whether the ServiceAccount is ours to use.

    Having its token in our Secret hands it over, as after `clusterctl move`. But one that was taken from us
    while we used it is not taken back, or two management clusters with copies of one Secret would take it
    from each other forever. A Cluster that is moved back arrives with no such record.
    """
    held = account.held
    is_handed_over = held is not None and held.token.service_account == found.service_account
    was_taken_from_us = found.marks.former_holder == holder and any(
        one.service_account == found.service_account and one.trimmed_to for one in account.tracked
    )
    return not is_anothers(found, holder, server_time) or (is_handed_over and not was_taken_from_us)


def has_been_taken_over(source: AccountSource, holder: str) -> bool:
    """Returns whether we need another ServiceAccount in place of one that names this holder.

    A paused Cluster needs none: `clusterctl move` is about to delete it, and would leave the new one behind.
    """
    return holder not in ("", source.holder) and not (source.subject and source.subject.is_paused)


def is_revoked(found: Found, present: Rights, claim: Claim, tracked: Tracked) -> bool:
    """Returns whether someone has revoked an administrator's tokens by deleting its binding.

    Binding the same ServiceAccount again would revive them.
    """
    has_had_token = found.marks.token_end is not None or not found.marks.holder
    is_unchanged = claim.rights == ADMINISTRATOR and tracked.trimmed_to in ("", claim.version)
    return has_had_token and is_unchanged and present == Rights()


def marks_for(source: AccountSource, account: Account, found: Found | None, token_end: float | None) -> Marks:
    """Returns the marks of a ServiceAccount that we use, and of which we hold a token with that end."""
    before = found.marks if found else Marks()
    former = before.holder if before.holder not in ("", source.holder) else before.former_holder
    end = max(filter(None, (before.token_end, token_end)), default=None)
    # Marked before the first such token is made, so that no crash leaves one that nobody looks for.
    is_secret_based = account.claim is not None and account.claim.token_type is TokenType.SECRET_BASED
    has_token_secrets = before.has_token_secrets or is_secret_based
    return Marks(source.key, account.grant, source.holder, former, end, before.revocations, has_token_secrets)


class Stray(Enum):
    """What to do about a ServiceAccount that a survey has found."""

    TRACK = auto()  # it is this source's, so its account's reconcile decides
    DELETE = auto()  # every token of it has ended, and nothing here looks after it
    WAIT = auto()  # another management cluster may be using it
    LEAVE = auto()  # another source here looks after it
    REPORT = auto()  # it has no marks, so nobody can tell who uses it


def judge_stray(found: Found, source: AccountSource, has_other_source: bool, server_time: float) -> Stray:
    """`has_other_source` says whether the Cluster that its marks name is in this management cluster."""
    marks = found.marks
    if not marks.holder:
        return Stray.REPORT
    if marks.source == source.key and marks.holder == source.holder:
        return Stray.TRACK
    if marks.source != source.key and has_other_source:
        return Stray.LEAVE
    return Stray.WAIT if server_time < in_use_until(found) else Stray.DELETE


def must_outlive(account: ServiceAccount, source: AccountSource, address: Address) -> bool:
    """Returns whether other accounts still need this one's token, which is the last login that works."""
    return any(
        one.address == address and one.service_account != account and not other.removing.failures
        for other in source.accounts.values()
        for one in other.tracked
        if one.address != source.address or not (other.is_wanted or other.is_on_hold)
    )
