"""The HTTP session that kopf is given, which shows what kopf does not tell.

From its requests we learn when a list begins and ends, and so what was deleted meanwhile, and
whether a watch is alive. They also get our credentials and our rate limit.
"""

import asyncio
from typing import Self

import aiohttp

from credhealer.kube.client import NETWORK_ERRORS, Api
from credhealer.kube.errors import refusal
from credhealer.kube.feed import Feed
from credhealer.kube.resources import Manifest, Resource
from credhealer.kube.watch import pause_before_retry

# kopf passes an object from task to task; within this many turns of the loop it has reached our handler.
_TURNS_TO_DRAIN = 50


class Observer:
    def __init__(self, api: Api, resource: Resource, feeds: list[Feed]) -> None:
        self.server = api.server
        self.resource_gone: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._api, self._resource = api, resource
        self._by_namespace = {feed.namespace: feed for feed in feeds}
        self._listing: set[Feed] = set()
        self._delivered = 0
        self._sessions: list[aiohttp.ClientSession] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for session in self._sessions:
            await session.close()

    def open_session(self) -> aiohttp.ClientSession:
        session = self._api.connection.open_session(self._observe)
        self._sessions = [*(old for old in self._sessions if not old.closed), session]
        return session

    def deliver(self, event_type: str | None, manifest: Manifest) -> None:
        self._delivered += event_type is None
        feed = self._by_namespace.get(manifest["metadata"]["namespace"]) or self._by_namespace[None]
        feed.deliver(event_type, manifest)

    async def _observe(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        feed, query = self._feed_at(request.url.path), request.url.query
        verb = "watch" if "watch" in query else "list" if feed else "discover"
        if feed and (verb == "watch" or "continue" in query):
            await self._drain(feed)
        if feed and verb == "list" and "continue" not in query:
            self._listing.add(feed)
            feed.begin_list()
        elif feed and verb == "watch" and feed in self._listing:
            self._listing.remove(feed)
            feed.end_list()
        while True:
            response = await self._send(request, send, feed)
            self._api.requests[verb, self._resource.plural, response.status] += 1
            if feed and response.status < 300:
                feed.reached()
            elif feed:
                feed.failed(refusal(response.status, f"{verb} {request.url.path}"))
            # kopf would go on asking for a removed CRD, or for a version from before etcd's restore.
            if response.status in (404, 504) and not self.resource_gone.done():
                self.resource_gone.set_result(None)
            if response.status < 300 or not await self._api.recover(response):
                return response
            response.close()
            await pause_before_retry()

    async def _send(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType, feed: Feed | None
    ) -> aiohttp.ClientResponse:
        await self._api.throttle.wait()
        try:
            return await send(request)
        except NETWORK_ERRORS as error:
            if feed:
                feed.failed(self._api.unreachable(error))
            raise

    def _feed_at(self, path: str) -> Feed | None:
        feeds = self._by_namespace.items()
        return next(
            (feed for namespace, feed in feeds if path.endswith(self._resource.path(namespace))), None
        )

    async def _drain(self, feed: Feed) -> None:
        """Waits until the listed objects have all been handled, which also keeps one page in memory."""
        delivered = None
        while feed in self._listing and delivered != self._delivered:
            delivered = self._delivered
            for _ in range(_TURNS_TO_DRAIN):
                await asyncio.sleep(0)
