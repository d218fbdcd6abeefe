"""What it costs to have the webhook carry a link over."""

import asyncio
import itertools
from collections.abc import Iterator
from functools import partial

from e2e.bench import usage
from e2e.bench.parts import FleetPart
from e2e.bench.scale import QUIET, WARM_UP, Run
from e2e.bench.stage import delays
from e2e.bench.targets import FleetFigures, Row, operator_mib
from e2e.bench.webhooks import (
    MOST_TIMES_NOOP,
    Write,
    noop_webhook,
    our_webhook,
    turns,
    write_figures,
    write_steadily,
)
from e2e.local.process import free_port

# Of the writes after which the operator's own writes and its CPU are counted.
_MOST_COUNTED = 100


async def measure(run: Run) -> None:
    """Starts the operator again with its webhook, and leaves it stopped."""
    await run.stop_operator()
    stage, each_side = run.stage, run.options.webhook_writes
    port, order = free_port(), turns(run.fleet.members)
    rate = run.rate_for(WARM_UP + each_side)  # the operator links only what its webhook did not

    async def write(count: int, only_hooked: bool = False) -> list[Write]:
        planned = [(member, hooked or only_hooked) for member, hooked in itertools.islice(order, count)]
        writes = await write_steadily(run.fleet, planned, rate)
        await delays(run.seen.reported_at, [(each.member, each.sent) for each in writes], "reported")
        return writes

    with noop_webhook(stage) as noop, our_webhook(stage, port):
        operator = await run.start_operator(port)
        await asyncio.to_thread(noop.wait_until_ready)
        works = partial(operator.metric, "credhealer_webhook_working")
        await asyncio.to_thread(operator.wait_for, works, "its webhook worked")
        await run.prepare()
        await write(2 * WARM_UP)
        reviews = noop.metric("reviews") or 0
        timed = await write(2 * each_side)
        before, cpu = await stage.writes(), usage.cpu_seconds(operator)
        counted = await write(min(each_side // 2, _MOST_COUNTED), only_hooked=True)
        run.figures["hooked_cpu_ms"] = (usage.cpu_seconds(operator) - cpu) / len(counted) * 1000
        await asyncio.sleep(QUIET)
        run.figures["hooked_writes_per_rotation"] = (await stage.writes() - before) / len(counted)
        # The API server ignores a webhook that it cannot call, so each side must show that it was called.
        expected = sum(not each.hooked for each in timed)
        run.figures["noop_miscounted"] = abs((noop.metric("reviews") or 0) - reviews - expected)
        run.figures["wrong_side"] = sum(
            (b"tokenFile" in each.kubeconfig) != each.hooked for each in timed + counted
        )
        await run.stop_operator()
    run.figures |= write_figures(timed)


def rows(fleet: FleetFigures) -> Iterator[Row]:
    for key, name in (("p50_ms", "median"), ("p99_ms", "p99")):
        measure = f"Write through the webhook, {name}"
        yield from fleet.against(f"hooked_{key}", measure, "ms", "no-op", f"noop_{key}", MOST_TIMES_NOOP)
    yield from fleet.row("wrong_side", "Unlinked through it, or linked without", "", 0)
    yield from fleet.row("noop_miscounted", "Calls of the no-op, missing or extra", "", 0)
    yield from fleet.row("hooked_writes_per_rotation", "Writes a rotation, with the webhook", "", 1)
    yield from fleet.row("hooked_cpu_ms", "Operator CPU a rotation, with the webhook", "ms")
    memory = operator_mib(fleet.size)
    yield from fleet.row("hooked_peak_mib", "Operator's peak memory, with the webhook", "MiB", memory)


PART = FleetPart(30, measure, rows, tools=["helm"])
