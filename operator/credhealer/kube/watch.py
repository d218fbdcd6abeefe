"""List and watch, for ever: through errors, compaction, and a CRD that comes and goes."""

import asyncio
import random
from collections.abc import Awaitable, Callable

from credhealer.kube.client import Api
from credhealer.kube.errors import ApiError, KubeError, refusal
from credhealer.kube.feed import Feed
from credhealer.kube.resources import Resource, is_older

# Discovery needs no rights, unlike a watch on CRDs, and costs the server next to nothing.
_DISCOVERY_INTERVAL = 3.0
# Short, because every second of blindness is taken from a token's life.
RETRY_DELAY = 1.0


async def pause_before_retry() -> None:
    await asyncio.sleep(RETRY_DELAY * random.uniform(0.5, 1.5))


async def whenever_served(api: Api, feeds: list[Feed], stream: Callable[[Resource], Awaitable[None]]) -> None:
    """Runs `stream` while the feeds' resource exists, and again each time that it ends."""
    while True:
        try:
            served = await api.discover(feeds[0].resource)
            if served is None:
                for feed in feeds:
                    await feed.absent()
                await asyncio.sleep(_DISCOVERY_INTERVAL)
                continue
            for feed in feeds:
                feed.found()
            await stream(served)
        except KubeError as error:
            for feed in feeds:
                feed.failed(error)
        await pause_before_retry()


async def has_gone_back(api: Api, feed: Feed, resource: Resource, since: str) -> bool:
    """Whether etcd was restored. The server takes a watch from a version yet to come, and sends nothing."""
    one_look_up = feed.fields or "metadata.name=credhealer-none"
    return is_older(await anext(api.pages(resource, feed.namespace, fields=one_look_up)), since)


async def follow(api: Api, feed: Feed) -> None:
    """Keeps the feed current until it is cancelled."""

    async def stream(resource: Resource) -> None:
        await _watch(api, feed, resource, since=await _list(api, feed, resource))

    await whenever_served(api, [feed], stream)


async def _list(api: Api, feed: Feed, resource: Resource) -> str:
    feed.begin_list()
    version = ""
    async for page in api.pages(resource, feed.namespace, feed.labels, feed.fields):
        version = page["metadata"]["resourceVersion"]
        for item in page.pop("items") or ():  # popped, so that it is freed before the next page comes
            await feed.deliver({"type": None, "object": item})
    feed.reached()
    await feed.end_list()
    return version


async def _watch(api: Api, feed: Feed, resource: Resource, since: str) -> None:
    """Returns when only a new list can tell what has changed."""
    while True:
        try:
            if feed.has_failed and await has_gone_back(api, feed, resource, since):
                return
            async with api.watch(resource, feed.namespace, since, feed.labels, feed.fields) as events:
                feed.reached()
                async for event in events:
                    manifest = event["object"]
                    if event["type"] == "ERROR":
                        raise refusal(manifest.get("code", 500), f"watch {resource.plural}")
                    since = manifest["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        await feed.deliver(event)
            await asyncio.sleep(0.05)  # a server that is shutting down ends each watch at once
        except KubeError as error:
            feed.failed(error)
            # The CRD is gone; or our version is too old, or too new.
            if isinstance(error, ApiError) and error.status in (404, 410, 504):
                return
            await pause_before_retry()
