"""Reads an object again when the handler of its event has failed, since kopf would not retry it."""

import asyncio
import contextlib

from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError
from credhealer.kube.watching.feed import Feed, deletion

_FIRST_DELAY, _LONGEST_DELAY = 0.5, 30.0
# Between two objects, so that many failing ones leave the API server to the watches.
_SPACING = 0.05


async def redeliver(api: Api, feed: Feed) -> None:
    """Runs until it is cancelled, and backs off while any object keeps failing."""
    while True:
        await feed.handler_has_failed.wait()
        feed.handler_has_failed.clear()
        delay = _FIRST_DELAY
        while feed.unhandled:
            await asyncio.sleep(delay)
            delay = min(delay * 2, _LONGEST_DELAY)
            for key in list(feed.unhandled):
                with contextlib.suppress(KubeError):  # the feed's own watch reports on that
                    await _read_again(api, feed, key)
                await asyncio.sleep(_SPACING)


async def _read_again(api: Api, feed: Feed, key: str) -> None:
    namespace, _, name = key.partition("/")
    fields = ",".join(filter(None, (feed.fields, f"metadata.name={name}")))
    found = [item async for item in api.list(feed.resource, namespace, feed.labels, fields)]
    if key not in feed.unhandled:  # a newer event has been handled meanwhile
        return
    kind = feed.unhandled[key]
    if not found:
        await feed.handle(deletion(key))
    # A list leaves the kind off its items, and kopf fills it in.
    elif feed.admits(event := {"type": "MODIFIED", "object": {"kind": kind, **found[0]}}):
        await feed.handle(event)
