"""HTTP sessions that carry the current credentials, which are loaded again once expired or refused."""

import asyncio
import logging
import time
from collections.abc import Callable
from ssl import SSLContext
from typing import Any

import aiohttp
from yarl import URL

from credhealer import __version__
from credhealer.access.config import NoAccess
from credhealer.access.loader import RELOAD_SECONDS, ApiAccess
from credhealer.access.threads import Threads

log = logging.getLogger(__name__)


class Connection:
    """Every `Api` that is made from one `connect` shares this."""

    def __init__(self, access: ApiAccess, load: Callable[[], ApiAccess]) -> None:
        self.access = access
        self._origin = URL(access.server.geturl()).origin()
        self._load, self._loaded = load, time.monotonic()
        self._reloading: asyncio.Task[None] | None = None
        self.session = self.open_session()

    def open_session(
        self,
        observe: aiohttp.ClientMiddlewareType | None = None,
        response_class: type[aiohttp.ClientResponse] = aiohttp.ClientResponse,
    ) -> aiohttp.ClientSession:
        """Returns a new session. In kopf's, `observe` wraps each request."""
        connection = self

        class Request(aiohttp.ClientRequest):
            """Uses the current TLS context, so that no connection with a replaced certificate is used
            again."""

            @property
            def ssl(self) -> SSLContext | bool:
                return connection.access.tls or True

            @property
            def connection_key(self) -> Any:
                return super().connection_key._replace(ssl=self.ssl)

        async def refresh(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> Any:
            await self.refresh()
            return await send(request)

        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # each watch holds a connection
            proxy=self.access.proxy.geturl() if self.access.proxy else None,
            headers={"User-Agent": f"credhealer/{__version__}"},
            cookie_jar=aiohttp.DummyCookieJar(),
            request_class=Request,
            response_class=response_class,
            middlewares=(observe, refresh, self._authenticate) if observe else (self._authenticate,),
        )

    async def _authenticate(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> Any:
        if request.url.origin() == self._origin:  # a redirect elsewhere gets no token
            request.headers.update(self.access.headers())
            request.server_hostname = self.access.tls_name
        return await send(request)

    async def refresh(self, *, was_refused: bool = False) -> None:
        if was_refused or self.access.has_expired:
            if not self._reloading and time.monotonic() - self._loaded > RELOAD_SECONDS:
                self._reloading = asyncio.create_task(self._reload())
            if self._reloading:
                await asyncio.shield(self._reloading)

    async def _reload(self) -> None:
        try:
            fresh = await Threads().call(self._load)
            if fresh.server == self.access.server:  # a person may have switched context meanwhile
                self.access = fresh
        except NoAccess as error:
            log.warning("keeping the last credential. %s", error.args[0])
        finally:
            self._reloading, self._loaded = None, time.monotonic()
