"""What the leader knows of one account: what is asked for, what exists, and its token.

An account is one purpose in one workload cluster: the issued token, or one grant. It has one ServiceAccount,
and more only until those that it has left behind are deleted.

A time whose name ends in `_at` is on the monotonic clock. Any other is on the wall clock.
"""

import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, Self

from credhealer.core.facts import TokenType
from credhealer.core.models import Verdict
from credhealer.core.revocation import RevokeRequest
from credhealer.workload.client import WorkloadError
from credhealer.workload.login import Login
from credhealer.workload.rights import Rights, Shortfall
from credhealer.workload.service_accounts import Found, ServiceAccount
from credhealer.workload.token_secrets import Retirement
from credhealer.workload.tokens import AccountToken

# The key of the issued token's account, among those that have the names of grants.
ISSUED = ""
# Seconds before each further try. The last repeats.
_BACK_OFF = (5, 10, 20, 40, 80, 120)
# Of the requests to revoke that a ServiceAccount inherits from those that it replaces.
_MOST_INHERITED = 16


class Now(NamedTuple):
    wall: float
    monotonic: float

    @classmethod
    def read(cls) -> Self:
        return cls(time.time(), time.monotonic())


class Claim(NamedTuple):
    """What to ask the workload cluster for."""

    rights: Rights
    life: float
    version: str  # changes whenever the rights may have
    uid: str = ""  # of its grant. One that is made again must not inherit the tokens of the first
    shortest_life: float = 0  # that is of any use, if the server grants less than was asked
    replaces_provider: bool = False  # the token goes to the provider's readers, who must gain no right by it
    token_type: TokenType = TokenType.TIME_BOUND


class Address(NamedTuple):
    """Where a workload cluster is reached."""

    digest: str = ""  # of its URL, proxy and TLS name
    server: str = ""  # to show to people


@dataclass(slots=True, eq=False)
class Tracked:
    """A ServiceAccount of ours that may exist. The status lists it before it is made, until it is gone."""

    service_account: ServiceAccount
    address: Address
    uid: str = ""  # the ServiceAccount's, by which we know its cluster at a new address
    claim_uid: str = ""
    trimmed_to: str = ""  # the last version of the claim for which all surplus rights were removed
    is_in_status: bool = False
    is_left_behind: bool = False  # the source has been pointed at another cluster
    revocations: tuple[str, ...] = ()  # as in its marks
    is_guarded: bool = False  # the workload cluster has refused a deletion on request
    revoked_token: AccountToken | None = None  # to see refused, once it is deleted on request
    has_token_secrets: bool = False  # as in its marks

    # What `credhealer access` shows.
    role: str = ""
    role_namespaces: tuple[str, ...] = ()
    token_end: float | None = None
    state: str | None = None  # an AccountState

    def identify(self, found: Found) -> None:
        """Takes in the stored ServiceAccount. A thief may edit its marks, so only the first look counts."""
        if found.uid != self.uid:
            self.uid, self.revocations = found.uid, found.marks.revocations
            self.token_end = found.marks.token_end

    def await_successor(self, revocations: tuple[str, ...]) -> None:
        """Notes that the ServiceAccount does not exist, so the next will be made after those requests."""
        inherited = [one for one in self.revocations if one not in revocations][-_MOST_INHERITED:]
        self.uid, self.token_end, self.revocations = "", None, (*inherited, *revocations)
        self.has_token_secrets = False

    def note_rights(self, rights: Rights) -> None:
        self.role = rights.cluster_role or self.service_account.name
        self.role_namespaces = tuple(rights.namespaces)


class TokenState(Enum):
    UNKNOWN = auto()  # the workload cluster has not said, or does not answer
    WORKS = auto()
    REFUSED_ONCE = auto()  # enough to get a new token, but not to take this one out of a Secret
    DEAD = auto()
    REVOKED = auto()  # by us, so no check may revive it, though the server accepts it for some seconds more


@dataclass(slots=True, eq=False)
class HeldToken:
    token: AccountToken
    renewal_time: float
    asked_life: float | None = None  # unknown for a token that an earlier leader got
    is_administrator: bool | None = None
    state: TokenState = TokenState.UNKNOWN
    failure: str = ""  # why the last check had no result
    checked_at: float = -math.inf  # when the last check began
    check_at: float = 0
    delivered_at: float | None = None
    is_renewal: bool = False  # until it is delivered, readers have an earlier token that works
    retirement: Retirement | None = None  # of the Secret-based tokens before it. None until we have looked

    @property
    def works(self) -> bool:
        return self.state is TokenState.WORKS

    @property
    def is_refused(self) -> bool:
        return self.is_dead or self.state is TokenState.REFUSED_ONCE

    @property
    def is_dead(self) -> bool:
        return self.state in (TokenState.DEAD, TokenState.REVOKED)

    def is_usable(self, now: Now) -> bool:
        return not self.is_refused and now.wall < self.token.expiry


@dataclass(slots=True)
class Attempts:
    """How the last tries of one step went. The error stands until a try succeeds, so a status holds still."""

    error: WorkloadError | None = None
    failures: int = 0
    retry_at: float = 0

    @property
    def failure(self) -> str:
        return str(self.error or "")

    @property
    def needs_new_login(self) -> bool:
        return self.error is not None and self.error.status == 401

    def fail(self, error: WorkloadError, now: Now, longest: float = math.inf) -> None:
        delay = min(_BACK_OFF[min(self.failures, len(_BACK_OFF) - 1)], longest) * random.uniform(0.8, 1)
        # Without its traceback and context, which would keep a connection's buffers alive.
        error.__context__ = None
        self.error, self.failures = error.with_traceback(None), self.failures + 1
        self.retry_at = now.monotonic + max(delay, error.retry_after)

    def succeed(self) -> None:
        self.error, self.failures, self.retry_at = None, 0, 0

    def hurry(self) -> None:
        """Ends the back-off, because something has changed that may let the next try succeed."""
        self.failures, self.retry_at = 0, 0


class Deletion(NamedTuple):
    """A ServiceAccount that was deleted on request, and whose tokens may still be accepted."""

    grant: str | None  # as in its Account. None if it may have been any of the source's
    at: float
    service_account: ServiceAccount | None = None  # None if an earlier leader has deleted it
    token: AccountToken | None = None  # the last that we held of it
    login: Login | None = None  # that token's server


@dataclass(slots=True, eq=False)
class Revocations:
    """One source's requests to revoke."""

    requests: dict[RevokeRequest, float | None] = field(
        default_factory=dict
    )  # each with the time it was done
    malformed: list[RevokeRequest] = field(default_factory=list)
    deletions: list[Deletion] = field(default_factory=list)
    is_search_due: bool = False  # for ServiceAccounts that were made for this source, and are not on record
    searched_at: float = 0
    strays: list[Found] = field(default_factory=list)  # of those, the ones that another install holds
    deleting: Attempts = field(default_factory=Attempts)
    confirming: Attempts = field(default_factory=Attempts)
    # The requests that self-renewal has yet to carry out, each with why it has failed, if it has.
    of_self_renewal: Callable[[RevokeRequest], str | None] = lambda _: None

    @property
    def are_pending(self) -> bool:
        return None in self.requests.values()

    def digests_for(self, grant: str) -> tuple[str, ...]:
        return tuple(one.digest for one in self.requests if one.covers(grant))


class Delivery:
    """Where an account's token goes. Each method raises WorkloadError.

    This base class does nothing, which is right for an issued token: the pass over its Secret writes that.
    """

    async def load(self) -> None:
        """Gives the account the token that an earlier leader has delivered."""

    async def prepare(self) -> None:
        """Raises if no token could be delivered, so that no ServiceAccount is made in vain."""

    async def deliver(self) -> None:
        """Brings the token's place up to date. It makes no request if nothing has changed."""


@dataclass(slots=True, eq=False)
class Account:
    grant: str  # its name, or ISSUED
    delivery: Delivery = field(default_factory=Delivery)

    # What the pass over the source's Secret asks for.
    claim: Claim | None = None
    is_on_hold: bool = True  # it is not known what is wanted, so nothing is done
    secret: str = ""  # "namespace/name" of the Secret that its token goes to
    keep_until: float = 0  # once it is no longer wanted, for its readers to pick up another token
    is_awaited: bool = False  # the pass waits for the next check of its token

    # What the reconcile has found.
    tracked: list[Tracked] = field(default_factory=list)
    held: HeldToken | None = None
    shortfall: Shortfall = field(default_factory=Shortfall)
    shortfall_version: str = ""  # of the claim that the shortfall is about
    is_denied: bool = False  # its token would have more rights than the provider's
    has_loaded_token: bool = False
    audit_at: float = 0  # when its rights are next compared with the claim
    waits_since: float = 0  # for the provider's token; 0 if it does not wait
    ensuring: Attempts = field(default_factory=Attempts)
    delivering: Attempts = field(default_factory=Attempts)
    removing: Attempts = field(default_factory=Attempts)
    retiring: Attempts = field(default_factory=Attempts)

    # What the pass last reported.
    verdict: Verdict | None = None
    verdict_version: str = ""

    @property
    def is_wanted(self) -> bool:
        return self.claim is not None and not self.is_denied

    @property
    def attempts(self) -> tuple[Attempts, ...]:
        return self.ensuring, self.delivering, self.removing, self.retiring

    @property
    def needs_provider_token(self) -> bool:
        """Whether it waits for the provider to write a token."""
        is_refused = any(one.needs_new_login for one in (self.ensuring, self.removing, self.retiring))
        return not self.is_on_hold and bool(self.waits_since or is_refused)

    async def load_token(self) -> None:
        """Picks up, once, the token that the last leader delivered. Raises WorkloadError."""
        if not (self.has_loaded_token or self.is_on_hold):
            await self.delivery.load()
            self.has_loaded_token = True

    def track(self, service_account: ServiceAccount, address: Address) -> Tracked:
        """Returns the record of that ServiceAccount, which is added if there is none."""
        for tracked in self.tracked:
            if (tracked.service_account.name, tracked.address) == (service_account.name, address):
                tracked.service_account = service_account  # an older CRD has no field for its namespace
                return tracked
        self.tracked.append(Tracked(service_account, address))
        return self.tracked[-1]

    def ask_for(self, claim: Claim | None) -> bool:
        """Takes in what is wanted now, and returns whether that is news."""
        was, self.claim, was_on_hold, self.is_on_hold = self.claim, claim, self.is_on_hold, False
        if (was and was.version) != (claim and claim.version):  # taking rights away must not wait
            for attempts in self.attempts:
                attempts.hurry()
            return True
        return was_on_hold

    def visible_state(self) -> object:
        """Returns a value that changes whenever the status or the source's Secret may have to."""
        held = self.held
        return (
            [
                (one.service_account, one.address, one.uid, one.trimmed_to, one.is_left_behind, one.token_end)
                for one in self.tracked
            ],
            held and (held.token.end, held.state, held.failure, held.delivered_at),
            held and held.retirement and held.retirement.in_use,
            [attempts.failure for attempts in self.attempts],
            (self.shortfall, self.shortfall_version, self.is_denied, self.has_loaded_token, self.waits_since),
        )
