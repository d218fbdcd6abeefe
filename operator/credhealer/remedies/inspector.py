"""The interface through which `credhealer check` sees a remedy, without an operator."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from credhealer.core.facts import Finding, Subject
from credhealer.core.health.verdict import Assessment, StatusPart, build_status
from credhealer.core.models import Status, Verdict
from credhealer.core.subjects.census import Census
from credhealer.core.subjects.mirror import Pair

if TYPE_CHECKING:
    from credhealer.kube.client import Api


class Inspector:
    """One is made for each run of `check`. Every method is optional, and they are called in this order."""

    chart_value = ""  # the Helm value that turns the remedy on
    caveat = ""  # a sentence that goes with any advice to use the remedy

    async def look_in_cluster(self, api: "Api", census: Census) -> None:
        """Reads what the remedy needs to know of a cluster, after its Secrets are in the census."""

    def relate(self, census: Census, subjects: Sequence[Subject]) -> Sequence[Subject]:
        """Returns the subjects, each completed with what the others say about it."""
        return subjects

    def findings(self, subject: Subject, pair: Pair | None, findings: list[Finding]) -> list[Finding]:
        """Returns the findings, with the remedy's own among them. `pair` is given for a mirror."""
        return findings

    def status(self, subject: Subject, assessment: Assessment) -> StatusPart:
        """Returns the remedy's part of the status, going by the Secret and the operator's last report."""
        return StatusPart()

    def could_heal(self, subject: Subject, status: Status, now: float) -> bool:
        """Returns False if this remedy would not heal the credential even after it had been turned on."""
        return True


def judge(
    inspectors: Iterable[Inspector],
    subject: Subject,
    assessment: Assessment,
    reachable: Verdict | None = None,
) -> Status:
    """Returns the status as it looks from outside the operator."""
    return build_status(
        subject, assessment, [one.status(subject, assessment) for one in inspectors], reachable
    )
