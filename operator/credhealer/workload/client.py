"""A connection to one workload cluster, whose address and answers a tenant may control."""

import asyncio
import contextlib
import functools
import json
import socket
from collections.abc import AsyncIterator, Sequence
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
# Our largest answer is a list of one ServiceAccount's RoleBindings, at about 1 KiB each.
_LARGEST_ANSWER = 256 * 1024
_GUARDED = (
    "The workload cluster's address is loopback or link-local. To allow it, use the chart's probing.allow."
)

_public_roots = functools.cache(tls.context)


class WorkloadError(Exception):
    """A request failed. Its text goes into a status, so it quotes nothing that the server said."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status  # of the HTTP response, if there was one
        self.may_have_written = False  # before it failed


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
    def __init__(self, client: "ApiClient", login: Login) -> None:
        self._client, self._server, self.has_sent_a_write = client, login.server, False
        self._headers = {"Accept": "application/json", "User-Agent": f"credhealer/{__version__}"}
        self._headers |= {"Accept-Encoding": "identity"}  # so that the size limit is on what is parsed
        if login.token:
            self._headers["Authorization"] = f"Bearer {login.token.strip()}"

    async def request(self, method: str, path: str, what: str, body: Manifest | None = None) -> Manifest:
        """Returns the answer, or raises WorkloadError. `what` completes "a request to" in its message."""
        self.has_sent_a_write |= method != "GET"
        try:
            async with asyncio.timeout(TIMEOUT):
                answer = await self._client.call_api(method, self._server + path, dict(self._headers), body)
                async with answer.response as response:
                    text = await _read(response)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise WorkloadError(f"The workload cluster cannot be reached: {_cause(error)}") from None
        if not response.ok:
            message = f"The workload cluster answered {response.status} to a request to {what}."
            raise WorkloadError(message, response.status)
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(text), dict):
                return parsed
        raise WorkloadError("What answers at the workload cluster's address is not a Kubernetes API server.")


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
async def connect(login: Login, allowed: Sequence[Network]) -> AsyncIterator[WorkloadCluster]:
    """Gives a client that dials no loopback or link-local address outside `allowed`. Raises WorkloadError."""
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
    configuration = Configuration(ca_cert_data=login.ca.decode("ascii", "ignore") or None)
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
            cluster = WorkloadCluster(client, login)
            try:
                async with asyncio.timeout(_DEADLINE):
                    yield cluster
            except TimeoutError:
                raise WorkloadError(f"The workload cluster took over {_DEADLINE:g} s in all.") from None
    except WorkloadError as error:
        error.may_have_written = cluster.has_sent_a_write
        if was_guarded and not error.status:
            raise WorkloadError(_GUARDED) from None
        raise
