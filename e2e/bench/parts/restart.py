"""What a restart costs over a fleet that needs nothing, and what the operator does while it then idles."""

import asyncio
import time
from collections.abc import Iterator

from e2e.bench import usage
from e2e.bench.parts import FleetPart
from e2e.bench.scale import QUIET, Run
from e2e.bench.targets import FleetFigures, Row


async def measure(run: Run) -> None:
    await run.stop_operator()
    before, started = await run.stage.writes(), time.monotonic()
    operator = await run.start_operator()
    run.figures["restart_s"] = time.monotonic() - started
    cpu = usage.cpu_seconds(operator)
    await asyncio.sleep(QUIET)
    run.figures["restart_idle_millicores"] = (usage.cpu_seconds(operator) - cpu) / QUIET * 1000
    run.figures["restart_writes"] = await run.stage.writes() - before
    run.figures["restart_peak_mib"] = usage.peak_mib(operator)


def rows(fleet: FleetFigures) -> Iterator[Row]:
    yield from fleet.row("restart_s", "Restart to all reconciled", "s")
    yield from fleet.row("restart_writes", "Writes after a restart", "", 0)
    yield from fleet.row("restart_idle_millicores", "Operator CPU while idle", "mCPU")


PART = FleetPart(40, measure, rows)
