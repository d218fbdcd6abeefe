"""How long the operator takes to catch up when every token is replaced at once."""

import time
from collections.abc import Iterator

from e2e.bench import usage
from e2e.bench.parts import FleetPart
from e2e.bench.scale import Run
from e2e.bench.targets import LINEAR_SLACK, FleetFigures, Row


async def measure(run: Run) -> None:
    operator = await run.ensure_operator()
    started, cpu = time.monotonic(), usage.cpu_seconds(operator)
    writes = await run.rotate_all()
    run.figures["burst_written_s"] = time.monotonic() - started
    await run.time_backlog("burst", started, writes)
    run.figures["burst_cpu_s"] = usage.cpu_seconds(operator) - cpu


def rows(fleet: FleetFigures) -> Iterator[Row]:
    yield from fleet.against("burst_reported_s", "Burst of every token", "s", "links", "burst_linked_s")
    yield from fleet.row("burst_cpu_s", "Operator CPU in the burst", "s")


# It comes early because it renews every token, which the later parts would otherwise have to wait for.
PART = FleetPart(20, measure, rows, linear={"burst_reported_s": ("burst", LINEAR_SLACK)})
