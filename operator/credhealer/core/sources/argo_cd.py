"""Argo CD's cluster Secrets: an address under `server`, and JSON under `config`, as Go decodes it."""

import json
from collections.abc import Mapping
from typing import Any, NoReturn

from credhealer.core.api.metadata import Manifest
from credhealer.core.api.reasons import Reason
from credhealer.core.extension.reader import LONG_LIVED_TOKEN, Reader, Rotation
from credhealer.core.extension.source import MAY_BE_PROVIDED, Source
from credhealer.core.goyaml.scalars import base64_bytes
from credhealer.core.goyaml.unreadable import UnreadableKubeconfig, disguise
from credhealer.core.kubeconfig import Fields
from credhealer.core.limits import MOST_PROBED_NAMESPACES
from credhealer.core.sources.contents import NO_KUBECTL, as_rest_config, value_of

_IN_CLUSTER = "https://kubernetes.default.svc"
_OF_ITS_POD = "/var/run/secrets/kubernetes.io/serviceaccount"
_LONGEST_NAMESPACE = 63
_IAM_PLUGIN = {"command": "argocd-k8s-auth", "apiVersion": "client.authentication.k8s.io/v1beta1"}

_SHAPE: Fields = {
    **dict.fromkeys(("username", "password", "bearerToken", "proxyUrl"), str),
    "disableCompression": bool,
    "tlsClientConfig": {
        "insecure": bool,
        "serverName": str,
        "certData": bytes,
        "keyData": bytes,
        "caData": bytes,
    },
    "awsAuthConfig": dict.fromkeys(("clusterName", "roleARN", "profile"), str),
    "execProviderConfig": {"command": str, "apiVersion": str, "installHint": str, "args": list, "env": dict},
}
_EXPECTED = {
    str: "text",
    bool: "true or false, without quotes",
    bytes: "PEM text in base64",
    list: "a list of texts",
    dict: "an object whose values are texts",
}


def _refuse(fault: str, remedy: str) -> NoReturn:
    raise UnreadableKubeconfig(Reason.MALFORMED, f"Argo CD cannot read `config`: {fault}. {remedy}.")


def _decoded(value: Any, shape: Any, path: str) -> Any:
    """Decodes a JSON value into `shape` as Go does, or raises UnreadableKubeconfig.

    Go matches field names case-insensitively, and ignores nulls and unknown fields.
    """
    if isinstance(shape, dict):
        if not isinstance(value, dict):
            _refuse(f"{path or 'it'} is not a JSON object", "Write it between braces")
        known = {name.lower(): name for name in shape}
        return {
            name: _decoded(item, shape[name], f"{path}.{name}".lstrip("."))
            for written, item in value.items()
            if item is not None and (name := known.get(written.lower()))
        }
    try:
        if shape is bytes:
            return bytes(value) if isinstance(value, list) else base64_bytes(value)
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if isinstance(value, shape) and all(isinstance(item, str | None) for item in items):
            return value
    except (ValueError, TypeError, AttributeError):
        pass
    _refuse(f"{path} is not {_EXPECTED[shape]}", "Correct it")


def _config(raw: bytes) -> Fields:
    try:
        value = json.loads(raw.decode(errors="replace") or "null", parse_constant=int)
    except (ValueError, RecursionError) as error:
        hidden = disguise(raw)
        if hidden and hidden.reason is Reason.ENCRYPTED:
            raise hidden from None
        fault = f"it is not JSON, from line {getattr(error, 'lineno', 1)}"
        _refuse(
            fault, "Write one object with bearerToken and tlsClientConfig, not YAML, base64 or a kubeconfig"
        )
    decoded: Fields = _decoded({} if value is None else value, _SHAPE, "")
    return decoded


def _user(config: Fields) -> Fields:
    if "awsAuthConfig" in config:
        return {"exec": _IAM_PLUGIN}
    if (plugin := config.get("execProviderConfig")) is not None:
        env = [{"name": name or "-", "value": value} for name, value in plugin.get("env", {}).items()]
        return {"exec": plugin | {"env": env, "interactiveMode": "Never"}}
    login = {name: config.get(name) for name in ("username", "password") if config.get("username")}
    return login | {"token": config.get("bearerToken")}


def _as_kubeconfig(_key: str, data: Mapping[str, bytes], _cluster: Fields) -> bytes:
    config, server = _config(data.get("config", b"")), data["server"].decode().rstrip("/")
    cluster, tls = {"server": server, "proxy-url": config.get("proxyUrl")}, config.get("tlsClientConfig", {})
    if server == _IN_CLUSTER:
        user = _user(
            {name: config[name] for name in ("username", "password", "bearerToken") if name in config}
        )
        own = user if any(user.values()) else {"tokenFile": f"{_OF_ITS_POD}/token"}
        return as_rest_config(cluster | {"certificate-authority": f"{_OF_ITS_POD}/ca.crt"}, own)
    cluster |= {
        "tls-server-name": tls.get("serverName"),
        "certificate-authority-data": tls.get("caData"),
        "insecure-skip-tls-verify": tls.get("insecure"),
    }
    pair = {"client-certificate-data": tls.get("certData"), "client-key-data": tls.get("keyData")}
    return as_rest_config(cluster, _user(config) | pair)


def _text_under(manifest: Manifest, key: str) -> str:
    return value_of(manifest, key).decode(errors="replace")


def _namespaces(manifest: Manifest) -> tuple[str, ...]:
    # Argo CD needs rights in each of them, so the first few are enough to show that it has none.
    listed = _text_under(manifest, "namespaces").replace(",", " ").split()
    return tuple(name[:_LONGEST_NAMESPACE] for name in listed[:MOST_PROBED_NAMESPACES])


SOURCE = Source(
    "ArgoCD",
    keys=lambda _: ("server",),
    label="argocd.argoproj.io/secret-type",
    label_value="cluster",
    precedence=2,  # with our label too, `config` is no kubeconfig
    as_kubeconfig=_as_kubeconfig,
    reader=Reader(
        "Argo CD",
        plugins=("argocd-k8s-auth", "argocd", "bash", "cat", "echo", "env", "printf", "sh"),
        rotation=Rotation.RECONNECTS,
        advice=f"Argo CD rebuilds its cache for the cluster whenever the token changes. {LONG_LIVED_TOKEN}",
    ),
    registered_as=lambda manifest: _text_under(manifest, "name"),
    reader_namespaces=_namespaces,
    is_one_for_each_server=True,
    normal=MAY_BE_PROVIDED,
    doubtful=(Reason.INTERACTIVE_LOGIN,),
    no_key="The Secret has no key {keys}, by which Argo CD knows the cluster; {found}. Store its URL there.",
    renewal="Put a new one in `config`, as `argocd cluster add CONTEXT --upsert` does.",
    words=(
        *NO_KUBECTL,
        ("certificate-authority-data", "tlsClientConfig.caData"),
        ("client-certificate-data", "tlsClientConfig.certData"),
        ("client-key-data", "tlsClientConfig.keyData"),
        ("insecure-skip-tls-verify", "tlsClientConfig.insecure"),
        ("proxy-url", "proxyUrl"),
        ("The current context", "`config`"),
        ("The current cluster", "The Secret"),
        ("The kubeconfig", "`config`"),
        ("The user", "`config`"),
        (
            "Add one to its user, and check the spelling and case of the user's fields",
            "Give it bearerToken, tlsClientConfig.certData, awsAuthConfig or execProviderConfig",
        ),
    ),
)
