"""The table that `check` prints: a line for each credential, and under it what is wrong and what to do."""

from collections.abc import Iterator, Sequence

from credhealer import display
from credhealer.check.rows import Row
from credhealer.core.api.text import printable
from credhealer.core.api.times import rfc3339
from credhealer.core.subjects.census import Census
from credhealer.display import ABSENT, Cell

_MOST_KINDS = 8


def table(rows: Sequence[Row], now: float, passed_over: Sequence[str], has_inventory: bool) -> str:
    cells = [
        display.credential_cells(subject.namespace, subject.name, status, now)
        | {
            "REACHABLE": display.reason_cell(status, "Reachable"),
            "SOURCE": Cell(status.source or ABSENT),
            "CONTEXT": Cell(subject.context or ABSENT),
        }
        for subject, status, *_ in rows
    ]
    lines = display.grid(cells, optional=("NAMESPACE", "REACHABLE", "SOURCE", "CONTEXT"))
    for row in rows:
        if details := list(display.details(row.title, row.notes())):
            lines += [*details, *display.read_by(row.status)]
    if has_inventory:
        lines += ["", *_inventory(rows, now)]
    total = f"{sum(row.is_ready for row in rows):,} of {len(rows):,} ready."
    probes = (row.status.condition("Reachable") for row in rows)
    if failed := sum(probe.status == "False" for probe in probes if probe):
        total += f" The probe failed for {failed:,}."
    return "\n".join([*lines, "", *passed_over, total])


def passed_over(census: Census) -> list[str]:
    """Returns the line that counts what was skipped, or an empty list if nothing was."""
    counted = [
        f"{count:,} {what.format(s='s' * (count != 1))}"
        for what, count in (+census.passed_over).most_common()
    ]
    kinds = [one for one in counted if one.endswith(("object", "objects"))]
    shown = [one for one in counted if one not in kinds[_MOST_KINDS:]]
    shown += [f"{len(kinds[_MOST_KINDS:]):,} more kinds"] if kinds[_MOST_KINDS:] else []
    return [f"Passed over: {'; '.join(shown)}."] if shown else []


def _inventory(rows: Sequence[Row], now: float) -> Iterator[str]:
    cells = [
        {
            "ENDS": Cell(display.relative(ending.moment, now), "Warning" if ending.moment > now else "Error"),
            "AT": Cell(rfc3339(ending.moment)),
            "WHAT": Cell(ending.what),
            "WHERE": Cell(printable(f"{title}  {ending.which}".rstrip(": "))),
        }
        for ending, title in sorted((ending, row.title) for row in rows for ending in row.endings)
    ]
    yield from display.grid(cells) if cells else ["Nothing ends within that time."]
