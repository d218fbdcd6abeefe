"""Where a workload cluster is and how to sign in to it, read from an untrusted kubeconfig."""

from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from credhealer.core.kubeconfig import Kubeconfig

# A CA certificate has about 1 KiB. The leader keeps a login in memory for each cluster.
_LARGEST_CA = 16 * 1024
_LONGEST_URL = 1024
_CREDENTIALS = {"token", "client-certificate-data", "client-key-data"}


class Unsupported(Exception):
    """The kubeconfig is not one that credhealer connects with. Its text says why, and quotes nothing."""


@dataclass(frozen=True, slots=True)
class Login:
    server: str = field(repr=False)
    ca: bytes = field(repr=False)  # empty for the system's roots
    tls_name: str
    token: str = field(default="", repr=False)
    certificate: bytes = field(default=b"", repr=False)
    key: bytes = field(default=b"", repr=False)

    def with_token(self, token: str) -> "Login":
        """Returns a login to the same cluster that has only that token."""
        return replace(self, token=token, certificate=b"", key=b"")


def login_of(kubeconfig: Kubeconfig) -> Login:
    """Returns the login of the current context. Raises Unsupported."""
    cluster, user = kubeconfig.cluster, kubeconfig.user
    server, ca = cluster.get("server", "").rstrip("/"), cluster.get("certificate-authority-data", b"")
    for is_so, why in (
        (not _is_plain_https(server), "its server is not a plain https:// URL"),
        ("insecure-skip-tls-verify" in cluster, "it does not verify the server"),
        ("certificate-authority" in cluster, "its CA is in a file"),
        ("proxy-url" in cluster, "it goes through a proxy"),
        (len(ca) > _LARGEST_CA, f"its CA bundle is over {_LARGEST_CA // 1024} KiB"),
        (not user.keys() & _CREDENTIALS, "its user has no inline token or certificate"),
        (user.keys() - _CREDENTIALS - {"tokenFile"}, "its user has a plugin, a password or impersonation"),
    ):
        if is_so:
            raise Unsupported(f"credhealer does not connect with this kubeconfig, because {why}.")
    pair = user.get("client-certificate-data", b""), user.get("client-key-data", b"")
    return Login(server, ca, cluster.get("tls-server-name", "")[:253], user.get("token", ""), *pair)


def _is_plain_https(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_extras = parts.username is not None or parts.query or parts.fragment or parts.port == 0
    except ValueError:
        return False
    is_text = url.isascii() and url.isprintable() and " " not in url and len(url) <= _LONGEST_URL
    return is_text and parts.scheme == "https" and bool(parts.hostname) and not has_extras
