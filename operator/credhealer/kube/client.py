"""One asynchronous client for the API, on plain dicts: typed models would cost far more memory."""

import contextlib
import copy
import functools
import json
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Self
from urllib.parse import urlencode, urlsplit

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from credhealer.access.loader import load
from credhealer.access.threads import Threads
from credhealer.core.names import FIELD_MANAGER
from credhealer.kube.connection import Connection
from credhealer.kube.errors import KubeError, NotFound, NotLeader, ReadOnly, refusal
from credhealer.kube.pages import PageSize, PageTooLarge
from credhealer.kube.resources import Manifest, Resource
from credhealer.kube.throttle import Throttle

DEFAULT_QPS = 200.0
# Far above a busy server's latency, far below a token's life.
REQUEST_TIMEOUT = 15.0
# To fill a page by a rare label or type, the server may read every Secret. It gives up after a minute.
SCAN_TIMEOUT = 65.0
# Tries of one request when the answer is 401 or 429.
_ATTEMPTS = 3

_NO_OBJECT = "metadata.name=credhealer-none"
_JSON = "application/json"
_METADATA = "application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadata"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "dry-run": "PATCH", "delete": "DELETE"}
NETWORK_ERRORS = (aiohttp.ClientError, OSError)


async def _json_lines(response: aiohttp.ClientResponse) -> AsyncIterator[Manifest]:
    """Yields each line as JSON. aiohttp's own line reader would need a buffer as large as the largest
    event."""
    pending = bytearray()
    async for chunk in response.content.iter_any():
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                yield json.loads(line)


class Api:
    def __init__(self, connection: Connection, qps: float) -> None:
        self.connection = connection
        self.server = connection.access.server.geturl()
        self.namespace = connection.access.namespace
        self.throttle = Throttle(qps)
        self.requests: Counter[tuple[str, str, int]] = Counter()
        self.is_read_only = False
        self._may_write_for: Callable[[], float] = lambda: REQUEST_TIMEOUT

    def may_write_for(self) -> float:
        """Returns the seconds for which this client may still write. It may not if that is 0 or less."""
        return 0 if self.is_read_only else self._may_write_for()

    def read_only(self) -> Self:
        """Returns a client that raises ReadOnly in place of any write."""
        other = copy.copy(self)
        other.is_read_only = True
        return other

    def fenced(self, may_write_for: Callable[[], float]) -> Self:
        """Returns a client that writes only while this replica leads. The function gives the seconds left."""
        other = copy.copy(self)
        other._may_write_for = may_write_for
        return other

    def with_own_throttle(self) -> Self:
        """Returns a client that shares this one's connections, but not its rate limit."""
        other = copy.copy(self)
        other.throttle = Throttle(DEFAULT_QPS)
        return other

    async def get(self, resource: Resource, namespace: str, name: str) -> Manifest | None:
        try:
            return await self._call("get", resource, resource.path(namespace, name))
        except NotFound:
            return None

    async def list(
        self,
        resource: Resource,
        namespace: str | None = None,
        labels: str = "",
        fields: str = "",
        page_size: PageSize | None = None,
    ) -> AsyncIterator[Manifest]:
        """Yields every object that matches, or nothing if the resource's CRD is not installed."""
        if served := await self.discover(resource):
            async for page in self.pages(served, namespace, labels, fields, page_size):
                for item in page.pop("items"):
                    yield item

    async def pages(
        self,
        served: Resource,
        namespace: str | None,
        labels: str,
        fields: str,
        page_size: PageSize | None = None,
        only_metadata: bool = False,
    ) -> AsyncIterator[Manifest]:
        """Yields a list page by page. Each item gets its `kind`, which the server leaves out."""
        query, size = {"labelSelector": labels, "fieldSelector": fields}, page_size or PageSize()
        accept = f"{_METADATA}List" if only_metadata else _JSON
        while query.get("continue") != "":
            query["limit"] = str(size.limit)
            try:
                page = await self._call(
                    "list", served, served.path(namespace), query, accept=accept, page=size
                )
            except PageTooLarge:
                continue
            query["continue"], page["items"] = page["metadata"].get("continue", ""), page["items"] or []
            for item in page["items"]:
                item.setdefault("kind", page["kind"].removesuffix("List"))
            yield page

    @contextlib.asynccontextmanager
    async def watch(
        self,
        resource: Resource,
        namespace: str | None,
        query: Mapping[str, str],
        timeout: float,
        only_metadata: bool,
    ) -> AsyncIterator[AsyncIterator[Manifest]]:
        """Makes one watch request, and gives its events once the server has accepted it."""
        path, headers = resource.path(namespace), {"Accept": _METADATA if only_metadata else _JSON}
        url = URL(f"{self.server}{path}?{urlencode({**query, 'watch': 'true'})}", encoded=True)
        await self.connection.refresh()
        await self.throttle.wait()
        try:
            limit = aiohttp.ClientTimeout(timeout)
            async with self.connection.session.get(url, headers=headers, timeout=limit) as response:
                self.requests["watch", resource.plural, response.status] += 1
                if not response.ok:
                    await self.recover(response)
                    raise refusal(response.status, f"watch {path}")
                yield _json_lines(response)
        except (*NETWORK_ERRORS, ValueError, HttpProcessingError) as error:
            raise self.unreachable(error) from None

    async def look_up(self, resource: Resource, namespace: str | None, fields: str = "") -> Manifest:
        """Lists by name, which is cheap. The answer shows the right to list, and the server's
        resourceVersion."""
        query = {"fieldSelector": fields if fields.startswith("metadata.name=") else _NO_OBJECT}
        return await self._call("list", resource, resource.path(namespace), query)

    async def discover(self, resource: Resource) -> Resource | None:
        """Returns the resource at a version that is served, or None if its CRD is not installed."""
        if not resource.is_custom:
            return resource
        try:
            group = await self._call("discover", resource, f"/apis/{resource.group}")
            versions = [resource.version] if resource.version else [v["version"] for v in group["versions"]]
            for version in versions:
                served = await self._call("discover", resource, f"/apis/{resource.group}/{version}")
                if any(entry["name"] == resource.plural for entry in served["resources"]):
                    return resource._replace(version=version)
        except NotFound:
            pass
        return None

    async def create(self, resource: Resource, body: Manifest) -> Manifest:
        path = resource.path(body["metadata"]["namespace"])
        return await self._call("create", resource, path, {"fieldManager": FIELD_MANAGER}, body)

    async def update(self, resource: Resource, body: Manifest, subresource: str = "") -> Manifest:
        path = resource.path(body["metadata"].get("namespace"), body["metadata"]["name"], subresource)
        return await self._call("update", resource, path, {"fieldManager": FIELD_MANAGER}, body)

    async def patch(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        body: Manifest,
        *,
        style: str = MERGE_PATCH,
        manager: str = FIELD_MANAGER,
        subresource: str = "",
        dry_run: bool = False,
    ) -> Manifest:
        query = {"fieldManager": manager, "force": "true" if style == APPLY_PATCH else ""}
        query["dryRun"] = "All" if dry_run else ""
        path = resource.path(namespace, name, subresource)
        return await self._call("dry-run" if dry_run else "patch", resource, path, query, body, style)

    async def delete(self, resource: Resource, namespace: str, name: str, resource_version: str = "") -> None:
        options = {"preconditions": {"resourceVersion": resource_version}} if resource_version else {}
        with contextlib.suppress(NotFound):
            await self._call("delete", resource, resource.path(namespace, name), body=options)

    async def _call(
        self,
        verb: str,
        resource: Resource,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Manifest | None = None,
        content_type: str = _JSON,
        accept: str = _JSON,
        page: PageSize | None = None,
    ) -> Manifest:
        parameters = urlencode({key: value for key, value in query.items() if value}) if query else ""
        url = URL(f"{self.server}{path}?{parameters}", encoded=True)
        method, data = _METHODS.get(verb, "GET"), None if body is None else json.dumps(body).encode()
        for attempts_left in reversed(range(_ATTEMPTS)):
            await self.connection.refresh()  # before the fence is looked at, as a plugin may take long
            await self.throttle.wait()
            timeout = self._timeout(verb, is_scan="labelSelector=" in parameters or "=type" in parameters)
            try:
                async with self.connection.session.request(
                    method,
                    url,
                    data=data,
                    headers={"Content-Type": content_type, "Accept": accept},
                    timeout=timeout,
                ) as response:
                    self.requests[verb, resource.plural, response.status] += 1
                    answer = await (page.read(response) if page else response.read())
                if response.status < 300:
                    return dict(json.loads(answer))
            except (*NETWORK_ERRORS, json.JSONDecodeError, UnicodeDecodeError) as error:
                raise self.unreachable(error) from None
            if not await self.recover(response) or not attempts_left:
                break
        raise refusal(response.status, f"{verb} {path}", answer)

    async def recover(self, response: aiohttp.ClientResponse) -> bool:
        """Reloads the credential after a 401, and pauses after a 429. Returns whether to try again."""
        if response.status == 401:
            await self.connection.refresh(was_refused=True)
        elif response.status == 429 or "Retry-After" in response.headers:
            self.throttle.pause(response.headers.get("Retry-After"))
        return response.status in (401, 429)

    def _timeout(self, verb: str, is_scan: bool) -> aiohttp.ClientTimeout:
        if verb not in _METHODS:
            return aiohttp.ClientTimeout(SCAN_TIMEOUT if is_scan else REQUEST_TIMEOUT)
        if self.is_read_only:
            raise ReadOnly("The operator only observes, so it did not write.")
        remaining = self._may_write_for()
        if remaining <= 0:
            raise NotLeader("This replica no longer leads, so it did not write.")
        # Left to itself, aiohttp rounds a timeout up to a whole second.
        return aiohttp.ClientTimeout(min(remaining, REQUEST_TIMEOUT), ceil_threshold=REQUEST_TIMEOUT + 1)

    def unreachable(self, error: BaseException) -> KubeError:
        causes: dict[type[BaseException], str] = {
            TimeoutError: "it timed out",
            aiohttp.ClientSSLError: "TLS failed",
            aiohttp.ClientConnectorDNSError: "its name does not resolve",
            aiohttp.ClientConnectorError: "no connection could be made",
        }
        cause = next(
            (text for kind, text in causes.items() if isinstance(error, kind)), "the answer broke off"
        )
        host = urlsplit(self.server).netloc.rpartition("@")[2]
        return KubeError(f"The API server at {host} cannot be reached ({cause}): check that it is up.")


@contextlib.asynccontextmanager
async def connect(
    kubeconfig: str | None = None, context: str | None = None, qps: float = DEFAULT_QPS
) -> AsyncIterator[Api]:
    load_access = functools.partial(load, kubeconfig, context)
    connection = Connection(await Threads().call(load_access), load_access)
    async with connection.session:
        yield Api(connection, qps)
