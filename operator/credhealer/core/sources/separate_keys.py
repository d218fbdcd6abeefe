"""A cluster's address, CA and credential under a key each, as Terraform or Crossplane may store them.

A database's or a vault's Secret can have the same keys, so something in it must also point to Kubernetes.
"""

import re
from collections.abc import Collection, Mapping

from credhealer.core.api.metadata import Manifest
from credhealer.core.api.reasons import Reason
from credhealer.core.expiry import read_token
from credhealer.core.extension.source import Maker, Source
from credhealer.core.facts import AuthType
from credhealer.core.goyaml.scalars import base64_bytes
from credhealer.core.kubeconfig import Fields
from credhealer.core.kubeconfig.address import Address, parse_address
from credhealer.core.kubeconfig.certificates import subject_of
from credhealer.core.sources.contents import (
    NO_KUBECTL,
    as_rest_config,
    has_key,
    may_be_in_use,
    resembles_kubeconfig,
    value_of,
)

_SERVER, _AUTHORITY, _TOKEN = "server", "certificate-authority-data", "token"
_CERTIFICATE, _KEY = "client-certificate-data", "client-key-data"

# For each field of a kubeconfig, the names of its key, in lower case and without punctuation.
_PREFIX = "(?:kubernetes|kube|k8s|eks|gke|aks)?(?:cluster)?"
_FIELDS = {
    field: re.compile(_PREFIX + names)
    for field, names in {
        _SERVER: "(?:api)?(?:server(?:endpoint|address)?|endpoint|host|url|address)(?:url)?",
        _AUTHORITY: "(?:ca(?:crt|cert|certificate|bundle)?|certificateauthority)(?:data|pem)?",
        _TOKEN: "(?:bearer|access|serviceaccount)?token",
        _CERTIFICATE: "(?:tls|client)?(?:crt|cert|certificate)(?:data|pem)?",
        _KEY: "(?:tls|client)?key(?:data|pem)?",
    }.items()
}
_PUNCTUATION = re.compile(r"[-_.]")

_OTHER_SERVICES_KEYS = frozenset(("database", "db", "dbname", "port", "sslmode"))
# Docker, etcd, MySQL, PostgreSQL, Redis, InfluxDB, Vault, Kafka, Elasticsearch, CockroachDB and MongoDB.
_OTHER_SERVICES_PORTS = (2376, 2379, 3306, 5432, 6379, 8086, 8200, 9092, 9093, 9200, 26257, 27017)
_KUBERNETES_PORTS = (6443, 16443)
_KUBERNETES_HOST = re.compile(r"\.(eks\.amazonaws\.com(\.cn)?|azmk8s\.io|gke\.goog)$|^kubernetes\.default\b")
_IN_CLUSTER_HOST = re.compile(r"^(?!localhost$)[-a-z0-9]+$|\.svc(\.|$)")
_KUBERNETES_KEY = re.compile(r"kube|k8s|eks|gke|aks|clusterca|certificateauthority")
_KUBERNETES_SUBJECT = re.compile(r"(^|,)(CN=(kubernetes(-admin)?($|,)|k3s-|rke2-)|(CN|O)=(system|kubeadm):)")


def _plain(key: str) -> str:
    return _PUNCTUATION.sub("", key).lower()


def _keys_by_field(keys: Collection[str]) -> dict[str, str]:
    return {
        field: key
        for key in sorted(keys, reverse=True)
        for field, names in _FIELDS.items()
        if names.fullmatch(_plain(key))
    }


def is_suggested_by(keys: Collection[str]) -> bool:
    """Returns whether these keys are those of an address, a CA, and a token or a client certificate."""
    fields = _keys_by_field(keys).keys()
    is_whole = fields >= {_SERVER, _AUTHORITY} and not fields.isdisjoint((_TOKEN, _CERTIFICATE))
    return is_whole and _OTHER_SERVICES_KEYS.isdisjoint(map(_plain, keys))


def _pem(value: bytes) -> bytes:
    """Returns PEM text that is stored either as it is, or in base64 as cloud providers' APIs give it."""
    try:
        decoded = base64_bytes(value.decode().strip())
    except ValueError:
        return value
    return decoded if b"-----BEGIN" in decoded else value


def _is_another_service(server: Address) -> bool:
    """A ServiceAccount's token or the cluster's CA also serves to reach other services inside a cluster."""
    is_in_cluster = _IN_CLUSTER_HOST.search(server.host) and not _KUBERNETES_HOST.search(server.host)
    has_other_port = server.port not in (None, 443, *_KUBERNETES_PORTS)
    is_unusual = server.port in _OTHER_SERVICES_PORTS or (is_in_cluster and has_other_port)
    return server.scheme not in ("", "https") or bool(is_unusual)


def _is_for_kubernetes(manifest: Manifest) -> bool:
    keys = _keys_by_field(manifest["data"])
    values = {field: value_of(manifest, keys.get(field, "")) for field in _FIELDS}
    address = values[_SERVER].decode(errors="replace").strip()
    server = parse_address(address)
    # A client of etcd, for one, is given several addresses.
    if "," in address or (server and _is_another_service(server)):
        return False
    token = read_token(values[_TOKEN].decode(errors="replace").strip())
    return bool(
        (server and (server.port in _KUBERNETES_PORTS or _KUBERNETES_HOST.search(server.host)))
        or any(_KUBERNETES_KEY.match(_plain(key)) for key in keys.values())
        or token.claims
        or token.auth_type in (AuthType.EKS_TOKEN, AuthType.OKE_TOKEN)
        or any(
            _KUBERNETES_SUBJECT.search(subject_of(_pem(values[one]))) for one in (_AUTHORITY, _CERTIFICATE)
        )
    )


def _holds(manifest: Manifest) -> bool:
    data = manifest.get("data") or {}
    if not is_suggested_by(data) or manifest.get("type") == "kubernetes.io/service-account-token":
        return False
    has_kubeconfig = has_key(manifest, "kubeconfig") or any(map(resembles_kubeconfig, data.values()))
    return not has_kubeconfig and _is_for_kubernetes(manifest)


def _keys(manifest: Manifest) -> tuple[str, ...]:
    keys = _keys_by_field(manifest.get("data") or ())
    return tuple(keys[field] for field in (_TOKEN, _CERTIFICATE) if field in keys)


def _as_kubeconfig(_key: str, data: Mapping[str, bytes], _cluster: Fields) -> bytes:
    """Builds the kubeconfig. Its reader is unknown, so it is assumed to trim and to decode as needed."""
    values = {
        field: data[key].decode().strip() if field in (_SERVER, _TOKEN) else _pem(data[key])
        for field, key in _keys_by_field(data).items()
    }
    cluster = {field: values.pop(field) for field in (_SERVER, _AUTHORITY)}
    return as_rest_config(cluster, values)


SOURCE = Source(
    "SeparateKeys",
    keys=_keys,
    claims=may_be_in_use,
    holds=_holds,
    is_unmarked=True,
    precedence=300,
    as_kubeconfig=_as_kubeconfig,
    doubtful=(Reason.LOOPBACK_SERVER, Reason.NO_CREDENTIALS),
    renewal="Have whatever wrote this Secret write a new one.",
    words=(
        *NO_KUBECTL,
        ("Encode the PEM text once, in base64", "Store the PEM text there"),
        (_AUTHORITY, "Secret's CA key"),
        (_CERTIFICATE, "Secret's certificate key"),
        (_KEY, "Secret's private key"),
        (" in Secret's", " in the Secret's"),
        ("Add Secret's private key", "Store it beside the certificate"),
        ("The current cluster", "The Secret"),
    ),
    maker=Maker.CLOSED,
)
