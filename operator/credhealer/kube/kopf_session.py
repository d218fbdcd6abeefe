"""The HTTP session that kopf logs in with.

It gives kopf's requests our credentials, our rate limit and pages of a bounded size. kopf has no hook for the
start and end of a list, or for a failed watch, so the session also reports those to each `Watch`.
"""

import asyncio
import contextlib
import json
from collections import defaultdict
from typing import Any

import aiohttp
import kopf

from credhealer.kube.client import NETWORK_ERRORS, Api
from credhealer.kube.errors import KubeError, NotFound, refusal
from credhealer.kube.pages import PageSize, PageTooLarge
from credhealer.kube.resources import Resource
from credhealer.kube.tasks import pause_before_retry
from credhealer.kube.watch import Watch, WatchEvent


class _Response(aiohttp.ClientResponse):
    """Hands kopf a page that has already been read, within its size limit."""

    page: Any = None

    async def json(self, **options: Any) -> Any:
        page, self.page = self.page, None
        return page or await super().json(**options)


class KopfSession:
    """Serves one run of kopf. `watches` maps each watch to the version of its resource that is served."""

    def __init__(self, api: Api, watches: dict[Watch, Resource]) -> None:
        self.must_restart = asyncio.Event()
        self._api, self._served = api, watches
        self._by_scope = {(served.plural, watch.namespace): watch for watch, served in watches.items()}
        self._undelivered: dict[Watch, int] = {}  # of the items on each watch's last page
        self._delivered: dict[Watch, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(0))
        self._page_sizes: dict[Watch, PageSize] = defaultdict(PageSize)
        self._sessions: list[aiohttp.ClientSession] = []

    async def aclose(self) -> None:
        for session in self._sessions:
            await session.close()

    def open(self) -> kopf.AiohttpSession:
        session = self._api.connection.open_session(self._observe, _Response)
        self._sessions = [*(old for old in self._sessions if not old.closed), session]
        return kopf.AiohttpSession(server=self._api.server, aiohttp_session=session)

    async def deliver(self, plural: str, namespace: str | None, event: WatchEvent) -> None:
        """Passes one of kopf's events to its watch."""
        watch = self._by_scope.get((plural, namespace)) or self._by_scope.get((plural, None))
        if watch is None:  # its CRD came between our discovery and kopf's
            self.must_restart.set()
            return
        await watch.deliver(event)
        if event["type"] is None:
            self._delivered[watch].release()

    async def _observe(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        path, query = request.url.path, request.url.query
        paths = ((watch, served.path(watch.namespace)) for watch, served in self._served.items())
        watch = next((watch for watch, ending in paths if path.endswith(ending)), None)
        if watch is None:
            return await self._send("discover", request, send, None)
        # A list has not ended until its items are handled. Waiting also keeps only one page in memory.
        while self._undelivered.get(watch):
            await self._delivered[watch].acquire()
            self._undelivered[watch] -= 1
        if "watch" in query:
            await watch.end_list()
            if watch.has_failed:
                await self._look_for_a_restore(watch, query.get("resourceVersion", ""))
            return await self._send("watch", request, send, watch)
        if "continue" not in query:
            watch.begin_list()
        size = self._page_sizes[watch]
        while True:
            request.url = request.url.update_query(limit=size.limit)
            response = await self._send("list", request, send, watch)
            with contextlib.suppress(PageTooLarge):
                if response.ok and isinstance(response, _Response):
                    response.page = json.loads(await size.read(response))
                    self._undelivered[watch] = len(response.page["items"])
                return response

    async def _look_for_a_restore(self, watch: Watch, version: str) -> None:
        try:
            if await watch.was_restored(self._api, self._served[watch], version):
                self.must_restart.set()
        except NotFound:
            self.must_restart.set()
        except KubeError as error:
            watch.note_failure(error)
            raise TimeoutError from None  # which kopf takes for a reason to try again

    async def _send(
        self, verb: str, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType, watch: Watch | None
    ) -> aiohttp.ClientResponse:
        while True:
            await self._api.throttle.wait()
            try:
                response = await send(request)
            except NETWORK_ERRORS as error:
                for one in self._affected(watch):
                    one.note_failure(self._api.unreachable(error))
                raise
            self._api.requests[verb, watch.resource.plural if watch else "secrets", response.status] += 1
            if watch and response.ok:
                watch.note_success()
            for one in () if response.ok else self._affected(watch):
                # Not the request's own path, which begins with the server's and so may hold a secret.
                one.note_failure(refusal(response.status, f"{verb} {self._served[one].path(one.namespace)}"))
            if response.status in (404, 504):  # kopf would go on asking for a removed CRD, or that version
                self.must_restart.set()
            if response.ok or not await self._api.recover(response):
                return response
            response.close()
            await pause_before_retry()

    def _affected(self, watch: Watch | None) -> list[Watch]:
        """Returns the watches that a failed request holds up. kopf starts none until discovery succeeds."""
        return [watch] if watch else list(self._served)
