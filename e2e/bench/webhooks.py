"""Sends a provider's writes through credhealer's webhook, in turn with one that does nothing."""

import asyncio
import random
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

import orjson

from e2e import ROOT
from e2e.bench.fleet import Fleet, Member
from e2e.bench.stage import Stage
from e2e.bench.targets import Figures, p99_ms
from e2e.local import webhook
from e2e.local.manifests import encode, secret_value
from e2e.local.process import free_port
from e2e.local.services import Service

MOST_TIMES_NOOP = 1.5
# A write's field manager decides which webhook the API server calls. The names are as long as each other.
_MANAGERS = {True: "ours", False: "noop"}
_IS_NOOP = f"has(request.options.fieldManager) && request.options.fieldManager == '{_MANAGERS[False]}'"

Turn = tuple[Member, bool]  # and whether its write goes through credhealer's webhook


class Write(NamedTuple):
    member: Member
    hooked: bool
    sent: float
    seconds: float
    kubeconfig: bytes  # as it was stored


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


def our_webhook(stage: Stage, port: int) -> AbstractContextManager[None]:
    """Registers credhealer's webhook for every write that does not go through the other one."""
    return _registered(stage, "credhealer", port, f"!({_IS_NOOP})")


@contextmanager
def noop_webhook(stage: Stage) -> Iterator[Service]:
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
        return Write(member, hooked, sent, seconds, secret_value(orjson.loads(answer)))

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
