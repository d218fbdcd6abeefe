"""The interface of a remedy: plan, apply and revert."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

from credhealer.controller.context import Context
from credhealer.controller.jobs import Jobs
from credhealer.controller.remedies.reversal import Blocker, Reversal
from credhealer.controller.secret_writer import Edit
from credhealer.controller.snapshot import Snapshot
from credhealer.core.health.verdict import StatusPart


@dataclass(slots=True, kw_only=True)
class Plan:
    """What a remedy intends for one credential. A remedy subclasses this to carry its own decisions."""

    edit: Edit | None = None  # of the kubeconfig. The pass writes it, and then asks for a new plan


OwnPlan = TypeVar("OwnPlan", bound=Plan)


class Remedy(ABC, Generic[OwnPlan]):
    order = 100  # lower ones are applied, and reverted, first
    job_workers = 8

    def __init__(self, context: Context) -> None:
        """A remedy that needs a watch of its own adds it to `context.watches` here."""
        self.context = context
        self.jobs = Jobs(context.store, self.job_workers)  # for requests to a server that may be slow

    @abstractmethod
    def plan(self, snapshot: Snapshot) -> OwnPlan | None:
        """Decides what to do, without any I/O. Returns None if there is nothing to do or to report."""

    @abstractmethod
    async def apply(self, snapshot: Snapshot, plan: OwnPlan) -> StatusPart:
        """Carries out the plan, and returns what to add to the status.

        It may await the management cluster. Anything slower goes to `self.jobs`.
        """

    @classmethod
    @abstractmethod
    async def revert(cls, reversal: Reversal) -> None:
        """Undoes the remedy for `credhealer revert`, which runs without an operator."""

    @classmethod
    async def revert_blockers(cls, reversal: Reversal) -> list[Blocker]:
        """Returns whatever works now, and would be locked out by a revert. It only reads."""
        return []

    async def run(self) -> None:
        """Runs for as long as the operator does."""
        await self.jobs.run()
