"""Server addresses: where one leads, and how to show it without the credentials that a URL can hold."""

import hashlib
import ipaddress
import re
from typing import NamedTuple

# Stands in for the server of a Secret that holds only a token.
NO_SERVER = "https://no-server.invalid"

_URL = re.compile(
    r"(?:(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*+)://)?+"
    r"(?:[^/?#]*@)?"
    r"(?P<authority>(?:\[(?P<ipv6>[0-9A-Fa-f:.]++(?:%[\w.-]++)?)\]|(?P<host>[\w.~-]++))(?::(?P<port>[0-9]{0,5}))?)"
    r"(?P<path>/[^?#]*+)?(?:[?#].*+)?"
)
# A host name has at most 253 characters, and the longest path of a known proxy about 200.
_LONGEST_URL = 2048
# A proxy may take a secret in its path, so a path is shown only as far as it is known to be a mere name.
_PUBLIC_PATH = re.compile(r"(/k8s/clusters/(local|c-[a-z0-9]{1,5}|c-m-[a-z0-9]{8})(?=/|$))?")  # Rancher's
_HIDDEN = "/..."
_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080}
# Docker Desktop puts the last in the hosts file, as 127.0.0.1.
_LOOPBACK_NAMES = ("localhost", "localhost.localdomain", "ip6-localhost", "kubernetes.docker.internal")
_PRIVATE_DOMAINS = (".svc", ".cluster.local", ".eks.amazonaws.com", ".azmk8s.io")
_WORKSTATION_NAMES = (
    "host.docker.internal",
    "gateway.docker.internal",
    "host.containers.internal",
    "host.minikube.internal",
    "host.k3d.internal",
    "host.lima.internal",
)


class Address(NamedTuple):
    scheme: str  # "" if none is written
    host: str  # in lower case, with no brackets and no trailing dot
    port: int | None  # as written, or else the scheme's
    shown: str  # the URL less any user name, password, query or fragment, and with /... for a private path
    private_path: str  # what /... stands for, which may be a secret


def parse_address(url: str) -> Address | None:
    match = _URL.fullmatch(url) if len(url) <= _LONGEST_URL and url.isprintable() else None
    if match is None:
        return None
    scheme, authority, ipv6, host, port, path = match.groups("")
    if port and int(port) > 65535:
        return None
    scheme = scheme.lower()
    # With a slash in a password, what looks like a path is the rest of that password.
    path = "" if "@" in path else path
    public = known.group() if (known := _PUBLIC_PATH.match(path)) else ""
    private = path[len(public) :] if path[len(public) :].strip("/") else ""
    shown = f"{scheme}://" * bool(scheme) + authority + (public + _HIDDEN if private else path)
    number = int(port) if port else _DEFAULT_PORTS.get(scheme)
    return Address(scheme, (ipv6 or host).lower().removesuffix("."), number, shown, private)


def server_digest(url: str) -> bytes:
    """Returns a short digest that is equal for two URLs that Argo CD takes for one server."""
    return hashlib.sha256(url.rstrip("/").encode(errors="replace")).digest()[:8]


def host_and_port(host: str, port: int | None) -> str:
    return f"[{host}]:{port or 443}" if ":" in host else f"{host}:{port or 443}"


def is_loopback(url: str) -> bool:
    """Whether a URL names the machine that dials it. No name is resolved."""
    address = parse_address(url)
    return address is not None and is_loopback_host(address.host)


def is_loopback_host(host: str) -> bool:
    if host in _LOOPBACK_NAMES or host.endswith(".localhost"):
        return True
    if not (host[-1:].isdigit() or ":" in host):
        return False
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return False
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ip.is_loopback or ip.is_unspecified


def has_no_public_certificate(host: str) -> bool:
    """Whether it is an address or a name whose certificate comes from a cluster's own CA."""
    return ":" in host or host.replace(".", "").isdigit() or host.endswith(_PRIVATE_DOMAINS)


def is_workstation_host(host: str) -> bool:
    """Whether it is a name by which containers on a workstation reach that workstation."""
    return host in _WORKSTATION_NAMES
