"""What `status --by-cluster` and `status --unhealed` print for people."""

from collections import defaultdict
from collections.abc import Iterator

from credhealer import display
from credhealer.core.api.text import printable
from credhealer.core.health.grants import GrantState, grant_state
from credhealer.core.health.healing import HealingState
from credhealer.display import ABSENT, Cell, Note
from credhealer.status import text
from credhealer.status.clusters import ClusterView, Fleet
from credhealer.status.reports import Report
from credhealer.status.survey import Survey

_WIDTH = 120
_HEALED = {
    HealingState.HEALED: Cell("Yes", "True"),
    HealingState.UNHEALED: Cell("No", "False"),
    HealingState.UNKNOWN: Cell("Unknown", "Unknown"),
    HealingState.NOT_NEEDED: Cell("NotNeeded"),
    HealingState.NO_CREDENTIAL: Cell(ABSENT),
}
# What the names of grants may take, after their count.
_GRANT_NAMES_WIDTH = 24
_MOST_NAMED = 3


def overview(survey: Survey, fleet: Fleet, only_unhealed: bool, now: float) -> Iterator[str]:
    for line in _lines(survey, fleet, only_unhealed, now):
        yield from display.folded(line, _WIDTH)


def _lines(survey: Survey, fleet: Fleet, only_unhealed: bool, now: float) -> Iterator[str]:
    yield from text.caveats(survey)
    if fleet.clusters:
        yield from _table(fleet.clusters, only_unhealed)
        yield from _causes(fleet.clusters, now) if only_unhealed else ()
        yield ""
    yield from text.totals_lines(survey)
    yield from _unmatched(fleet.unmatched)
    if troubled := next((one for one in fleet.clusters if one.problems or one.healing.is_outstanding), None):
        yield printable(
            f"To explain a cluster, name it. Run: credhealer status {troubled.name} "
            f"-n {troubled.report.namespace}"
        )
    for install in survey.installs:
        yield from text.install_lines(install, now) if install.has_problem else ()
    yield from text.omissions(survey)


def _table(clusters: list[ClusterView], only_unhealed: bool) -> list[str]:
    if only_unhealed:
        rows = [_cells(one) | {"WHY": Cell(printable(one.healing.reason))} for one in clusters]
        return display.grid(rows, width=_WIDTH)

    def rows_with(names_width: int) -> list[dict[str, Cell]]:
        return [
            _cells(one) | {"GRANTS": _grants(one.report, names_width), "PROBLEM": _problem(one)}
            for one in clusters
        ]

    # The grants' names give way before a cluster's is shortened.
    lines = display.grid(rows_with(_GRANT_NAMES_WIDTH), optional=("GRANTS",))
    if all(display.fits(line, _WIDTH) for line in lines):
        return lines
    return display.grid(rows_with(0), optional=("GRANTS",), width=_WIDTH)


def _cells(view: ClusterView) -> dict[str, Cell]:
    healing, status = view.healing, view.report.status
    return {
        "NAMESPACE": Cell(printable(view.report.namespace)),
        "CLUSTER": Cell(printable(view.name)),
        "HEALED": _HEALED[healing.state],
        "REMEDY": Cell(healing.remedy or ABSENT),
        "CONNECTED": text.connected_cell(status),
    }


def _grants(report: Report, names_width: int) -> Cell:
    """Returns how many grants are ready, and the names that fit: of the others, if there are any."""
    if not (grants := report.status.grants):
        return Cell(ABSENT)
    unready = [one for one in grants if grant_state(one) is not GrantState.READY]
    names = printable(",".join(one.name for one in unready or grants))
    count = f"{len(grants) - len(unready)}/{len(grants)}"
    said = f"not {names}" if unready else names
    is_failing = any(grant_state(one) is GrantState.FAILING for one in unready)
    tone = "False" if is_failing else "Unknown" if unready else ""
    return Cell(f"{count} {said}" if len(said) <= names_width else count, tone)


def _problem(view: ClusterView) -> Cell:
    if not (problems := view.problems):
        return Cell(ABSENT)
    more = f" +{len(problems) - 1}" if problems[1:] else ""
    return Cell(printable(problems[0][1].note.reason) + more, "Error")


def _causes(clusters: list[ClusterView], now: float) -> Iterator[str]:
    """Explains each reason once, in the words of its first cluster, since a fleet often shares one."""
    by_reason = defaultdict(list)
    for one in clusters:
        by_reason[one.healing.reason].append(one)
    for reason, (first, *others) in by_reason.items():
        more = f", and {len(others):,} more with this reason" if others else ""
        note = Note("Warning", reason, first.healing.message)
        yield from text.notes(f"{first.report.namespace}/{first.name}{more}", [note], now)


def _unmatched(reports: list[Report]) -> Iterator[str]:
    if not reports:
        return
    troubled = [one for one in reports if one.problems]
    yield f"Not in the table: {text.counted(len(reports), 'Secret')} for other clusters."
    for one in troubled[:_MOST_NAMED]:
        yield printable(f"  {one.key} has a problem: {one.problems[0].note.reason}")
    if more := troubled[_MOST_NAMED:]:
        yield f"  And {len(more):,} more with a problem, which `credhealer status --problems` lists."
