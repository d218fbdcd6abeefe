"""The table that `check` prints: a line for each credential, and under it what is wrong and what to do."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from credhealer import display
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Subject
from credhealer.core.models import Status
from credhealer.display import Note


class Row(NamedTuple):
    subject: Subject
    status: Status

    @property
    def is_ready(self) -> bool:
        ready = self.status.condition("Ready")
        return ready is not None and ready.status == "True"


def table(rows: Sequence[Row], now: float) -> str:
    cells = [
        display.credential_cells(subject.namespace, subject.name, status, now)
        | {"REACHABLE": display.reason_cell(status, "Reachable")}
        for subject, status in rows
    ]
    lines = display.grid(cells, optional=("NAMESPACE", "REACHABLE"))
    for subject, status in rows:
        title = "/".join(filter(None, (subject.namespace, subject.name))) or display.ABSENT
        lines += display.details(title, _notes(status))
    return "\n".join([*lines, "", f"{sum(row.is_ready for row in rows):,} of {len(rows):,} ready."])


def _notes(status: Status) -> Iterator[Note]:
    yield from (Note(found.severity.value, found.reason, found.message) for found in status.findings)
    for condition in status.conditions:
        is_unexplained = condition.type in ("Ready", "Reachable") and condition.status == "Unknown"
        is_trouble = condition.type in ("Fresh", "Reachable") and condition.status == "False"
        if is_trouble or (is_unexplained and condition.reason != Reason.NOT_READY):
            yield Note("Warning" if is_trouble else "Unknown", condition.reason, condition.message)
