"""How much of the operator's memory each namespace uses, so that none can take it from the others."""

import logging
from collections import Counter

from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Inspection
from credhealer.core.limits import MOST_CREDENTIALS_READ, MOST_REPORTS
from credhealer.core.subjects.credential import unreadable

log = logging.getLogger(__name__)

# The facts of an ordinary credential take about half of this, as text.
_ONE_CREDENTIAL = 2048
# And an ordinary kubeconfig about half of this.
_ONE_KUBECONFIG = 8192
_NOT_READ = unreadable(
    Reason.TOO_LARGE,
    "This Secret was not read, because its namespace already holds the equivalent of "
    f"{MOST_CREDENTIALS_READ:,} credentials. Delete those that are not needed, or move some to another "
    "namespace. It is read again when it next changes.",
)


class Allowances:
    def __init__(self) -> None:
        self._reports: Counter[str] = Counter()
        self._weights: Counter[str] = Counter()
        self._warned: set[str] = set()

    def add_report(self, namespace: str) -> bool:
        """Counts one more credential of the namespace, unless it has no room even for a report."""
        if self._reports[namespace] < MOST_REPORTS:
            self._reports[namespace] += 1
            return True
        if namespace not in self._warned:
            self._warned.add(namespace)
            log.warning("%s has over %d credentials, so further ones get no report", namespace, MOST_REPORTS)
        return False

    def remove_report(self, namespace: str, weight: int) -> None:
        self._reports[namespace] -= 1
        self._weights[namespace] -= weight
        if not self._reports[namespace]:
            del self._reports[namespace], self._weights[namespace]
            self._warned.discard(namespace)

    def admit(
        self, namespace: str, inspection: Inspection | None, before: int, held: int
    ) -> tuple[Inspection | None, int]:
        """Returns what may be kept of a Secret, and its weight. Its last version weighed `before`.

        `held` is how many bytes of it a remedy may keep besides the facts.
        """
        weight = 1 + len(repr(inspection)) // _ONE_CREDENTIAL + held // _ONE_KUBECONFIG if inspection else 0
        if weight > before and self._weights[namespace] + weight - before > MOST_CREDENTIALS_READ:
            inspection, weight = _NOT_READ, 0
        self._weights[namespace] += weight - before
        return inspection, weight
