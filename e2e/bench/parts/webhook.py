"""Times a provider's writes through credhealer's webhook, in turn with one that does nothing."""

import asyncio
import itertools
import random
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import orjson

from e2e import ROOT
from e2e.bench import usage
from e2e.bench.fleet import Fleet, Member
from e2e.bench.parts import FleetPart
from e2e.bench.scale import QUIET, WARM_UP, Run
from e2e.bench.stage import Stage, delays
from e2e.bench.targets import Figures, FleetFigures, Row, operator_mib, p99_ms
from e2e.local import webhook
from e2e.local.manifests import encode, secret_value
from e2e.local.process import free_port
from e2e.local.services import Service

_MOST_TIMES_NOOP = 1.5
# Of the writes after which the operator's own writes and its CPU are counted.
_MOST_COUNTED = 100
# A write's field manager decides which webhook the API server calls. The names are as long as each other.
_MANAGERS = {True: "ours", False: "noop"}
_IS_NOOP = f"has(request.options.fieldManager) && request.options.fieldManager == '{_MANAGERS[False]}'"

Turn = tuple[Member, bool]  # and whether its write goes through credhealer's webhook


class Write(NamedTuple):
    member: Member
    hooked: bool
    sent: float
    seconds: float
    linked: bool  # in the API server's answer


@contextmanager
def _registered(stage: Stage, name: str, port: int, condition: str, ca: bytes = b"") -> Iterator[None]:
    """Registers the chart's configuration for that port, narrowed to the writes that meet `condition`."""
    configuration = stage.install.register_webhook(port, name)
    for hook in configuration["webhooks"]:
        hook.setdefault("matchConditions", []).append({"name": "side", "expression": condition})
        if ca:
            hook["clientConfig"]["caBundle"] = encode(ca)
    stage.api.update(configuration)
    yield
    stage.api.delete(webhook.KIND, None, configuration["metadata"]["name"])


@contextmanager
def _noop_webhook(stage: Stage) -> Iterator[Service]:
    """Runs and registers the webhook that does nothing."""
    port, pem_file = free_port(), stage.folder / "noop.pem"
    pem_file.write_bytes(b"".join(stage.plane.authority.server("127.0.0.1")))
    command = [sys.executable, "-m", "e2e.bench.noop_webhook", str(pem_file), str(port)]
    with (
        Service(command, stage.logs / "noop-webhook.log", cwd=ROOT) as service,
        _registered(stage, "noop", port, _IS_NOOP, stage.plane.ca),
    ):
        yield service


def turns(members: Sequence[Member]) -> Iterator[Turn]:
    """Over the whole fleet, in a mixed order. The sides alternate, and so does each Secret between them."""
    mixed = random.Random(1).sample(members, len(members))
    while True:
        for first in (0, 1):
            yield from ((member, n % 2 == 0) for n, member in enumerate(mixed, first))


async def write_steadily(fleet: Fleet, planned: Sequence[Turn], rate: float) -> list[Write]:
    async def write(member: Member, hooked: bool) -> Write:
        sent, answer = await fleet.write_token(member, f"?fieldManager={_MANAGERS[hooked]}")
        seconds = time.monotonic() - sent
        return Write(member, hooked, sent, seconds, b"tokenFile" in secret_value(orjson.loads(answer)))

    start, writes = time.monotonic(), []
    async with asyncio.TaskGroup() as tasks:
        for number, turn in enumerate(planned):
            await asyncio.sleep(start + number / rate - time.monotonic())
            writes.append(tasks.create_task(write(*turn)))
    return [task.result() for task in writes]


def write_figures(writes: Sequence[Write]) -> Figures:
    figures: Figures = {}
    for side, hooked in (("hooked", True), ("noop", False)):
        seconds = [write.seconds for write in writes if write.hooked == hooked]
        figures |= {f"{side}_p50_ms": statistics.median(seconds) * 1000, f"{side}_p99_ms": p99_ms(seconds)}
    return figures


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

    with _noop_webhook(stage) as noop, _registered(stage, "credhealer", port, f"!({_IS_NOOP})"):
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
        run.figures["wrong_side"] = sum(each.linked != each.hooked for each in timed + counted)
        await run.stop_operator()
    run.figures |= write_figures(timed)


def rows(fleet: FleetFigures) -> Iterator[Row]:
    for key, name in (("p50_ms", "median"), ("p99_ms", "p99")):
        measure = f"Write through the webhook, {name}"
        yield from fleet.against(f"hooked_{key}", measure, "ms", "no-op", f"noop_{key}", _MOST_TIMES_NOOP)
    yield from fleet.row("wrong_side", "Unlinked through it, or linked without", "", 0)
    yield from fleet.row("noop_miscounted", "Calls of the no-op, missing or extra", "", 0)
    yield from fleet.row("hooked_writes_per_rotation", "Writes a rotation, with the webhook", "", 1)
    yield from fleet.row("hooked_cpu_ms", "Operator CPU a rotation, with the webhook", "ms")
    memory = operator_mib(fleet.size)
    yield from fleet.row("hooked_peak_mib", "Operator's peak memory, with the webhook", "MiB", memory)


PART = FleetPart(30, measure, rows, tools=["helm"])
