"""A connection to one workload cluster, whose address and answers a tenant may control."""

import asyncio
import contextlib
import email.utils
import functools
import json
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from credhealer import __version__
from credhealer.access import tls
from credhealer.access.threads import Threads
from credhealer.core.api.metadata import Manifest
from credhealer.probe.guard import Network, evident_address, permitted
from credhealer.probe.prober import system_resolver
from credhealer.probe.tls import explain
from credhealer.workload.login import Login

if TYPE_CHECKING:
    from kubernetes.aio.client import ApiClient

# Seconds for each request. Cluster API gives its own health check as long.
TIMEOUT = 5.0
# Seconds for all the requests of one connection, so that no server can hold a worker for long.
_DEADLINE = 30.0
# Our largest answer is a list of 100 ServiceAccounts, at about 1 KiB each.
_LARGEST_ANSWER = 256 * 1024
# Seconds of a Retry-After that are obeyed.
_LONGEST_PAUSE = 120
# Without compression, so that the size limit is on what is parsed.
_HEADERS = {
    "Accept": "application/json",
    "Accept-Encoding": "identity",
    "User-Agent": f"credhealer/{__version__}",
}
_GUARDED = (
    "The workload cluster's address is loopback or link-local. To allow it, use the chart's probing.allow."
)

_public_roots = functools.cache(tls.context)


class WorkloadError(Exception):
    """A request failed. Its text goes into a status, so it quotes nothing that the server said."""

    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status  # of the HTTP response, if there was one
        self.retry_after = retry_after  # the seconds that the server asked us to wait


class NotLeading(Exception):
    """A request was not sent, because this replica may no longer work in workload clusters."""


class _Resolver(AbstractResolver):
    """Looks names up on threads of its own, so that a slow zone cannot use up the event loop's."""

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await Threads().call(lambda: system_resolver(host))
        ]

    async def close(self) -> None:
        pass


async def _follow_no_redirect(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    response = await send(request)
    if 300 <= response.status < 400:
        response.close()
        raise WorkloadError("The workload cluster answered with a redirect, which is not followed.")
    return response


class WorkloadCluster:
    def __init__(self, client: "ApiClient", login: Login, may_work_for: Callable[[], float]) -> None:
        self._client, self._login, self._may_work_for = client, login, may_work_for
        self._date = ""

    @property
    def time(self) -> float:
        """The server's own time at its last answer, or 0 if it gave none."""
        date = email.utils.parsedate_tz(self._date)
        return email.utils.mktime_tz(date) if date else 0

    def with_token(self, token: str) -> "WorkloadCluster":
        """Returns a client that sends that token over the same connection.

        If the connection has a client certificate, the server goes by that and ignores the token.
        """
        return WorkloadCluster(self._client, self._login.with_token(token), self._may_work_for)

    async def request(
        self, method: str, path: str, what: str, body: Manifest | None = None, only_metadata: bool = False
    ) -> Manifest:
        """Returns the answer, or raises WorkloadError. `what` completes "a request to" in its message."""
        if (remaining := self._may_work_for()) <= 0:
            raise NotLeading
        headers = _HEADERS | ({"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {})
        if only_metadata:
            headers["Accept"] = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
        if token := self._login.token:
            headers["Authorization"] = f"Bearer {token.strip()}"
        try:
            async with asyncio.timeout(min(TIMEOUT, remaining)):
                answer = await self._client.call_api(method, self._login.server + path, headers, body)
                async with answer.response as response:
                    text = await _read(response)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise WorkloadError(f"The workload cluster cannot be reached: {_cause(error)}") from None
        self._date = response.headers.get("Date", "")
        if not response.ok:
            message = f"The workload cluster answered {response.status} to a request to {what}."
            pause = response.headers.get("Retry-After", "")[:9]
            raise WorkloadError(
                message, response.status, min(int(pause), _LONGEST_PAUSE) if pause.isdecimal() else 0
            )
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(text), dict):
                return parsed
        raise WorkloadError("What answers at the workload cluster's address is not a Kubernetes API server.")

    async def get(self, path: str, kind: str) -> Manifest | None:
        """Returns the object, or None if there is none."""
        return await self._unless_absent("GET", path, f"read a {kind}")

    async def delete(self, path: str, kind: str) -> None:
        await self._unless_absent("DELETE", path, f"delete a {kind}")

    async def _unless_absent(self, method: str, path: str, what: str) -> Manifest | None:
        try:
            return await self.request(method, path, what)
        except WorkloadError as error:
            if error.status == 404:
                return None
            raise


Connector = Callable[[Login], contextlib.AbstractAsyncContextManager[WorkloadCluster]]


async def _read(response: aiohttp.ClientResponse) -> bytes:
    text = b""
    async for chunk in response.content.iter_any():
        if len(text := text + chunk) > _LARGEST_ANSWER:
            raise WorkloadError(f"The workload cluster's answer is over {_LARGEST_ANSWER // 1024} KiB.")
    return text


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"it gave no answer within {TIMEOUT:g} s."
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return explain(error.certificate_error)  # type: ignore[arg-type]
    if isinstance(error, aiohttp.ClientSSLError):
        return explain(error.os_error)
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its name does not resolve."
    if isinstance(error, aiohttp.ClientConnectorError):
        return "it refused the connection, or there is no route to it."
    return "its answer broke off."


@contextlib.asynccontextmanager
async def connect(
    login: Login, allowed: Sequence[Network], may_work_for: Callable[[], float] = lambda: TIMEOUT
) -> AsyncIterator[WorkloadCluster]:
    """Gives a client that dials no loopback or link-local address outside `allowed`. Raises WorkloadError.

    `may_work_for` gives the seconds left in which requests may be made. After that they raise NotLeading.
    """
    # Imported here, so that an install that issues no token does not pay for the memory.
    from kubernetes.aio.client import ApiClient, Configuration

    was_guarded = False

    def guarded_socket(target: aiohttp.AddrInfoType) -> socket.socket:
        nonlocal was_guarded
        family, kind, protocol, _, (host, *_) = target
        if not ((address := evident_address(str(host))) and permitted(address, allowed)):
            was_guarded = True
            raise PermissionError
        return socket.socket(family, kind, protocol)

    try:
        is_public = not (login.ca or login.certificate)
        context = _public_roots() if is_public else tls.context(login.ca, login.certificate, login.key)
    except tls.Unusable as error:
        raise WorkloadError(f"The kubeconfig's {error}") from None
    # The library builds a context of its own, which goes unused. With no CA it would load every public one.
    configuration = Configuration(ca_cert_data=next(iter(tls.certificates_in(login.ca)), None))
    configuration.tls_server_name, configuration.proxy = login.tls_name or None, None
    connector = aiohttp.TCPConnector(ssl=context, resolver=_Resolver(), socket_factory=guarded_socket)
    configuration.client_session_kwargs = {
        "connector": connector,
        "middlewares": (_follow_no_redirect,),
        "trust_env": False,
        "auto_decompress": False,
        "read_bufsize": 2**16,
    }
    try:
        async with connector, ApiClient(configuration) as client:
            try:
                async with asyncio.timeout(_DEADLINE):
                    yield WorkloadCluster(client, login, may_work_for)
            except TimeoutError:
                raise WorkloadError(f"The workload cluster took over {_DEADLINE:g} s in all.") from None
            except (LookupError, TypeError, AttributeError, OverflowError):
                raise WorkloadError(
                    "The workload cluster's answer is not that of a Kubernetes API server."
                ) from None
    except WorkloadError as error:
        if was_guarded and not error.status:
            raise WorkloadError(_GUARDED) from None
        raise
