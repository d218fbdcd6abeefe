"""The main case: issued tokens with the webhook, from the first start to steady rotation, and the
commands."""

import asyncio
import itertools
import statistics
import subprocess
import time
from collections.abc import Iterator
from functools import partial

from e2e.bench import usage
from e2e.bench.fleet import Fleet
from e2e.bench.parts import StandalonePart
from e2e.bench.stage import Options, Stage, new_stage, say, scrape_size
from e2e.bench.targets import Figures, FleetFigures, Row
from e2e.bench.webhooks import (
    MOST_TIMES_NOOP,
    noop_webhook,
    our_webhook,
    turns,
    write_figures,
    write_steadily,
)
from e2e.bench.workload import ALLOW, account_floor, new_workload, own_url, until
from e2e.local.process import free_port
from e2e.local.services import CREDHEALER, Service

_MOST_TIMES_FLOOR = 3
_MIB, _MIB_ABOVE_1000 = 140, 300
_RATE = 20  # of writes, in a second
_TRIES = 3


async def _rotations(operator: Service, fleet: Fleet, each_side: int) -> Figures:
    """Each Secret is written once, since a provider that writes more often is treated as a busy one."""

    def is_idle() -> bool:
        return operator.metric("credhealer_queue_depth") == 0

    order, count = turns(fleet.members), min(each_side, len(fleet.members) // 3)
    timed = await write_steadily(fleet, list(itertools.islice(order, 2 * count)), _RATE)
    await until(is_idle)
    cpu = usage.cpu_seconds(operator)
    counted = await write_steadily(fleet, [(one, True) for one, _ in itertools.islice(order, count)], _RATE)
    cpu = usage.cpu_seconds(operator) - cpu
    # The API server ignores a webhook that it cannot call, so each write must show its side.
    wrong = sum((b"k8s-aws-v1." in each.kubeconfig) == each.hooked for each in timed + counted)
    return write_figures(timed) | {"cpu_ms": cpu * 1000 / count, "wrong_side": wrong}


def _commands(stage: Stage) -> Figures:
    def seconds(*arguments: str) -> float:
        started = time.monotonic()
        subprocess.run([*CREDHEALER, *arguments], stdout=subprocess.DEVNULL, check=True)
        return time.monotonic() - started

    access = f"--kubeconfig={stage.plane.kubeconfig}"
    commands = {"version_s": ["--version"]} | {f"{one}_s": [one, "-A", access] for one in ("check", "status")}
    return {name: statistics.median(seconds(*one) for _ in range(_TRIES)) for name, one in commands.items()}


async def _measure_fleet(stage: Stage, size: int, options: Options) -> Figures:
    workload, port = await new_workload(stage), free_port()
    fleet = Fleet(workload, stage.session, size, server=own_url(workload))
    await fleet.create_clusters()
    await fleet.create_secrets()
    say(f"issued tokens: {size:,} clusters")
    with noop_webhook(stage) as noop, our_webhook(stage, port):
        started = time.monotonic()
        operator = await stage.start("run", "--issue-tokens", ALLOW, webhook_port=port)
        issued = partial(operator.metric, "credhealer_credential_condition", reason="TokenIssued")
        await until(lambda: issued() == size, interval=max(size / 500, 0.2))
        figures = {"issued_s": time.monotonic() - started}
        await asyncio.to_thread(noop.wait_until_ready)
        await until(partial(operator.metric, "credhealer_webhook_working"))
        figures |= await _rotations(operator, fleet, options.webhook_writes)
        await until(lambda: issued() == size)
        started = time.monotonic()
        await scrape_size(operator)
        figures |= {"scrape_s": time.monotonic() - started} | await asyncio.to_thread(_commands, stage)
        figures["peak_mib"] = usage.peak_mib(operator)
        await asyncio.to_thread(operator.stop)
    return figures | {"floor_cpu_ms": (await account_floor(stage, "keep"))[1] * 1000 / size}


async def measure(stage: Stage, options: Options) -> Figures:
    figures = Figures()
    for size in options.issued_fleets:
        async with new_stage(stage.logs / str(size)) as own:
            found = await _measure_fleet(own, size, options)
        figures |= {f"{name}@{size}": value for name, value in found.items()}
    return figures


def rows(figures: Figures) -> Iterator[Row]:
    for fleet in FleetFigures.by_size(figures):
        # A handful of writes is too few to hold against a target.
        cpu_times, write_times = (_MOST_TIMES_FLOOR, MOST_TIMES_NOOP) if fleet.size >= 1000 else (None, None)
        yield from fleet.row("issued_s", "Start to all tokens issued", "s")
        yield from fleet.against(
            "cpu_ms", "Operator CPU a rotation, issued", "ms", "floor", "floor_cpu_ms", cpu_times
        )
        yield from fleet.against(
            "hooked_p50_ms", "Write through the webhook, issued", "ms", "no-op", "noop_p50_ms", write_times
        )
        yield from fleet.row("wrong_side", "Writes stored with the wrong token", "", 0)
        limit = _MIB if fleet.size <= 1000 else _MIB_ABOVE_1000
        yield from fleet.row("peak_mib", "Operator's peak memory, issued", "MiB", limit)
        for key, what in (
            ("scrape", "A scrape"),
            ("check", "check -A"),
            ("status", "status -A"),
            ("version", "--version"),
        ):
            yield from fleet.row(f"{key}_s", what, "s")


PART = StandalonePart(measure, rows, tools=["helm"])
