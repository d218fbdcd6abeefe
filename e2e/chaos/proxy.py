"""A proxy on loopback, in front of a real API server, that refuses, holds up or swallows requests."""

import http.client
import json
import socket
import ssl
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import parse_qsl

from cryptography import x509
from cryptography.x509.oid import NameOID

from e2e.local.plane import ControlPlane

_HOP_HEADERS = {"connection", "content-length", "transfer-encoding", "host", "date", "server"}


@dataclass(eq=False)
class Request:
    method: str
    path: str
    query: dict[str, str]
    connection: socket.socket
    time: float = field(default_factory=time.monotonic)
    status: int | None = None
    swallowed: bool = False  # nothing more is passed on, and the connection stays open
    body: bytes = field(default=b"", repr=False)  # kept only while it is under way

    @property
    def is_watch(self) -> bool:
        return self.query.get("watch", "").lower() in ("1", "true")


Match = Callable[[Request], bool]
Rule = Callable[[Request], tuple[int, int | None] | None]  # may answer with a status and a Retry-After


def anything(_request: Request) -> bool:
    return True


def watches(request: Request) -> bool:
    return request.is_watch


def scans(request: Request) -> bool:
    """A list by label and not by name, for which the server may have to read every object."""
    return not request.is_watch and "labelSelector" in request.query and "fieldSelector" not in request.query


class Proxy:
    """It has a certificate from the plane's own CA, and passes bearer tokens on.

    With `takes_certificates`, it verifies a client's certificate and signs in with one of the same subject.
    """

    def __init__(self, plane: ControlPlane, takes_certificates: bool = False) -> None:
        self.requests: list[Request] = []
        self.under_way: set[Request] = set()
        self.rules: list[Rule] = []
        self.echo = ""  # quoted in each refusal, as a real one may quote a Secret
        self._plane = plane
        self._compacted = 0
        self._trust = ssl.create_default_context(cadata=plane.ca.decode())
        self._as_subject: dict[x509.Name, ssl.SSLContext] = {}
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self.server = f"https://127.0.0.1:{self._server.server_port}"
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        pair = plane.folder / f"proxy-{self._server.server_port}.pem"
        pair.write_bytes(b"".join(plane.authority.server("127.0.0.1")))
        self.tls.load_cert_chain(pair)
        if takes_certificates:
            self.tls.load_verify_locations(cadata=plane.ca.decode())
            self.tls.verify_mode = ssl.CERT_OPTIONAL
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        self.cut()

    def upstream(self, certificate: bytes | None = None) -> http.client.HTTPConnection:
        """`certificate` is the client's, as DER."""
        context = self._signing_in_like(certificate) if certificate else self._trust
        return http.client.HTTPSConnection("127.0.0.1", self._plane.port, context=context)

    def _signing_in_like(self, certificate: bytes) -> ssl.SSLContext:
        subject = x509.load_der_x509_certificate(certificate).subject
        if subject not in self._as_subject:
            (user,), groups = (
                [str(one.value) for one in subject.get_attributes_for_oid(oid)]
                for oid in (NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME)
            )
            context = ssl.create_default_context(cadata=self._plane.ca.decode())
            with tempfile.NamedTemporaryFile(buffering=0) as pair:
                pair.write(b"".join(self._plane.authority.client(user, groups)))
                context.load_cert_chain(pair.name)
            self._as_subject[subject] = context
        return self._as_subject[subject]

    def cut(self, match: Match = anything) -> None:
        """Breaks the connections of the requests that are under way."""
        for request in filter(match, self.under_way.copy()):
            request.swallowed = True
            with suppress(OSError):
                socket.socket.shutdown(request.connection, socket.SHUT_RDWR)

    def swallow(self, match: Match = anything) -> None:
        """The requests that are under way go silent for good, as behind a NAT that has forgotten them."""
        for request in filter(match, self.under_way.copy()):
            request.swallowed = True

    def compact(self) -> None:
        """From now on a watch from any earlier version gets the server's 410, an event in the stream.

        Compacting etcd would not do, since the server's watch cache keeps a history of its own.
        """
        listed = self._plane.api.request("GET", "/api/v1/secrets", limit=1)
        self._compacted = int(listed["metadata"]["resourceVersion"])

    @contextmanager
    def partitioned(self, match: Match = anything) -> Iterator[None]:
        def rule(request: Request) -> None:
            request.swallowed |= match(request)

        with self._applying(rule):
            self.swallow(match)
            yield

    @contextmanager
    def refusing(
        self, status: int, match: Match = anything, retry_after: int | None = None
    ) -> Iterator[None]:
        with self._applying(lambda request: (status, retry_after) if match(request) else None):
            yield

    @contextmanager
    def slowed(self, match: Match, seconds: float) -> Iterator[None]:
        with self._applying(lambda request: time.sleep(seconds) if match(request) else None):
            yield

    @contextmanager
    def holding(self, match: Match) -> Iterator[threading.Event]:
        """Holds requests back until the block ends. The event is set when it has caught one."""
        caught, released = threading.Event(), threading.Event()

        def rule(request: Request) -> None:
            if match(request):
                caught.set()
                released.wait()

        try:
            with self._applying(rule):
                yield caught
        finally:
            released.set()

    @contextmanager
    def _applying(self, rule: Rule) -> Iterator[None]:
        self.rules.append(rule)
        try:
            yield
        finally:
            self.rules.remove(rule)

    def is_compacted(self, request: Request) -> bool:
        return request.is_watch and 0 < int(request.query.get("resourceVersion") or 0) < self._compacted


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    proxy: Proxy

    def handle_error(self, *_: object) -> None:
        """Broken connections are the point."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def setup(self) -> None:
        self.request = self.server.proxy.tls.wrap_socket(self.request, server_side=True)
        self._upstream = self.server.proxy.upstream(self.request.getpeercert(binary_form=True))
        super().setup()

    def finish(self) -> None:
        self._upstream.close()
        self.request.close()
        super().finish()

    def log_message(self, *_: object) -> None:
        pass

    def _serve(self) -> None:
        proxy = self.server.proxy
        path, _, query = self.path.partition("?")
        request = Request(self.command, path, dict(parse_qsl(query)), self.request)
        body = request.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append(request)
        proxy.under_way.add(request)
        try:
            refusal = next(filter(None, (rule(request) for rule in list(proxy.rules))), None)
            if refusal and not request.swallowed:
                self._answer(request, refusal[0], self._status(refusal[0]), refusal[1])
            elif proxy.is_compacted(request) and not request.swallowed:
                expired = self._status(410) | {"reason": "Expired"}
                self._answer(request, 200, {"type": "ERROR", "object": expired})
            elif not request.swallowed:
                self._forward(request, body)
        finally:
            request.body = b""
            if request.swallowed:
                self.close_connection = True
                with suppress(OSError):
                    self.rfile.read()  # until the client gives up
            proxy.under_way.discard(request)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _status(self, code: int) -> dict[str, object]:
        return {
            "kind": "Status",
            "apiVersion": "v1",
            "status": "Failure",
            "reason": http.HTTPStatus(code).phrase.replace(" ", ""),
            "message": f"refused: {self.server.proxy.echo}",
            "code": code,
        }

    def _answer(self, request: Request, status: int, answer: object, retry_after: int | None = None) -> None:
        body = json.dumps(answer).encode() + b"\n"
        request.status = status
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if retry_after is not None:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(body)

    def _forward(self, request: Request, body: bytes) -> None:
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _HOP_HEADERS}
        target = request.path + "".join(self.path.partition("?")[1:])  # a rule may have changed the path
        self._upstream.request(request.method, target, body or None, headers)
        response = self._upstream.getresponse()
        request.status = response.status
        if request.swallowed:
            return
        self.send_response(response.status)
        for name, value in response.getheaders():
            if name.lower() not in _HOP_HEADERS:
                self.send_header(name, value)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while True:
            piece = response.read1(65536)
            if request.swallowed:
                return
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            if not piece:
                response.close()
                return
