"""The interface of a remedy. The controller, its webhook and `credhealer revert` know remedies only by it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from credhealer.controller.context import Context
from credhealer.controller.record import Record
from credhealer.controller.reversal import Reverter
from credhealer.controller.review import Admission, Review
from credhealer.controller.secret_writer import Edit
from credhealer.controller.snapshot import Requeue, Snapshot
from credhealer.controller.store import Listener
from credhealer.core.facts import Subject
from credhealer.core.health.verdict import StatusPart
from credhealer.core.models import Status
from credhealer.core.summary import Summary


@dataclass(slots=True, kw_only=True)
class Plan:
    """What a remedy intends for one credential. A remedy subclasses this to carry its own decisions."""

    edit: Edit | None = None  # of the kubeconfig. The pass writes it, and then asks for a new plan
    # Seconds for which the remedy may be about to have an edit. The pass is put off, so that one write will
    # do. The remedy enqueues the credential if it is ready sooner.
    wait: float = 0


OwnPlan = TypeVar("OwnPlan", bound=Plan)


class Remedy(Listener, Reverter, ABC, Generic[OwnPlan]):
    """A pass calls each of `complete`, `track`, `plan` and `apply` on all remedies before it calls the next.

    So no remedy depends on the order of the remedies. Only `plan` and `apply` must be defined.
    """

    def __init__(self, context: Context) -> None:
        """A remedy that needs a watch of its own adds it to `context.watches` here."""
        self.context = context

    # One pass over one credential.

    async def complete(
        self, record: Record, subject: Subject, previous: Status | None, requeue: Requeue
    ) -> Subject:
        """Returns the subject, with what other objects say about it. It may await the management cluster."""
        return subject

    def track(self, snapshot: Snapshot) -> None:
        """Brings what the remedy remembers of the credential up to date with the snapshot."""

    @abstractmethod
    def plan(self, snapshot: Snapshot) -> OwnPlan | None:
        """Decides what to do, and changes nothing. Returns None if there is nothing to do or to report."""

    @abstractmethod
    async def apply(self, snapshot: Snapshot, plan: OwnPlan) -> StatusPart:
        """Carries out the plan, and returns what to add to the status.

        It may await the management cluster. Anything slower needs a queue of its own, such as `Jobs`.
        """

    def note_report(self, record: Record) -> None:
        """Called when a pass has left the credential's CredentialHealth up to date."""

    # The webhook.

    async def admit(self, review: Review) -> Admission | None:
        """Returns what to change in a producer's write before it is stored. Every replica is asked."""
        return None

    # The operator as a whole.

    async def run(self) -> None:
        """Does the remedy's background work, for as long as the operator runs."""

    def refresh(self) -> Mapping[str, int]:
        """Called when a watch's health or the leader may have changed, and otherwise once a second.

        Returns the namespaces that need a pass, each with its priority in the queue.
        """
        return {}

    def gauges(self) -> Mapping[str, Mapping[Any, float]]:
        """Returns the leader's metrics of this remedy, by name and then by their labels' values."""
        return {}

    def summarise(self, summary: Summary) -> None:
        """Adds to the summary that the leader keeps on its Lease for `credhealer status`."""
