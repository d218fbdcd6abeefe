"""How `check` and `status` lay out credentials: a line for each, and notes on what is wrong."""

import os
import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import click

from credhealer.core.api.text import printable
from credhealer.core.api.times import seconds
from credhealer.core.models import Status

ABSENT = "-"
_COLOURS = {
    "True": "green",
    "False": "red",
    "Error": "red",
    "Unknown": "yellow",
    "Warning": "yellow",
    "Hint": "cyan",
}
_UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_INDENT = "    "
_COMMAND = " Run: "
_PROGRAMS = ("kubectl ", "credhealer ", "helm ")
_MOST_READERS = 3
_GAP = 3
_CUT = "..."


class Cell(NamedTuple):
    text: str
    tone: str = ""  # a key of _COLOURS


class Note(NamedTuple):
    tone: str
    reason: str
    message: str


def credential_cells(namespace: str, name: str, status: Status, now: float) -> dict[str, Cell]:
    ready = status.condition("Ready")
    return {
        "NAMESPACE": Cell(printable(namespace) or ABSENT),
        "NAME": Cell(printable(name) or ABSENT),
        "READY": Cell(ready.status, ready.status) if ready else Cell(ABSENT),
        "REASON": reason_cell(status, "Ready"),
        "AUTH": Cell(status.auth_type or ABSENT),
        "EXPIRES": Cell(relative(seconds(status.expiration_time), now)),
        "FRESH": reason_cell(status, "Fresh"),
    }


def reason_cell(status: Status, condition_type: str) -> Cell:
    if condition := status.condition(condition_type):
        return Cell(printable(condition.reason), condition.status.replace("Unknown", ""))
    return Cell(ABSENT)


def grid(
    rows: Sequence[dict[str, Cell]], optional: Collection[str] = (), width: int | None = None
) -> list[str]:
    """Returns the lines of a table with aligned columns. An empty `optional` column is left out.

    With a `width`, the longest cells lose their middles until the table fits.
    """
    headings = [h for h in rows[0] if h not in optional or any(row[h].text != ABSENT for row in rows)]
    columns = [[Cell(heading), *(row[heading] for row in rows)] for heading in headings]
    if width:
        columns = _fitted(columns, width - _GAP * (len(columns) - 1))
    return ["".join(line).rstrip() for line in zip(*map(_column, columns), strict=True)]


def details(title: str, notes: Iterable[Note]) -> Iterator[str]:
    for position, (tone, reason, message) in enumerate(notes):
        if position == 0:
            yield from ("", printable(title))
        yield f"  {painted(Cell(f'{tone}: {printable(reason)}', tone))}"
        yield from wrapped(printable(message))


def read_by(status: Status) -> list[str]:
    """Returns the "Read by" line that follows a credential's notes, or [] if it has no readers.

    Consumers are left out, because they have a column of their own.
    """
    readers = [
        one.name
        if one.kind == "Controller"
        else f"{one.kind} {'/'.join(filter(None, (one.namespace, one.name)))}"
        for one in status.readers or ()
        if one.kind not in ("Deployment", "StatefulSet")
    ]
    more = len(readers[_MOST_READERS:]) + (status.readers_omitted or 0)
    shown = ", ".join(readers[:_MOST_READERS]) + (f" and {more:,} more" if more else "")
    return [printable(f"  Read by: {shown}")] if readers else []


def relative(moment: float | None, now: float) -> str:
    if moment is None:
        return ABSENT
    distance = abs(moment - now)
    unit, length = next((unit for unit in _UNITS if distance >= 2 * unit[1]), _UNITS[-1])
    return f"in {distance // length:.0f}{unit}" if moment > now else f"{distance // length:.0f}{unit} ago"


def wrapped(message: str) -> list[str]:
    """Returns the message as indented lines, wrapped only on a terminal so that grep finds it whole."""
    if not sys.stdout.isatty():
        return [_INDENT + message]
    return _broken_up(message, _INDENT, max(shutil.get_terminal_size().columns, 44))


def fits(line: str, width: int) -> bool:
    return _width(click.unstyle(line)) <= width


def folded(line: str, width: int) -> list[str]:
    """Returns the line, as several with its indentation if it is wider than that."""
    if fits(line, width) or line.lstrip().startswith(_PROGRAMS):
        return [line]
    text = line.lstrip()
    return _broken_up(text, line.removesuffix(text), width)


def painted(cell: Cell) -> str:
    """Returns the cell's text in its colour. click strips the colour unless the output is a terminal."""
    is_wanted = cell.tone and not os.environ.get("NO_COLOR")
    return click.style(cell.text, fg=_COLOURS[cell.tone]) if is_wanted else cell.text


def _broken_up(text: str, indent: str, width: int) -> list[str]:
    """Wraps the text. A command stays on one line, so that it can be copied."""
    prose, has_command, command = text.partition(_COMMAND)
    lines = textwrap.wrap(
        prose + has_command, width - len(indent), break_long_words=False, break_on_hyphens=False
    )
    return [indent + line for line in (*lines, command) if line]


def _fitted(columns: list[list[Cell]], room: int) -> list[list[Cell]]:
    widths = [max(_width(cell.text) for cell in set(column)) for column in columns]
    widest = max(widths)
    while sum(min(width, widest) for width in widths) > room and widest > len(_CUT) + 2:
        widest -= 1
    return [[_shortened(cell, widest) for cell in column] for column in columns]


def _shortened(cell: Cell, width: int) -> Cell:
    """Cuts the middle out of a cell that is too wide, because similar names differ at either end."""
    text, kept = cell.text, width - len(_CUT)
    while _width(text) > width:
        text, kept = cell.text[: kept // 2] + _CUT + cell.text[len(cell.text) - (kept + 1) // 2 :], kept - 1
    return cell._replace(text=text)


def _column(cells: list[Cell]) -> list[str]:
    """Returns the cells coloured and padded to one width. Equal cells, which are common, are done once."""
    widths = {cell: _width(cell.text) for cell in set(cells)}
    full = max(widths.values()) + _GAP
    padded = {cell: painted(cell) + " " * (full - width) for cell, width in widths.items()}
    return [padded[cell] for cell in cells]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
