"""Turns the cluster and user that were found into what a client needs: address, TLS, proxy and headers."""

import ipaddress
import math
import os
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from credhealer.access import tls
from credhealer.access.config import NoAccess, find, read
from credhealer.access.headers import Headers, identity
from credhealer.core.kubeconfig import Fields

RELOAD_SECONDS = 1.0  # requests that fail together read the kubeconfig, or run its plugin, once
_OWN_CREDENTIALS = {"token", "tokenFile", "username", "client-certificate", "client-certificate-data"}


@dataclass(repr=False, eq=False)
class ApiAccess:
    server: SplitResult
    tls: ssl.SSLContext | None
    tls_name: str | None
    proxy: SplitResult | None
    namespace: str
    user: Fields

    @property
    def has_expired(self) -> bool:
        return bool(time.time() >= self.user.get("expiry", math.inf))

    def headers(self) -> Headers:
        """Returns the authentication and impersonation headers for a request.

        A token file is reread each time because the kubelet rotates it. If that fails, the last token is
        used.
        """
        if "tokenFile" in self.user:
            with suppress(NoAccess, ValueError):
                self.user |= _token(read(self.user["tokenFile"]).decode())
        return identity(self.user)


def load(kubeconfig: str | None, context: str | None) -> ApiAccess:
    """Loads the settings for connecting to the API server. Raises NoAccess.

    It blocks for as long as a login plugin runs.
    """
    cluster, user, namespace = find(kubeconfig, context)
    try:
        server = _url(cluster["server"].rstrip("/"), "https")
        if server.scheme == "https":
            user = user | _credential(cluster, user)
            trust = _tls(cluster, user)
        else:  # like client-go, never send a credential in the clear
            trust, user = None, {key: user[key] for key in user if key.startswith("as")}
        return ApiAccess(
            server, trust, cluster.get("tls-server-name"), _proxy(cluster, server), namespace, user
        )
    except (ValueError, OSError, tls.Unusable):
        raise NoAccess(
            "The kubeconfig has an unusable URL, token or certificate: run `credhealer check` on it."
        ) from None


def _url(text: str, default_scheme: str) -> SplitResult:
    url = urlsplit(text if "://" in text else f"{default_scheme}://{text}")
    if url.scheme.startswith("socks"):
        raise NoAccess("A SOCKS proxy cannot be used: change proxy-url or HTTPS_PROXY, or set NO_PROXY.")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError
    return url


def _credential(cluster: Fields, user: Fields) -> Fields:
    if "auth-provider" in user or ("exec" in user and not user.keys() & _OWN_CREDENTIALS):
        from credhealer.access.plugin import log_in  # few agents need it, and it costs memory

        user = log_in(cluster, user)
    elif "tokenFile" in user and "token" not in user:
        user = {"token": read(user["tokenFile"]).decode()}
        if not user["token"].strip():
            raise NoAccess("The kubeconfig's tokenFile is empty: put a token in it.")
    return user | _token(user.get("token", ""))


def _token(text: str) -> Fields:
    if not (token := text.strip()).isprintable():
        raise ValueError  # no header can carry it
    return {"token": token} if token else {}


def _tls(cluster: Fields, user: Fields) -> ssl.SSLContext:
    def pem(fields: Fields, key: str) -> bytes:
        return fields.get(f"{key}-data") or (read(fields[key]) if key in fields else b"")

    certificate = pem(user, "client-certificate")
    key = certificate and (pem(user, "client-key") or certificate)  # one file may hold both
    insecure = "insecure-skip-tls-verify" in cluster
    return tls.context(b"" if insecure else pem(cluster, "certificate-authority"), certificate, key, insecure)


def _proxy(cluster: Fields, server: SplitResult) -> SplitResult | None:
    ambient = "" if _is_exempt(server.hostname or "") else _variable(f"{server.scheme}_proxy")
    return _url(url, "http") if (url := cluster.get("proxy-url", ambient)) else None


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name) or ""


def _is_exempt(host: str) -> bool:
    for entry in ("localhost", "127.0.0.0/8", "::1", *_variable("no_proxy").replace(",", " ").split()):
        try:
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                return True
        except ValueError:
            if entry == "*" or f".{host}".endswith("." + entry.lower().partition(":")[0].lstrip("*.")):
                return True
    return False
