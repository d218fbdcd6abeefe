"""Everything that the operator keeps in memory about one credential."""

import json
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from credhealer.core import names
from credhealer.core.facts import ChangeType, Subject
from credhealer.core.health.history import History, advance
from credhealer.core.models import Status
from credhealer.core.producers import is_for_people
from credhealer.core.writes.loops import LoopGuard
from credhealer.core.writes.rate_limit import RateLimit
from credhealer.core.writes.webhook import WebhookState
from credhealer.kube.resources import Manifest
from credhealer.kube.watch import Watch

Extra = TypeVar("Extra")


class Extras(dict[type, Any]):
    """Holds one object of each class, so that a remedy can keep its own state on a record."""

    __slots__ = ()

    def of(self, kind: type[Extra]) -> Extra | None:
        return self.get(kind)

    def ensure(self, kind: type[Extra]) -> Extra:
        found: Extra = self[kind] if kind in self else self.setdefault(kind, kind())
        return found


def pack(status: Manifest | None) -> str:
    """Returns a status as compact JSON, which compares exactly and takes a fraction of the memory."""
    return json.dumps(status or {}, sort_keys=True, separators=(",", ":"))


def unpack(packed: str) -> Status | None:
    try:
        return None if packed == "{}" else Status.model_validate_json(packed)
    except ValidationError:
        return None


class StoredReport(NamedTuple):
    """The credential's CredentialHealth object, as it is stored."""

    uid: str
    resource_version: str
    secret_name: str | None
    cluster_name: str | None
    install: str | None  # the install that writes it
    mode: str | None
    status: str  # packed
    swapped: str | None = None  # the annotation that a standby's webhook sets

    @property
    def spec_and_owner(self) -> tuple[str | None, ...]:
        """The Secret and Cluster in its spec, and the install and mode in its annotations."""
        return self.secret_name, self.cluster_name, self.install, self.mode


@dataclass(slots=True)
class LeaderState:
    """What this replica has worked out while leading. The next leader starts again from the stored status."""

    term: int
    history: History | None = None
    last_written_status: str | None = None  # trusted over the stored one, which someone may have edited
    last_sent_status: str | None = None  # set before the write, so that we recognise its watch event
    status_bucket_full_at: float = 0  # of the rate limit on status writes
    failures: int = 0  # passes in a row that ended in an error
    polls: int = 0  # reads in a row of a Secret that no watch shows
    changes: Counter[ChangeType] | None = None  # for the metric
    extras: Extras = field(default_factory=Extras)


@dataclass(slots=True)
class Record:
    key: str  # "namespace/name" of the Secret
    subject: Subject  # facts about the Secret, its Cluster and its readers, without the credential itself
    rate_limit: RateLimit  # on writes to the Secret
    change_count: int = 0  # goes up at each change, so that a pass can tell that it is out of date
    is_stale: bool = False  # the Secret must be fetched before anything is concluded
    is_candidate: bool = False  # its metadata suggests a credential, and it has not been fetched yet
    # True while a pass writes the Secret. Events then enqueue nothing, since that pass reads the result.
    is_being_written: bool = False
    weight: int = 0  # how much of its namespace's memory allowance it uses
    kubeconfig: bytes | None = None  # held only from an event until the next pass
    report: StoredReport | None = None
    loop: LoopGuard | None = None  # None unless this replica's webhook has edited its writes
    # Describes a provider's token that the webhook replaced with an issued one. The next pass clears it.
    swapped_token_note: str = ""
    neglected_since: float | None = None  # since when another install's status of it has been wrong
    leader: LeaderState | None = None
    extras: Extras = field(default_factory=Extras)  # the remedies' own state, which a standby keeps too
    # The objects that remedies have made for it. The record is kept for as long as there is any.
    owned: Extras = field(default_factory=Extras)
    selected_by: tuple[Watch, ...] = ()  # the remedies' watches that show the Secret, and ask for a report
    has_leftovers: bool = False  # a remedy has left something behind that only the report records

    @property
    def selector(self) -> str | None:
        """The label selector of the watch that shows the whole Secret. None if it is missing or
        unlabelled."""
        return self.subject.secret.selector if self.subject.secret else None

    @property
    def is_discoverable(self) -> bool:
        return self.subject.secret.is_discovered if self.subject.secret else self.subject.is_named

    def is_in_scope(self, discover: bool) -> bool:
        """Returns whether it should have a CredentialHealth."""
        is_labelled = self.selector and not is_for_people(self.subject)
        is_granted = self.subject.secret and self.subject.secret.granted
        is_a_remedys = is_granted or self.selected_by or self.has_leftovers
        return bool(
            self.subject.cluster or is_labelled or is_a_remedys or (discover and self.is_discoverable)
        )

    def stored_status(self) -> Status | None:
        return unpack(self.report.status) if self.report else None

    def previous_status(self) -> Status | None:
        """Returns the status that this leader last wrote, or else the stored one."""
        return (
            unpack(self.leader.last_written_status)
            if self.leader and self.leader.last_written_status
            else self.stored_status()
        )

    def webhook_state(self, install_state: WebhookState) -> WebhookState:
        """Returns the webhook's state for this Secret, given its state for the install as a whole."""
        label = self.subject.secret and self.subject.secret.cluster_label
        if not (label and self.subject.name == label + names.CLUSTER_SECRET_SUFFIX):
            return WebhookState.OUT_OF_SCOPE
        return WebhookState.PAUSED if self.loop_wait else install_state

    @property
    def loop_wait(self) -> float:
        """The seconds for which we must add nothing to the Secret, because of a loop."""
        return self.loop.wait(time.monotonic()) if self.loop else 0

    def update(self, subject: Subject) -> None:
        """Stores a new version and updates the rotation history, since one pass may cover several
        versions."""
        before, self.subject = self.subject, subject
        self.change_count += 1
        if self.leader and self.leader.history:
            self.leader.history = advance(self.leader.history, subject, time.time())
        if self.leader and self.leader.polls and before != subject:
            self.leader.polls = 0
