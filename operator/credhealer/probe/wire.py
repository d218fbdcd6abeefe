"""Opens a probe's way to the server: a tunnel through a proxy, and TLS.

An HTTP client library would resolve names again, read whole answers and blur which step failed.
"""

import asyncio
import base64
import ssl
from ipaddress import ip_address

from credhealer.core.api.reasons import Reason
from credhealer.probe import tls
from credhealer.probe.outcome import Failed
from credhealer.probe.session import BROKEN, Answer, Session
from credhealer.probe.target import Endpoint, Target


async def sign_in(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, target: Target, context: ssl.SSLContext
) -> tuple[Session, Answer]:
    """Returns the session with the server, and its answer to `GET /api`.

    Kubernetes lets every authenticated user read /api, and no anonymous one, whereas /version is open to all.
    """
    if proxy := target.proxy:
        if proxy.scheme == "https":
            await _start_tls(writer, context, proxy, target.tls_name)
        try:
            await (_socks if proxy.scheme == "socks5" else _connect)(reader, writer, proxy, target.server)
        except (*BROKEN, EOFError):
            raise _proxy_failure(proxy, target.server, "gave no usable answer") from None
    await _start_tls(writer, context, target.server, target.tls_name)
    session = Session(reader, writer, target.headers, target.server.path)
    try:
        return session, await session.request("GET", "/api")
    except ssl.SSLError as error:  # In TLS 1.3, a client certificate is refused after the handshake.
        raise _tls_failure(target.server, error) from None
    except BROKEN:
        message = f"{target.server} gave no HTTP answer. Check the server, and any proxy or mesh before it."
        raise Failed(Reason.UNAVAILABLE, message) from None


async def _start_tls(
    writer: asyncio.StreamWriter, context: ssl.SSLContext, peer: Endpoint, name: str
) -> None:
    try:
        await writer.start_tls(context, server_hostname=(name or peer.host).rstrip("."))
    except OSError as error:
        raise _tls_failure(peer, error) from None


def _tls_failure(peer: Endpoint, error: OSError) -> Failed:
    return Failed(Reason.TLS_FAILURE, f"TLS with {peer} failed: {tls.explain(error)}")


def _proxy_failure(proxy: Endpoint, server: Endpoint, what: str) -> Failed:
    message = f"Asked for a tunnel to {server}, {proxy} {what}. Check proxy-url and the proxy's rules."
    return Failed(Reason.UNAVAILABLE, message)


async def _connect(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, proxy: Endpoint, server: Endpoint
) -> None:
    headers = [("Host", server.authority)]
    if proxy.login:
        headers.append(("Proxy-Authorization", f"Basic {base64.b64encode(b':'.join(proxy.login)).decode()}"))
    status = (await Session(reader, writer, headers).request("CONNECT", server.authority)).status
    if status != 200:
        raise _proxy_failure(proxy, server, f"answered {status}")


async def _socks(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, proxy: Endpoint, server: Endpoint
) -> None:
    """Opens a SOCKS5 tunnel to the server (RFC 1928), with the password login of RFC 1929."""
    writer.write(b"\x05\x02\x00\x02" if proxy.login else b"\x05\x01\x00")
    method = await reader.readexactly(2)
    if method == b"\x05\x02" and proxy.login:
        writer.write(b"\x01" + b"".join(_counted(part) for part in proxy.login))
        if (await reader.readexactly(2))[1] != 0:
            raise _proxy_failure(proxy, server, "refused the login")
    elif method != b"\x05\x00":
        raise _proxy_failure(proxy, server, "wants a login, or does not speak SOCKS5")
    try:
        address = ip_address(server.host)
        destination = (b"\x01" if address.version == 4 else b"\x04") + address.packed
    except ValueError:
        destination = b"\x03" + _counted(server.host.encode())
    writer.write(b"\x05\x01\x00" + destination + server.port.to_bytes(2))
    _, code, _, kind = await reader.readexactly(4)
    if code != 0:
        raise _proxy_failure(proxy, server, f"answered with SOCKS error {code}")
    bound_length = {1: 4, 4: 16}.get(kind) or (await reader.readexactly(1))[0]
    await reader.readexactly(bound_length + 2)


def _counted(field: bytes) -> bytes:
    return bytes([len(field)]) + field
