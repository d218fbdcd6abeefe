"""A small blocking client for the Kubernetes API. No error from it carries a response's body."""

import http.client
import json
import os
import socket
import ssl
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import unquote, urlencode

from credhealer import __version__
from credhealer.access.config import NoAccess
from credhealer.access.headers import basic
from credhealer.access.loader import RELOAD_SECONDS, ApiAccess, load
from credhealer.agent.clock import ServerClock
from credhealer.agent.stream import Manifest, Stream

LONGEST_ANSWER = 2**21  # in bytes, for `call`, which fetches only Leases and empty lists


class Failure(Exception):
    """A request failed. The text is safe to log, and `status` is 0 if there was no response."""

    def __init__(self, text: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(text)
        self.text, self.status, self.retry_after = text, status, retry_after


def refusal(status: int, retry_after: float = 0) -> Failure:
    remedy = {401: "; check the agent's own credential", 403: "; grant that to the agent's account"}
    return Failure(f"the API server answered {status}{remedy.get(status, '')}", status, retry_after)


class AgentLogin:
    """Caches the connection settings, and reloads them when the credential expires or a request fails."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._source = kubeconfig, context
        self._lock = threading.Lock()
        self._access: ApiAccess | None = None
        self._loaded = 0.0

    def get(self) -> ApiAccess:
        if (last := self._access) and last.has_expired:
            self.doubt()
        with self._lock:
            if self._access is None:
                try:
                    self._access, self._loaded = load(*self._source), time.monotonic()
                except NoAccess as error:
                    raise Failure(error.args[0]) from None
            return self._access

    def doubt(self) -> None:
        with self._lock:
            if time.monotonic() - self._loaded > RELOAD_SECONDS:
                self._access = None


class _Connection(http.client.HTTPConnection):
    def __init__(self, way: ApiAccess, timeout: float) -> None:
        host, port = way.server.hostname or "", way.server.port or (443 if way.tls else 80)
        self.way = way
        if not way.proxy:
            super().__init__(host, port, timeout)
            return
        if way.proxy.scheme != "http":
            raise NoAccess("the agent can use only an http:// proxy; change proxy-url, or set NO_PROXY")
        super().__init__(way.proxy.hostname or "", way.proxy.port or 80, timeout)
        login = basic(unquote(way.proxy.username or ""), unquote(way.proxy.password or ""))
        self.set_tunnel(host, port, {"Proxy-Authorization": login} if way.proxy.username else {})

    def connect(self) -> None:
        super().connect()
        if self.way.tls:
            name = self.way.tls_name or self.way.server.hostname
            self.sock = self.way.tls.wrap_socket(self.sock, server_hostname=name)


class Api:
    """An API client with one keep-alive connection, for use by one thread.

    `timeout` limits each wait for data, not a whole request.
    """

    def __init__(self, login: AgentLogin, timeout: float, clock: ServerClock | None = None) -> None:
        self.login = login
        self._clock = clock
        self._timeout = timeout
        self._connection: _Connection | None = None

    def call(self, method: str, path: str, body: Manifest | None = None, **query: object) -> Manifest:
        with self._exchange(method, path, query, body) as response:
            content = response.read(LONGEST_ANSWER)
            if not response.isclosed():
                raise Failure("the API server's answer was too large")
            return dict(json.loads(content))

    def secrets(self, path: str, metadata: Manifest, **query: object) -> Generator[Manifest, None, None]:
        """Yields the Secrets of one page as they arrive, and puts the page's metadata into `metadata`."""
        with self._exchange("GET", path, query, None) as response:
            yield from Stream(response.read).items(metadata)

    def watch(self, path: str, **query: object) -> Generator[Manifest, None, None]:
        """Yields an empty event once the server accepts the watch, and then each watch event.

        It returns only if the server closes the watch cleanly, and otherwise raises Failure.
        """
        with self._exchange("GET", path, {"watch": "true", **query}, None) as response:
            yield {}
            yield from Stream(response.read1).events()

    @contextmanager
    def _exchange(
        self, method: str, path: str, query: dict[str, object], body: Manifest | None
    ) -> Iterator[http.client.HTTPResponse]:
        finished = False
        try:
            response = self._send(method, f"{path}?{urlencode(query)}" if query else path, body)
            if response.status >= 300:
                if response.status == 401:
                    self.login.doubt()
                delay = response.getheader("Retry-After", "")
                raise refusal(response.status, float(delay) if delay.isdecimal() else 0)
            if self._clock:
                self._clock.set(response.getheader("Date", ""))
            yield response
            finished = True
        except NoAccess as error:
            self.login.doubt()
            raise Failure(error.args[0]) from None
        except (OSError, http.client.HTTPException, ValueError, TypeError) as error:
            self.login.doubt()
            raise Failure(_describe(error)) from None
        finally:
            if not finished:
                self.close()

    def _send(self, method: str, target: str, body: Manifest | None) -> http.client.HTTPResponse:
        way = self.login.get()
        if self._connection and self._connection.way is way:
            with suppress(ConnectionError, ssl.SSLEOFError):  # the server may have closed it while idle
                return _request(self._connection, method, target, body)
        self.close()
        self._connection = _Connection(way, self._timeout)
        return _request(self._connection, method, target, body)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


def _request(
    connection: _Connection, method: str, target: str, body: Manifest | None
) -> http.client.HTTPResponse:
    server = connection.way.server
    content = json.dumps(body).encode() if body else None
    headers = [
        ("Host", server.netloc.rpartition("@")[2]),
        ("Accept", "application/json"),
        ("User-Agent", f"credhealer-agent/{__version__}"),
        *connection.way.headers(),
    ]
    if content:
        headers += [("Content-Type", "application/json"), ("Content-Length", str(len(content)))]
    connection.putrequest(method, server.path + target, skip_host=True)
    for name, value in headers:
        connection.putheader(name, value)
    connection.endheaders(content)
    return connection.getresponse()


def _describe(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return "the API server's certificate is not trusted; check the CA and the server's name"
    if isinstance(error, socket.gaierror):
        return "the API server's name does not resolve"
    if isinstance(error, TimeoutError):
        return "the API server went silent"
    if isinstance(error, OSError) and not isinstance(error, ssl.SSLError) and error.errno:
        return f"the API server cannot be reached ({os.strerror(error.errno)})"
    return f"the exchange with the API server broke off ({type(error).__name__})"
