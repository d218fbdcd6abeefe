"""What one pass knows about its credential, and when it wants the next pass."""

import random
from dataclasses import dataclass, field

from credhealer.controller.namespaces import NamespaceState
from credhealer.controller.queue import ACT, RECHECK
from credhealer.controller.record import LeaderState, Record
from credhealer.core.facts import Subject
from credhealer.core.health.history import History
from credhealer.core.health.verdict import Assessment
from credhealer.core.kubeconfig import Kubeconfig, parse
from credhealer.core.kubeconfig.editing import CannotEdit
from credhealer.core.writes.webhook import WebhookState
from credhealer.kube.errors import Conflict, HeldBack, KubeError, NotFound, Terminating

_FIRST_DELAY, LONGEST_DELAY = 0.05, 30.0
# A write that fails fewer times than this is retried without a word in the status.
QUIET_FAILURES = 4


class Superseded(Exception):
    """The credential has changed during the pass. Whatever changed it has enqueued it again."""


class KubeconfigNotInMemory(Exception):
    """A remedy needs the kubeconfig, which is held only after an event. The next pass fetches it."""


@dataclass(slots=True)
class Requeue:
    """When to reconcile again, besides at the next event."""

    delays: list[tuple[float, int]] = field(default_factory=list)  # seconds, each with a queue priority
    moment: float | None = None  # on the wall clock
    error: Exception | None = None  # asks for a retry with back-off

    def after(self, seconds: float, priority: int = ACT) -> None:
        self.delays.append((seconds, priority))

    def at(self, moment: float | None) -> None:
        if moment:
            self.moment = min(self.moment or moment, moment)

    def back_off(self, failures: int) -> None:
        """Adds the delay before the retry after that many failures in a row."""
        if isinstance(self.error, Terminating):
            self.after(LONGEST_DELAY, RECHECK)
        else:
            delay = min(_FIRST_DELAY * 2 ** min(failures - 1, 10), LONGEST_DELAY) * random.uniform(0.5, 1)
            self.after(delay, ACT if failures <= QUIET_FAILURES else RECHECK)


@dataclass(slots=True)
class Snapshot:
    """One version of a credential, assessed. Remedies plan from it.

    `subject` and `assessment` are fixed, but `record` and `leader` are live. Later steps of the pass fill in
    `requeue` and the last three fields.
    """

    record: Record
    leader: LeaderState
    change_count: int  # of the record, when this was taken
    subject: Subject
    assessment: Assessment
    namespace: NamespaceState
    webhook_state: WebhookState
    is_in_scope: bool  # if not, each remedy takes back what it did
    raw_kubeconfig: bytes | None
    requeue: Requeue
    write_delay: float = 0  # for which the rate limit holds back an edit of the Secret
    write_failure: str = ""  # why an edit of the Secret could not be written
    is_status_postponed: bool = False  # a remedy is about to act, so the status would be wrong in a moment

    @property
    def key(self) -> str:
        return self.record.key

    @property
    def history(self) -> History:
        """The history, with what remedies have added to it since the assessment."""
        return self.leader.history or self.assessment.history

    def kubeconfig(self) -> Kubeconfig:
        if self.raw_kubeconfig is None:
            raise KubeconfigNotInMemory
        return parse(self.raw_kubeconfig)

    def check_is_current(self) -> None:
        if (
            self.record.is_stale
            or self.record.change_count != self.change_count
            or self.record.leader is not self.leader
        ):
            raise Superseded

    def raise_or_describe_failure(self, error: KubeError | CannotEdit) -> str:
        """Returns a sentence for the status, and asks for a retry.

        While a quick retry may still succeed, it raises the error instead, which ends the pass.
        """
        if isinstance(error, KubeError):
            is_early = self.leader.failures < QUIET_FAILURES and not isinstance(error, Terminating)
            if is_early or isinstance(error, Conflict | NotFound | HeldBack):
                raise error
            self.requeue.error = error
        return str(error)
