"""Whether the operator and the agent write nothing while the fleet is idle, and what the commands cost."""

import asyncio
import resource
import subprocess
from collections.abc import Iterator

from e2e.bench.parts import FleetPart
from e2e.bench.scale import QUIET, Run
from e2e.bench.targets import FleetFigures, Row
from e2e.local.services import CREDHEALER

_STATUS_CPU_SECONDS = 3
_CHECK_FILE_CPU_SECONDS = 1
_LINEAR_SLACK_OF_CPU = 1.2


async def measure(run: Run) -> None:
    await run.ensure_operator()
    before = await run.stage.writes()
    # The commands only read, so they can run during the wait.
    await asyncio.gather(asyncio.sleep(QUIET), _commands(run))
    run.figures["idle_writes"] = await run.stage.writes() - before


async def _commands(run: Run) -> None:
    size, kubeconfig = len(run.fleet.members), run.stage.plane.kubeconfig
    shown = await _timed(run, "status", "status", "-A", f"--kubeconfig={kubeconfig}")
    run.figures["not_in_use"] = size - shown.count(" Reloading ")
    shown = await _timed(run, "check", "check", "-A", f"--kubeconfig={kubeconfig}")
    run.figures["not_checked"] = size - shown.count(" Valid ")
    await _timed(run, "check_file", "check", str(kubeconfig))


async def _timed(run: Run, name: str, *arguments: str) -> str:
    """Runs a command, notes its CPU time and returns its output."""
    # No other child of this process ends meanwhile, so the children's CPU time is this command's.
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = await asyncio.to_thread(
        subprocess.run, [*CREDHEALER, *arguments], stdout=subprocess.PIPE, text=True
    )
    run.figures[f"{name}_cpu_s"] = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return done.stdout


def rows(fleet: FleetFigures) -> Iterator[Row]:
    yield from fleet.row("idle_writes", "Writes while idle", "", 0)
    yield from fleet.row("status_cpu_s", "CPU of status -A", "s", _STATUS_CPU_SECONDS)
    yield from fleet.row("not_in_use", "Read, and not shown as in use", "", 0)
    yield from fleet.row("check_cpu_s", "CPU of check -A", "s")
    yield from fleet.row("not_checked", "Not called Valid by it", "", 0)
    yield from fleet.row("check_file_cpu_s", "CPU of check FILE", "s", _CHECK_FILE_CPU_SECONDS)


PART = FleetPart(15, measure, rows, linear={"check_cpu_s": ("check -A", _LINEAR_SLACK_OF_CPU)})
