"""How the agent reaches its own cluster: as kubectl would, without the Kubernetes library's 25 MiB."""

import base64
import ipaddress
import json
import os
import ssl
import sys
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

import yaml

from credhealer.pem import in_memory

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
PLUGIN_SECONDS = 60  # a plugin may have a cloud's login service to call
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

Fields = dict[str, Any]


class NoAccess(Exception):
    """Its text is ours, and safe to log."""


class Access(NamedTuple):
    server: SplitResult
    tls: ssl.SSLContext | None
    tls_name: str
    proxy: SplitResult | None
    namespace: str
    user: Fields

    def __repr__(self) -> str:
        return "Access(...)"

    def headers(self) -> list[tuple[str, str]]:
        if not self.tls:
            return []  # like client-go, never send a credential in the clear
        user, headers = self.user, []
        if token := _current_token(user):
            headers.append(("Authorization", f"Bearer {token}"))
        elif user.get("username"):
            headers.append(("Authorization", basic(user["username"], user.get("password", ""))))
        if user.get("as"):
            headers.append(("Impersonate-User", user["as"]))
            headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
        return headers


def basic(name: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()


def _current_token(user: Fields) -> str:
    """A token file is read for each request, since kubelet rotates a ServiceAccount's."""
    token = ""
    if user.get("tokenFile"):
        try:
            token = _read(user["tokenFile"]).decode().strip()
        except NoAccess:
            if not user.get("token"):
                raise
    return token or user.get("token") or ""


def load(kubeconfig: str | None, context: str | None) -> Access:
    try:
        paths = [kubeconfig] if kubeconfig else _default_paths()
        if paths:
            return _access(*_select(paths, context))
        return _access(*_in_cluster())
    except (ValueError, TypeError, AttributeError, KeyError, OSError, yaml.YAMLError):
        raise NoAccess(
            "the kubeconfig, or a certificate or key in it, is malformed; try it with kubectl"
        ) from None


def _default_paths() -> list[str]:
    listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    return [path for path in listed.split(os.pathsep) if os.path.exists(path)]


def _in_cluster() -> tuple[Fields, Fields, str]:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    if not host:
        raise NoAccess("there is no kubeconfig and this is not a pod; pass --kubeconfig or set KUBECONFIG")
    if not os.path.exists(f"{SERVICE_ACCOUNT}/token"):
        raise NoAccess("the pod has no ServiceAccount token; set automountServiceAccountToken to true")
    cluster = {
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority": f"{SERVICE_ACCOUNT}/ca.crt",
    }
    namespace = _read(f"{SERVICE_ACCOUNT}/namespace").decode().strip()
    return cluster, {"tokenFile": f"{SERVICE_ACCOUNT}/token"}, namespace


def _select(paths: list[str], context_name: str | None) -> tuple[Fields, Fields, str]:
    """Merges the files, the first definition of anything winning, and follows the context."""
    entries: dict[tuple[str, str], Fields] = {}
    for path in paths:
        document = yaml.load(_read(path), getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}
        context_name = context_name or document.get("current-context")
        folder = os.path.dirname(os.path.abspath(path))
        for kind in ("cluster", "user", "context"):
            for entry in document.get(f"{kind}s") or ():
                fields = dict(entry.get(kind) or {})
                fields |= {key: os.path.join(folder, fields[key]) for key in _PATH_FIELDS if fields.get(key)}
                if "/" in (fields.get("exec") or {}).get("command", ""):
                    fields["exec"]["command"] = os.path.join(folder, fields["exec"]["command"])
                entries.setdefault((kind, entry.get("name", "")), fields)
    context = entries.get(("context", context_name or ""))
    if context is None:
        raise NoAccess(f"the kubeconfig has no context {context_name or ''!r}; name one with --context")
    cluster = entries.get(("cluster", context.get("cluster", "")), {})
    if not cluster.get("server"):
        raise NoAccess(f"the kubeconfig's context {context_name!r} leads to no server; try it with kubectl")
    return cluster, entries.get(("user", context.get("user", "")), {}), context.get("namespace") or "default"


def _access(cluster: Fields, user: Fields, namespace: str) -> Access:
    server = urlsplit(cluster["server"] if "://" in cluster["server"] else f"https://{cluster['server']}")
    if not server.hostname or server.port == 0:
        raise ValueError
    if user.get("exec") or user.get("auth-provider"):
        user = user | _log_in(cluster, user)
    tls = _tls(cluster, user) if server.scheme == "https" else None
    tls_name = cluster.get("tls-server-name") or server.hostname
    return Access(server, tls, tls_name, _proxy(cluster, server.scheme, server.hostname), namespace, user)


def _log_in(cluster: Fields, user: Fields) -> Fields:
    import subprocess

    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "credhealer.agent.plugin"],
            input=json.dumps([cluster, user], default=str).encode(),
            capture_output=True,
            timeout=PLUGIN_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError:
        raise NoAccess("the kubeconfig's login plugin gave no credential; try it with kubectl") from None
    return dict(json.loads(done.stdout))


def _tls(cluster: Fields, user: Fields) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if cluster.get("insecure-skip-tls-verify") is True:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif authority := _pem(cluster, "certificate-authority"):
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts an intermediate that it is given
        tls.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
    else:
        tls.load_default_certs()
    if certificate := _pem(user, "client-certificate"):
        key = _pem(user, "client-key") or certificate  # one file may hold both
        with in_memory(certificate) as certificate_path, in_memory(key) as key_path:
            tls.load_cert_chain(certificate_path, key_path, password="")  # never ask the terminal
    return tls


def _pem(fields: Fields, key: str) -> bytes:
    if fields.get(f"{key}-data"):
        return base64.b64decode(fields[f"{key}-data"])
    return _read(fields[key]) if fields.get(key) else b""


def _proxy(cluster: Fields, scheme: str, host: str) -> SplitResult | None:
    url = cluster.get("proxy-url") or (None if _is_exempt(host) else _variable(f"{scheme}_proxy"))
    if not url:
        return None
    proxy = urlsplit(url if "://" in url else f"http://{url}")
    if proxy.scheme != "http" or not proxy.hostname:
        raise NoAccess("the agent can use only an http:// proxy; change proxy-url, or set NO_PROXY")
    return proxy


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


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise NoAccess(f"cannot read {path!r} ({os.strerror(error.errno or 0)}); check the path") from None
