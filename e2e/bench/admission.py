"""Times a provider's writes through the webhook, in turn with writes that pass it by."""

import asyncio
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import orjson

from e2e.bench.fleet import Fleet, Member
from e2e.bench.stage import Stage
from e2e.local import webhook
from e2e.local.manifests import secret_value

# The API server calls no webhook for the second field manager. The names are as long as each other.
_MANAGERS = {True: "hooked", False: "direct"}
_NOT_DIRECT = f"!has(request.options.fieldManager) || request.options.fieldManager != '{_MANAGERS[False]}'"


Turn = tuple[Member, bool]  # and whether its write goes through the webhook


class Write(NamedTuple):
    member: Member
    hooked: bool
    sent: float
    seconds: float
    linked: bool  # in the API server's answer


@contextmanager
def registered(stage: Stage, port: int) -> Iterator[None]:
    api, configuration = stage.api, stage.install.register_webhook(port)
    for hook in configuration["webhooks"]:
        hook.setdefault("matchConditions", []).append({"name": "not-direct", "expression": _NOT_DIRECT})
    api.update(configuration)
    yield
    api.delete(webhook.KIND, None, configuration["metadata"]["name"])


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
