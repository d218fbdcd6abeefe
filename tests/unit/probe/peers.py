"""What a probe may meet on its way to a server: TLS endpoints and proxies that record what they see."""

import asyncio
import base64
import contextlib
import datetime
import ipaddress
import json
import socket
import ssl
from dataclasses import dataclass, field

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from credhealer.core.kubeconfig import parse
from credhealer.probe import Prober

TOKEN = "planted-marker-token"
DISCOVERY = b'HTTP/1.1 200 OK\r\n\r\n{"kind":"APIVersions","versions":["v1"]}'
PEM = serialization.Encoding.PEM


def b64(data):
    return base64.b64encode(data).decode()


def prober(**settings):
    """One that resolves every name to loopback, and is in no hurry."""
    return Prober(**{"guard": False, "timeout": 120, "resolver": lambda _host: ["127.0.0.1"], **settings})


class Authority:
    def __init__(self, name="ca"):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        self.pem = self._sign(self.name, self.key, x509.BasicConstraints(True, None), 1)

    def issue(self, *names, days=90, password=None):
        key = ec.generate_private_key(ec.SECP256R1())
        hosts = [
            x509.IPAddress(ipaddress.ip_address(n)) if n[0].isdigit() else x509.DNSName(n) for n in names
        ]
        subject = x509.Name.from_rfc4514_string("CN=leaf")
        lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
        certificate = self._sign(subject, key, x509.SubjectAlternativeName(hosts), days)
        return certificate, key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, lock)

    def _sign(self, subject, key, extension, days):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            self.name, subject, key.public_key(), x509.random_serial_number(), now - 9 * day, now + days * day
        )
        return builder.add_extension(extension, False).sign(self.key, hashes.SHA256()).public_bytes(PEM)


@dataclass
class Peer:
    port: int = 0
    connections: int = 0
    heard: list = field(default_factory=list)

    @property
    def url(self):
        return f"https://api.test:{self.port}"


class Peers:
    def __init__(self, folder):
        self.ca = Authority()
        self._folder = folder
        self._to_close = []

    def close(self):
        for each in self._to_close:
            each.close()

    def kubeconfig(self, server, user=None, **cluster):
        cluster = {"server": server, "certificate_authority_data": b64(self.ca.pem), **cluster}
        cluster = {key.replace("_", "-"): value for key, value in cluster.items() if value is not None}
        document = {
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": TOKEN} if user is None else user}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        return parse(json.dumps(document).encode())

    def tls(self, names=("api.test", "127.0.0.1"), days=90, mutual=False):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        (self._folder / "server.pem").write_bytes(b"".join(self.ca.issue(*names, days=days)))
        context.load_cert_chain(self._folder / "server.pem")
        if mutual:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(cadata=self.ca.pem.decode())
        return context

    def closed_port(self):
        held = socket.socket()
        held.bind(("127.0.0.1", 0))
        self._to_close.append(held)
        return held.getsockname()[1]

    async def listen(self, handle, tls=None):
        peer = Peer()

        async def serve(reader, writer):
            peer.connections += 1
            with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
                if tls:
                    await writer.start_tls(tls)
                await handle(peer, reader, writer)

        server = await asyncio.start_server(serve, "127.0.0.1", 0)
        self._to_close.append(server)
        peer.port = server.sockets[0].getsockname()[1]
        return peer

    async def https(self, answer=DISCOVERY, **tls):
        async def handle(peer, reader, writer):
            peer.heard.append((await reader.readuntil(b"\r\n\r\n")).decode())
            writer.write(answer)

        return await self.listen(handle, self.tls(**tls))

    async def silent(self):
        return await self.listen(lambda _peer, reader, _writer: reader.read())

    async def http_proxy(self, upstream, status=200, tls=None):
        async def handle(peer, reader, writer):
            peer.heard.append((await reader.readuntil(b"\r\n\r\n")).decode())
            writer.write(b"HTTP/1.1 %d Whatever\r\n\r\n" % status)
            if status == 200:
                await _relay(reader, writer, upstream)

        return await self.listen(handle, tls)

    async def socks_proxy(self, upstream, login=None, code=0):
        async def handle(peer, reader, writer):
            async def counted():
                return await reader.readexactly((await reader.readexactly(1))[0])

            await reader.readexactly(1)
            await counted()
            writer.write(b"\x05\x02" if login else b"\x05\x00")
            if login:
                await reader.readexactly(1)
                writer.write(b"\x01\x00" if (await counted(), await counted()) == login else b"\x01\x01")
            by_name = (await reader.readexactly(4))[3] == 3
            host = (await counted()).decode() if by_name else socket.inet_ntoa(await reader.readexactly(4))
            peer.heard.append((host, int.from_bytes(await reader.readexactly(2))))
            writer.write(bytes([5, code, 0, 1]) + bytes(6))
            await _relay(reader, writer, upstream)

        return await self.listen(handle)


async def _relay(reader, writer, upstream):
    """Always to the test's own server, whatever was asked for."""

    async def copy(source, sink):
        with contextlib.closing(sink), contextlib.suppress(OSError):
            while data := await source.read(65536):
                sink.write(data)

    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", upstream.port)
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
