"""Works out what a probe connects to and sends, from an untrusted kubeconfig."""

import re
from dataclasses import dataclass
from ipaddress import IPv6Address
from urllib.parse import quote, unquote_to_bytes, urlsplit

from credhealer import __version__
from credhealer.access.headers import Headers, identity
from credhealer.core.api.reasons import Reason
from credhealer.core.kubeconfig import Fields, Kubeconfig
from credhealer.core.kubeconfig.address import NO_SERVER
from credhealer.probe.outcome import Failed, NotProbed

_PORTS = {"https": 443, "http": 80, "socks5": 1080}
_HOST_NAME = re.compile(r"(?=.{1,254}$)([\w-]{1,63}\.)*[\w-]{1,63}\.?", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


@dataclass(frozen=True, slots=True, repr=False)
class Endpoint:
    role: str
    scheme: str
    host: str
    port: int
    path: str
    login: tuple[bytes, bytes] | None

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.role} {self.authority}".lstrip()


@dataclass(frozen=True, slots=True, repr=False)
class Target:
    server: Endpoint
    proxy: Endpoint | None
    headers: Headers
    tls_name: str
    insecure: bool
    ca: bytes
    certificate: bytes
    key: bytes


def target_of(kubeconfig: Kubeconfig) -> Target:
    cluster, user = kubeconfig.cluster, kubeconfig.user
    url = cluster.get("server", "")
    if url == NO_SERVER:
        raise NotProbed("the Secret names no server.")
    server = _endpoint(url if "://" in url else f"http://{url}", "server", "")
    if server.scheme != "https":
        raise NotProbed("client-go sends no credential to a server that is http://. Use https://.")
    proxy = _endpoint(cluster["proxy-url"], "proxy-url", "proxy") if "proxy-url" in cluster else None
    for fields, field in (
        (cluster, "certificate-authority"),
        (user, "client-certificate"),
        (user, "client-key"),
    ):
        if field in fields and f"{field}-data" not in fields:
            raise NotProbed(f"{field} names a file, and none is opened. Put it inline, as {field}-data.")
    if not user.keys() & {"token", "username", "client-certificate-data"}:
        raise NotProbed("the user has no inline credential, and no plugin is run and no file is opened.")
    insecure = bool(cluster.get("insecure-skip-tls-verify"))
    if insecure and "certificate-authority-data" in cluster:
        raise Failed(
            Reason.TLS_FAILURE, "client-go refuses a CA together with insecure-skip-tls-verify. Remove one."
        )
    tls_name = cluster.get("tls-server-name", "")
    if tls_name and not _is_host(tls_name):
        raise NotProbed("tls-server-name is not a host name. Correct it.")
    return Target(
        server,
        proxy,
        _headers(server, user),
        tls_name,
        insecure,
        ca=cluster.get("certificate-authority-data", b""),
        certificate=user.get("client-certificate-data", b""),
        key=user.get("client-key-data", b""),
    )


def _endpoint(url: str, field: str, role: str) -> Endpoint:
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna").decode()
        login = None
        if parts.username is not None:
            login = unquote_to_bytes(parts.username), unquote_to_bytes(parts.password or "")
        if parts.scheme in _PORTS and _is_host(host) and not _CONTROL.search(url):
            path = quote(parts.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
            return Endpoint(role, parts.scheme, host, parts.port or _PORTS[parts.scheme], path, login)
    except ValueError:
        pass
    raise NotProbed(f"{field} is not a usable URL. Correct it.")


def _is_host(text: str) -> bool:
    try:
        return IPv6Address(text).scope_id is None
    except ValueError:
        return bool(_HOST_NAME.fullmatch(text))


def _headers(server: Endpoint, user: Fields) -> Headers:
    headers = [
        ("Host", server.authority.removesuffix(":443")),
        ("User-Agent", f"credhealer/{__version__}"),
        ("Accept", "application/json"),
        *identity(user),
    ]
    if any(_CONTROL.search(value) for _, value in headers):
        raise NotProbed(
            "the user has a line break or control character, which no header can carry. Remove it."
        )
    return [(name, value.strip()) for name, value in headers]
