"""The HTTP session that kopf is given, which shows what kopf does not tell.

From its requests we learn when a list begins and ends, and so what was deleted meanwhile, and
whether a watch is alive. They also get our credentials and our rate limit.
"""

import asyncio
import contextlib
import json
import random
from collections import defaultdict
from typing import Any

import aiohttp
import kopf

from credhealer.kube.client import NETWORK_ERRORS, Api
from credhealer.kube.errors import KubeError, NotFound, refusal
from credhealer.kube.pages import PageSize, PageTooLarge
from credhealer.kube.resources import Resource, is_older
from credhealer.kube.watching.feed import Feed, WatchEvent

# Short, because every second of blindness is taken from a token's life.
RETRY_DELAY = 1.0


async def pause_before_retry() -> None:
    await asyncio.sleep(RETRY_DELAY * random.uniform(0.5, 1.5))


class _Response(aiohttp.ClientResponse):
    """Hands kopf a page that has been read already, within its bound."""

    page: Any = None

    async def json(self, **options: Any) -> Any:
        page, self.page = self.page, None
        return page or await super().json(**options)


class KopfSession:
    def __init__(self, api: Api, resource: Resource, feeds: list[Feed]) -> None:
        self.must_restart = asyncio.Event()
        self._api, self._resource = api, resource
        self._by_namespace = {feed.namespace: feed for feed in feeds}
        self._by_path = {resource.path(feed.namespace): feed for feed in feeds}
        self._unhandled: dict[Feed, int] = {}  # of the items on each feed's last page
        self._handled: dict[Feed, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(0))
        self._page_sizes: dict[Feed, PageSize] = defaultdict(PageSize)
        self._sessions: list[aiohttp.ClientSession] = []

    async def aclose(self) -> None:
        for session in self._sessions:
            await session.close()

    async def login(self, **_: Any) -> kopf.AiohttpSession:
        session = self._api.connection.open_session(self._observe, _Response)
        self._sessions = [*(old for old in self._sessions if not old.closed), session]
        return kopf.AiohttpSession(server=self._api.server, aiohttp_session=session)

    def admits(self, event: WatchEvent, namespace: str | None, **_: Any) -> bool:
        """The handler's filter, through which every event passes."""
        feed = self._feed_of(namespace)
        if event["type"] is None:
            self._handled[feed].release()
        return feed.admits(event)

    async def handle(self, event: WatchEvent, namespace: str | None, **_: Any) -> None:
        await self._feed_of(namespace).handle(event)

    def _feed_of(self, namespace: str | None) -> Feed:
        return self._by_namespace.get(namespace) or self._by_namespace[None]

    async def _observe(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        path, query = request.url.path, request.url.query
        feed = next((feed for ending, feed in self._by_path.items() if path.endswith(ending)), None)
        if feed is None:
            return await self._send("discover", request, send, None)
        # A list has not ended until its items are handled. Waiting also keeps only one page in memory.
        while self._unhandled.get(feed):
            await self._handled[feed].acquire()
            self._unhandled[feed] -= 1
        if "watch" in query:
            await feed.end_list()
            if feed.has_failed:
                await self._look_for_a_restore(feed, query.get("resourceVersion", ""))
            return await self._send("watch", request, send, feed)
        if "continue" not in query:
            feed.begin_list()
        size = self._page_sizes[feed]
        while True:
            request.url = request.url.update_query(limit=size.limit)
            response = await self._send("list", request, send, feed)
            with contextlib.suppress(PageTooLarge):
                if response.ok and isinstance(response, _Response):
                    response.page = json.loads(await size.read(response))
                    self._unhandled[feed] = len(response.page["items"])
                return response

    async def _look_for_a_restore(self, feed: Feed, since: str) -> None:
        """After a restore of etcd, the server takes a watch from a version yet to come, and sends nothing."""
        named = feed.fields or "metadata.name=credhealer-none"
        try:
            if is_older(await self._api.look_up(self._resource, feed.namespace, named), since):
                self.must_restart.set()
        except NotFound:
            self.must_restart.set()
        except KubeError as error:
            feed.failed(error)
            raise TimeoutError from None  # which kopf takes for a reason to try again

    async def _send(
        self, verb: str, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType, feed: Feed | None
    ) -> aiohttp.ClientResponse:
        while True:
            await self._api.throttle.wait()
            try:
                response = await send(request)
            except NETWORK_ERRORS as error:
                if feed:
                    feed.failed(self._api.unreachable(error))
                raise
            self._api.requests[verb, self._resource.plural, response.status] += 1
            if feed and response.ok:
                feed.reached()
            elif feed:
                # Not the request's own path, which begins with the server's and so may hold a secret.
                feed.failed(refusal(response.status, f"{verb} {self._resource.path(feed.namespace)}"))
            if response.status in (404, 504):  # kopf would go on asking for a removed CRD, or that version
                self.must_restart.set()
            if response.ok or not await self._api.recover(response):
                return response
            response.close()
            await pause_before_retry()
