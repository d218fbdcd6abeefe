"""What `status` prints for people."""

import re
from collections.abc import Collection, Iterator, Sequence

import yaml

from credhealer import display
from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.api.times import seconds
from credhealer.core.health.grants import GrantState, grant_state
from credhealer.core.models import Status
from credhealer.core.names import CLUSTER_API_SOURCE
from credhealer.core.summary import Summary
from credhealer.display import ABSENT, Cell, Note
from credhealer.kube.leader import lease_name
from credhealer.status.installs import Install
from credhealer.status.reports import Report
from credhealer.status.survey import Survey

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_READER_TONES = {
    "Reloading": "True",
    "Ready": "True",
    "Failing": "False",
    "NotReloading": "False",
    "NoAgent": "Warning",
}
_GRANT_TONES = {GrantState.READY: "True", GrantState.PENDING: "Unknown", GrantState.FAILING: "False"}
# One outage gives a whole fleet the same problem, and the totals must stay on the screen.
_MOST_EXPLAINED = 10
_OPTIONAL = ("CONNECTED", "REACHABLE", "MIRRORED", "ISSUED", "GRANTED", "SOURCE")


def overview(survey: Survey, only_problems: bool, now: float) -> Iterator[str]:
    yield from caveats(survey)
    common = survey.common_causes
    troubled = [one for one in survey.reports if one.own_problems(common)]
    if shown := troubled if only_problems else survey.reports:
        yield from _table(shown, now, common)
        for one in troubled[:_MOST_EXPLAINED]:
            own = [problem.note for problem in one.own_problems(common)]
            yield from (*notes(one.key, own, now), *display.read_by(one.status))
        if more := troubled[_MOST_EXPLAINED:]:
            yield from ("", f"{len(more):,} more have a problem. `credhealer status NAME` explains one.")
    for note, count in common.items():
        yield from notes(f"Common to {count:,} credentials", [note], now)
    if shown or common:
        yield ""
    yield from totals_lines(survey)
    for install in survey.installs:
        yield from install_lines(install, now)


def explanation(survey: Survey, now: float) -> Iterator[str]:
    yield from caveats(survey)
    yield from _table(survey.reports, now)
    for one in survey.reports:
        title, status = one.key, one.status
        yield from notes(f"What is wrong with {title}", [problem.note for problem in one.problems], now)
        yield from ("", printable(f"The state of {title}"))
        for label, value in _facts(one, now):
            yield f"  {label}: {printable(value)}"
        for condition in status.conditions:
            said = printable(f"{condition.type} is {condition.status}: {condition.reason}")
            yield f"  {display.painted(Cell(said, condition.status))}"
            yield from display.wrapped(printable(_with_relative_times(condition.message, now)))
        explained = {problem.note.reason for problem in one.problems}
        warnings = [
            Note("Warning", f.reason, f.message) for f in status.findings if f.reason not in explained
        ]
        yield from notes("Warnings", warnings, now)
        yield from _grants(one)
        yield from _readers(one)
    for install in survey.installs:
        if install.has_problem or (install.summary and install.summary.unwired_providers):
            yield from install_lines(install, now)
    yield from omissions(survey)


def caveats(survey: Survey) -> Iterator[str]:
    """Yields what the user must know before reading any table."""
    yield from _staleness(survey)
    yield from _ended_token_files(survey)


def omissions(survey: Survey) -> Iterator[str]:
    if survey.is_partial:
        yield ""
        yield "Secrets in other namespaces may be missing, since you may not list all credentialhealths."


def totals_lines(survey: Survey) -> Iterator[str]:
    totals = survey.totals
    if totals["clusters"]:
        needy = totals["needHealing"]
        healed = f"{totals['healed']:,} healed of {needy:,} that need{'s' * (needy == 1)} healing"
        yield (
            f"{counted(totals['clusters'], 'cluster')}: {healed if needy else 'none needs healing'}. "
            f"{counted(totals['reconnectsAvoided'], 'reconnect')} avoided."
        )
    yield f"{counted(totals['credentials'], 'credential')}: {totals['withProblems']:,} with a problem."


def connected_cell(status: Status) -> Cell:
    connected = status.condition("Connected")
    return (
        Cell(connected.status, connected.status)
        if connected and connected.status != "Unknown"
        else Cell(ABSENT)
    )


def _staleness(survey: Survey) -> Iterator[str]:
    for install in survey.installs:
        if install.stale:
            yield from (
                display.painted(Cell(printable(f"The reports are stale: {install.stale}"), "Error")),
                "",
            )
        elif install.is_leading is None:
            namespace, _, name = install.name.partition("/")
            right = f"the right to get the Lease {namespace}/{lease_name(name)}"
            doubt = f"The reports may be stale: to see whether an operator leads, ask for {right}."
            yield from (display.painted(Cell(printable(doubt), "Warning")), "")


def _ended_token_files(survey: Survey) -> Iterator[str]:
    """Says that a controller's version rules out token files, if that leaves a cluster unhealed."""
    found = (problem.note for report in survey.reports for problem in report.problems)
    if held_back := next((note for note in found if note.reason == Reason.UNSUPPORTED_CONSUMER), None):
        yield display.painted(Cell("Token files cannot heal some clusters.", "Error"))
        yield from (*display.wrapped(printable(held_back.message)), "")


def _table(reports: Sequence[Report], now: float, common: Collection[Note] = ()) -> list[str]:
    rows = [_cells(one, now, common) for one in reports]
    if all(one.status.source in (None, CLUSTER_API_SOURCE) for one in reports):
        rows = [row | {"SOURCE": Cell(ABSENT)} for row in rows]  # which leaves the column out
    return display.grid(rows, optional=_OPTIONAL)


def _cells(report: Report, now: float, common: Collection[Note]) -> dict[str, Cell]:
    status, survived, own = report.status, report.status.expiries_survived, report.own_problems(common)
    return display.credential_cells(report.namespace, report.name, status, now) | {
        "CONNECTED": connected_cell(status),
        "RELOADABLE": display.reason_cell(status, "Reloadable")
        if own == report.problems
        else Cell("(common)"),
        "IN USE": display.reason_cell(status, "InUse"),
        "AVOIDED": Cell(ABSENT if survived is None else f"{survived:,}"),
        "REACHABLE": display.reason_cell(status, "Reachable"),
        "MIRRORED": display.reason_cell(status, "Mirrored"),
        "ISSUED": display.reason_cell(status, "Issued"),
        "GRANTED": display.reason_cell(status, "Granted"),
        "SOURCE": Cell(printable(status.source or ABSENT)),
        "PROBLEM": Cell(printable(own[0].note.reason), "Error") if own else Cell(ABSENT),
    }


def _facts(report: Report, now: float) -> Iterator[tuple[str, str]]:
    status = report.status
    if report.cluster_name:
        yield "Cluster", report.cluster_name
    if healing := report.healing:
        remedy = f", by {healing.remedy}" if healing.is_healed else ""
        yield "Healing", f"{healing.state}{remedy}{healing.reason and f' ({healing.reason})'}"
    if status.source:
        yield "Source", status.source
    if origin := status.granted_by:
        kind, name = (
            ("Secret", origin.secret_name) if origin.secret_name else ("Cluster", origin.cluster_name)
        )
        yield "Grant", f"{origin.grant}, for the {kind} {origin.cluster_namespace}/{name}"
    if status.registered_as:
        yield "Registered as", status.registered_as
    for one in status.credentials or ():
        ends = f", ends {display.relative(seconds(one.expiration_time), now)}" if one.expiration_time else ""
        yield (
            f"Key {printable(one.key)}",
            f"{one.auth_type or 'unreadable'} for {one.server or 'no server'}{ends}",
        )
    if status.credentials_omitted:
        yield "Keys that expire later", f"{status.credentials_omitted:,}"
    if status.server:
        yield "Server", status.server
    if status.ca_expiration_time:
        yield "CA expires", display.relative(seconds(status.ca_expiration_time), now)
    if status.last_rotation_time:
        last = display.relative(seconds(status.last_rotation_time), now)
        yield "Rotations", f"{status.token_rotations:,}, the last {last}"
    if status.expiries_survived is not None:
        yield "Reconnects avoided", f"{status.expiries_survived:,}"


def _grants(report: Report) -> Iterator[str]:
    rows = [
        {
            "GRANT": Cell(printable(one.name)),
            "STATE": Cell(grant_state(one), _GRANT_TONES[grant_state(one)]),
            "REASON": Cell(printable(one.reason)),
            "SECRET": Cell(printable(one.secret or ABSENT)),
        }
        for one in report.status.grants or ()
    ]
    yield from ("", *display.grid(rows)) if rows else ()


def _readers(report: Report) -> Iterator[str]:
    rows = [
        {
            "READER": Cell(printable(f"{one.kind} {'/'.join(filter(None, (one.namespace, one.name)))}")),
            "VIA": Cell(printable(one.via)),
            "STATE": Cell(printable(one.state), _READER_TONES.get(one.state, "")),
            "AT A ROTATION": Cell(printable(one.rotation or ABSENT)),
        }
        for one in report.status.readers or ()
    ]
    yield ""
    if not rows:
        yield "No wired consumer and no other tool is known to read it."
        return
    yield from display.grid(rows, optional=("AT A ROTATION",))
    for advice in dict.fromkeys(one.advice for one in report.status.readers or ()):
        yield from display.wrapped(printable(advice)) if advice else ()
    if omitted := report.status.readers_omitted:
        yield f"And {omitted:,} more."


def install_lines(install: Install, now: float) -> Iterator[str]:
    if install.is_leading is None:
        return
    renewed = (
        f", its Lease renewed {display.relative(min(install.renewed, now), now)}" if install.renewed else ""
    )
    yield from ("", f"Install {install.name}", printable(f"  Leader: {install.leader or 'none'}{renewed}"))
    if install.summary is None:
        yield from ["  It does not report on its consumers and agents: upgrade it."] if install.leader else ()
        return
    for consumer in install.summary.consumers:
        pods = "" if consumer.state == "Absent" else f", {counted(consumer.running_pods, 'pod')} running"
        yield printable(f"  Consumer {consumer.name}: {consumer.state}{pods}")
        yield from display.wrapped(printable(consumer.problem)) if consumer.problem else ()
    for agent in install.summary.agents:
        yield printable(
            f"  Agent {agent.lease}: {agent.state}, {'sees' if agent.sees_reads else 'reports no'} reads"
        )
    if not install.summary.agents:
        yield "  No agent is running, so no Secret gets a token file."
    yield from (printable(f"  Note: {note}") for note in install.summary.notes)
    yield from _unwired_providers(install.summary)


def _unwired_providers(summary: Summary) -> Iterator[str]:
    if not (
        summary.unwired_providers and (summary.agents or summary.consumers)
    ):  # token files are not in use
        return
    yield from (
        printable(f"  Provider {one.name} ({one.provider}): no agent") for one in summary.unwired_providers
    )
    yield "  Each reconnects whenever a token expires. To wire them, add to the chart's values:"
    yield from (
        printable(f"    {line}")
        for line in yaml.safe_dump(summary.values_to_wire, sort_keys=False).splitlines()
    )


def notes(title: str, said: list[Note], now: float) -> Iterator[str]:
    return display.details(title, (n._replace(message=_with_relative_times(n.message, now)) for n in said))


def _with_relative_times(message: str, now: float) -> str:
    return _TIME.sub(lambda time: f"{time[0]} ({display.relative(seconds(time[0]), now)})", message)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
