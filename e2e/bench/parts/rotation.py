"""What a steady rotation costs the operator, against the bare loop of floor.py under the same load."""

import asyncio
import json
import statistics
import sys
from collections.abc import Iterator

from e2e import ROOT
from e2e.bench import usage
from e2e.bench.fleet import Member
from e2e.bench.parts import FleetPart
from e2e.bench.scale import WARM_UP, Run
from e2e.bench.stage import delays
from e2e.bench.targets import LARGE_FLEET, LARGE_FLEET_SAMPLES, FleetFigures, Row, p99_ms
from e2e.local.eks import LIFETIME
from e2e.local.process import Process

_CPU_TIMES_FLOOR = 3
_DELAY_TIMES_FLOOR = 2


async def measure(run: Run) -> None:
    operator = await run.ensure_operator()
    rate = run.figures["rate"] = run.rate_for(WARM_UP + run.rotations)
    await _time_rotations(run, operator, "operator", rate)
    await run.stop_operator()
    run.guard.limit = LIFETIME  # a late token changes only what an operator does
    await run.rest()
    with _start_floor(run) as floor:
        await asyncio.to_thread(floor.wait_for, lambda: "watching" in floor.log, "it was watching")
        run.linked_by_floor = await _time_rotations(run, floor, "floor", rate)


def _start_floor(run: Run) -> Process:
    stage, member = run.stage, run.fleet.members[0]
    health = stage.api.get("CredentialHealth", member.namespace, member.secret_name)
    status_file = stage.folder / "status.json"
    status_file.write_text(json.dumps(health["status"]))
    access = stage.install.account("floor").kubeconfig
    return stage.run("floor", [sys.executable, "-m", "e2e.bench.floor", access, status_file], cwd=ROOT)


async def _time_rotations(run: Run, healer: Process, name: str, rate: float) -> list[Member]:
    """Adds the figures of that healer, and returns the members that were rotated."""
    is_operator = healer is run.operator
    warm_up = await run.rotate(WARM_UP, rate)
    before = await run.stage.writes() if is_operator else 0
    cpu, agent_cpu = usage.cpu_seconds(healer), usage.cpu_seconds(run.agent)
    writes = await run.rotate(run.rotations, rate)
    cpu, agent_cpu = usage.cpu_seconds(healer) - cpu, usage.cpu_seconds(run.agent) - agent_cpu
    links = await delays(run.seen.linked_at, writes, "linked")
    files = await delays(run.seen.file_written_at, writes, "given a token file")
    run.figures |= {
        f"{name}_samples": len(links),
        f"{name}_cpu_ms": cpu / len(writes) * 1000,
        f"{name}_link_p50_ms": statistics.median(links) * 1000,
        f"{name}_link_p99_ms": p99_ms(links),
    }
    if is_operator:
        run.figures |= {
            "agent_cpu_ms": agent_cpu / len(writes) * 1000,
            "file_p50_ms": statistics.median(files) * 1000,
            "file_p99_ms": p99_ms(files),
            "writes_per_rotation": (await run.stage.writes() - before) / len(writes),
        }
    return [member for member, _ in warm_up + writes]


def rows(fleet: FleetFigures) -> Iterator[Row]:
    for key, measure, floor, times in (
        ("operator_cpu_ms", "Operator CPU a rotation", "floor_cpu_ms", _CPU_TIMES_FLOOR),
        ("operator_link_p50_ms", "Write to link, median", "floor_link_p50_ms", None),
        ("operator_link_p99_ms", "Write to link, p99", "floor_link_p99_ms", _DELAY_TIMES_FLOOR),
        ("file_p99_ms", "Write to token file, p99", "floor_link_p99_ms", _DELAY_TIMES_FLOOR),
    ):
        yield from fleet.against(key, measure, "ms", "floor", floor, times)
    if fleet.size >= LARGE_FLEET and (samples := fleet.figures.get("operator_samples")):
        lacking = max(LARGE_FLEET_SAMPLES - samples, 0)
        yield Row(fleet.size, f"Samples short of {LARGE_FLEET_SAMPLES:,}", lacking, "", f"of {samples:,}", 0)
    yield from fleet.row("agent_cpu_ms", "Agent CPU a rotation", "ms")
    yield from fleet.row("writes_per_rotation", "Writes a rotation", "", 2)
    yield from fleet.row("rate", "Rotations a second", "")


# It comes late because an operator that starts after the bare loop has to take its links back.
PART = FleetPart(80, measure, rows)
