"""What the leader knows of a self-renewed Secret, and how that is kept in its status."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339, seconds
from credhealer.core.facts import TokenType
from credhealer.core.health.renewals import objects_of
from credhealer.core.models import Overwrites, ReportedRenewal, Status, Verdict, WorkloadObject
from credhealer.remedies.accounts.state import Address, Attempts
from credhealer.workload.login import Login

# Of the credentials that a restore or Git may bring back, and that we then recognise.
_MOST_PREDECESSORS = 16


def placed(namespace: str, name: str, address: Address) -> WorkloadObject:
    return WorkloadObject(namespace=namespace, name=name, server=address.server, endpoint=address.digest)


def _with(listed: list[WorkloadObject], new: WorkloadObject) -> list[WorkloadObject]:
    return sorted([*(one for one in listed if one.name != new.name), new], key=lambda one: one.name)


class Successor(NamedTuple):
    login: Login
    renewal_time: float
    revocations: tuple[str, ...]  # digests of the requests to revoke that came before it was made


class Revoking(NamedTuple):
    """The deletions for some requests are done, and the old token has yet to be seen refused."""

    requests: tuple[str, ...]
    deleted_at: float


@dataclass(slots=True, eq=False)
class Part:
    """One of the Secret's credentials. `reported` is all that the next leader starts from."""

    reported: ReportedRenewal
    verdict: Verdict | None = None  # None until this leader has looked
    waiting: Verdict | None = None  # why its renewal is put off until `renewal_time`
    attempts: Attempts = field(default_factory=Attempts)
    next_time: float = 0  # of its next reconcile, on the wall clock

    digest: str | None = None  # of the credential that the Secret held at the last look
    is_ours: bool = False
    changed_time: float = 0  # since when it has held that credential, as far as this leader knows
    latest: Successor | None = None  # the last that we made, whether or not it is in the Secret
    predecessors: deque[str] = field(default_factory=lambda: deque(maxlen=_MOST_PREDECESSORS))

    unrecorded: set[str] = field(default_factory=set)  # the accounts that the stored status does not list yet
    tokens_in_use: tuple[str, ...] | None = None
    clean_up_failure: str = ""

    revoked: set[str] = field(default_factory=set)  # digests of the requests that are done
    revoked_login: Login | None = None
    revoking: Revoking | None = None

    @property
    def accounts(self) -> list[WorkloadObject]:
        return self.reported.accounts or []

    @property
    def replaced_tokens(self) -> list[WorkloadObject]:
        return self.reported.replaced_tokens or []

    @property
    def renewal_time(self) -> float:
        return seconds(self.reported.renewal_time) or 0

    @renewal_time.setter
    def renewal_time(self, moment: float) -> None:
        self.reported.renewal_time = rfc3339(moment) if moment else None

    @property
    def has_leftovers(self) -> bool:
        """Whether the Secret or the workload cluster has anything that we made."""
        return bool(self.reported.fingerprint or objects_of(self.reported))

    @property
    def may_have_revocable(self) -> bool:
        """Whether a request to revoke has work to do here, or may have once we have looked."""
        is_renewing = self.verdict is None or self.verdict.status is None
        has_token_secret = self.reported.token_type is TokenType.SECRET_BASED  # the original counts too
        return has_token_secret or bool(objects_of(self.reported)) or (is_renewing and self.digest != "")

    def record_account(self, account: WorkloadObject) -> None:
        self.reported.accounts = _with(self.accounts, account)

    def record_token(self, secret: WorkloadObject) -> None:
        self.reported.replaced_tokens = _with(self.replaced_tokens, secret)

    def forget_token(self, name: str) -> None:
        self.reported.replaced_tokens = [one for one in self.replaced_tokens if one.name != name] or None

    def remember(self, successor: Successor, predecessor: str) -> None:
        """Called before the successor is checked and written, so that a retry of either makes no other."""
        self.latest = successor
        if predecessor not in self.predecessors:
            self.predecessors.append(predecessor)

    def note_departure(self) -> None:
        """Notes that the Secret no longer holds the credential that is reported."""
        one, self.waiting = self.reported, None
        if one.token_secret:
            self.record_token(one.token_secret)
        one.fingerprint = one.token_secret = one.renewal_time = one.expiration_time = None
        one.service_account = one.token_type = None


@dataclass(slots=True, eq=False)
class Renewal:
    parts: dict[str, Part] = field(default_factory=dict)  # by the key that holds each
    overwrites: Overwrites | None = None
    is_on: bool = False
    is_being_reconciled: bool = False
    requests: set[str] = field(default_factory=set)  # digests of the pending requests to revoke
    inputs: object = None  # of the Secret, at the last reconcile. None before the first
    enqueued_inputs: object = None  # for which a reconcile was last asked. One that fails retries by itself
    verdict: Verdict | None = None  # on the Secret as a whole, if that stands in the way
    unlabelled_uid: str | None = None  # of the Secret, while the watch on the label does not show it

    def resume(self) -> None:
        """Forgets that we have stopped. A user asks for that by removing the label and setting it again."""
        self.overwrites = self.unlabelled_uid = None
        for part in self.parts.values():
            part.next_time = 0

    @classmethod
    def recalled(cls, status: Status | None) -> Self:
        parts = {one.key: Part(one.model_copy(deep=True)) for one in (status and status.renewals) or ()}
        for part in parts.values():
            if part.reported.reason == Reason.LIFE_TOO_SHORT:  # the server may grant more by now
                part.renewal_time = 0
        return cls(parts, status.overwrites if status else None)
