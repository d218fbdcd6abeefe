"""The `kubernetes` library's asynchronous transport, with credentials that can be read again."""

import contextlib
import ssl
import time

import aiohttp
from kubernetes.aio.client.rest import RESTClientObject
from yarl import URL

from credhealer import __version__
from credhealer.kube.access import Access, discard_key_files, load_access
from credhealer.kube.errors import AccessError

USER_AGENT = f"credhealer/{__version__}"
# Rereading credentials can run a plugin, so a burst of 401s does it once.
_RELOAD_SPACING = 1.0


class Connection(RESTClientObject):
    """Every `Api` that is made from one `connect` shares this."""

    def __init__(self, access: Access, kubeconfig: str | None, context: str | None) -> None:
        self.access = access
        self._source = (kubeconfig, context)
        self._loaded = time.monotonic()
        access.configuration.client_session_kwargs = {
            "trust_env": False,
            "read_bufsize": 2**16,
            "cookie_jar": aiohttp.DummyCookieJar(),
        }
        access.configuration.connection_pool_maxsize = 0  # each watch holds a connection
        access.configuration.disable_strict_ssl_verification = True  # as Go: old CAs lack key identifiers
        try:
            super().__init__(access.configuration)
        except (ssl.SSLError, OSError):
            raise AccessError(
                "The kubeconfig's certificates cannot be loaded: run `credhealer check` on it to see why."
            ) from None
        finally:
            discard_key_files()
        self.pool_manager = self._session = self._create_pool_manager()

    def open_session(self, observe: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        """A session of its own for kopf, with our credentials, TLS and proxy. `observe` wraps each request."""

        async def authenticate(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            request.headers.update(self.headers())
            request.server_hostname = self.configuration.tls_server_name
            return await send(request)

        connector = aiohttp.TCPConnector(limit=0, ssl=self.ssl_context)
        return aiohttp.ClientSession(
            connector=connector, proxy=self.proxy, middlewares=(observe, authenticate)
        )

    def headers(self) -> dict[str, str]:
        authorization = self.access.authorization
        return {"User-Agent": USER_AGENT, **({"Authorization": authorization} if authorization else {})}

    async def send(
        self, method: str, url: URL, data: bytes | None, content_type: str, timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        """Unlike the library's `request`, it takes JSON that is already encoded, by a faster encoder."""
        return await self._session.request(
            method,
            url,
            data=data,
            headers={**self.headers(), "Content-Type": content_type},
            timeout=timeout,
            proxy=self.proxy,
            server_hostname=self.configuration.tls_server_name,
        )

    async def reload_credentials(self) -> None:
        """Picks up a rotated ServiceAccount token, or a plugin's next one. The server stays the same."""
        if time.monotonic() - self._loaded < _RELOAD_SPACING:
            return
        self._loaded = time.monotonic()
        with contextlib.suppress(AccessError):
            fresh = (await load_access(*self._source)).configuration
            discard_key_files()
            if fresh.host == self.access.configuration.host:
                self.access.configuration.api_key = fresh.api_key
