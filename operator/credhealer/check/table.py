"""The table that `check` prints: a line for each credential, and under it what is wrong and what to do."""

import os
import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click

from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.api.times import seconds
from credhealer.core.facts import Subject
from credhealer.core.models import Status

_COLOURS = {"True": "green", "False": "red", "Error": "red", "Unknown": "yellow", "Warning": "yellow"}
_UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_ABSENT = "-"
_INDENT = "    "
_COMMAND = " Run: "


class Row(NamedTuple):
    subject: Subject
    status: Status

    @property
    def is_ready(self) -> bool:
        ready = self.status.condition("Ready")
        return ready is not None and ready.status == "True"


class Cell(NamedTuple):
    text: str
    tone: str = ""  # a key of _COLOURS


def table(rows: Sequence[Row], now: float) -> str:
    cells = [_cells(row, now) for row in rows]
    optional = ("NAMESPACE", "REACHABLE")
    headings = [h for h in cells[0] if h not in optional or any(line[h].text != _ABSENT for line in cells)]
    lines = [{heading: Cell(heading) for heading in headings}, *cells]
    widths = {heading: max(_width(line[heading].text) for line in lines) + 3 for heading in headings}
    grid = [
        "".join(_painted(line[h]) + " " * (widths[h] - _width(line[h].text)) for h in headings).rstrip()
        for line in lines
    ]
    details = [line for row in rows for line in _details(row)]
    return "\n".join([*grid, *details, "", f"{sum(row.is_ready for row in rows):,} of {len(rows):,} ready."])


def _cells(row: Row, now: float) -> dict[str, Cell]:
    def reason(condition_type: str) -> Cell:
        condition = row.status.condition(condition_type)
        return Cell(condition.reason, condition.status.replace("Unknown", "")) if condition else Cell(_ABSENT)

    ready = row.status.condition("Ready")
    return {
        "NAMESPACE": Cell(printable(row.subject.namespace) or _ABSENT),
        "NAME": Cell(printable(row.subject.name) or _ABSENT),
        "READY": Cell(ready.status, ready.status) if ready else Cell(_ABSENT),
        "REASON": reason("Ready"),
        "AUTH": Cell(row.status.auth_type or _ABSENT),
        "EXPIRES": Cell(_relative(seconds(row.status.expiration_time), now)),
        "FRESH": reason("Fresh"),
        "REACHABLE": reason("Reachable"),
    }


def _relative(moment: float | None, now: float) -> str:
    if moment is None:
        return _ABSENT
    distance = abs(moment - now)
    unit, length = next((unit for unit in _UNITS if distance >= 2 * unit[1]), _UNITS[-1])
    return f"in {distance // length:.0f}{unit}" if moment > now else f"{distance // length:.0f}{unit} ago"


def _details(row: Row) -> Iterator[str]:
    notes = [(found.severity.value, found.reason, found.message) for found in row.status.findings]
    for condition in row.status.conditions:
        is_unexplained = condition.type in ("Ready", "Reachable") and condition.status == "Unknown"
        is_trouble = condition.type in ("Fresh", "Reachable") and condition.status == "False"
        if is_trouble or (is_unexplained and condition.reason != Reason.NOT_READY):
            notes.append(("Warning" if is_trouble else "Unknown", condition.reason, condition.message))
    if notes:
        yield ""
        yield printable("/".join(filter(None, (row.subject.namespace, row.subject.name))) or _ABSENT)
    for tone, reason, message in notes:
        yield f"  {_painted(Cell(f'{tone}: {reason}', tone))}"
        yield from _wrapped(printable(message))


def _wrapped(message: str) -> list[str]:
    """Only for a terminal, so that grep finds a message whole. A command stays on one line, to be copied."""
    if not sys.stdout.isatty():
        return [_INDENT + message]
    prose, has_command, command = message.partition(_COMMAND)
    width = max(shutil.get_terminal_size().columns - len(_INDENT), 40)
    lines = textwrap.wrap(prose + has_command, width, break_long_words=False, break_on_hyphens=False)
    return [_INDENT + line for line in (*lines, command) if line]


def _painted(cell: Cell) -> str:
    """click takes the colour out again unless the output is a terminal."""
    is_wanted = cell.tone and not os.environ.get("NO_COLOR")
    return click.style(cell.text, fg=_COLOURS[cell.tone]) if is_wanted else cell.text


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
