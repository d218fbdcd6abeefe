"""For sources that must look at a Secret's data, or put a kubeconfig together from it."""

import base64
import json

from credhealer.core import names
from credhealer.core.api.metadata import Manifest
from credhealer.core.goyaml.scalars import base64_bytes
from credhealer.core.goyaml.unreadable import SOPS_MARK, disguise
from credhealer.core.kubeconfig import Fields
from credhealer.core.kubeconfig.address import NO_SERVER

# A layout that is no kubeconfig has no use for kubectl's commands.
NO_KUBECTL = (
    ("; kubectl config view omits it unless given --raw", ""),
    (", or export the kubeconfig again with kubectl config view --raw", ""),
    (" Keep only the context in use: kubectl config view --raw --minify.", ""),
)
_TLS = {"certificate-authority-data", "insecure-skip-tls-verify", "client-certificate-data"}


def has_key(manifest: Manifest, *keys: str) -> bool:
    return any(key in (manifest.get("data") or ()) for key in keys)


def value_of(manifest: Manifest, key: str) -> bytes:
    """Returns the decoded value of a Secret's key. It is empty if the key is absent, or is not base64."""
    try:
        return base64_bytes((manifest.get("data") or {}).get(key) or "")
    except ValueError:
        return b""


def may_be_in_use(manifest: Manifest) -> bool:
    """Returns False for Secrets that no long-running client uses.

    A bootstrap kubeconfig is used once and is meant to expire. Cluster API's other Secrets are not for
    clients.
    """
    metadata = manifest["metadata"]
    is_cluster_apis = names.CLUSTER_NAME_LABEL in (metadata.get("labels") or ())
    return not (metadata["name"].startswith("bootstrap-") or is_cluster_apis)


def resembles_kubeconfig(value: str | None, may_be_disguised: bool = True) -> bool:
    """Returns whether a base64 value from a Secret's `data` looks like a kubeconfig.

    With `may_be_disguised`, an encrypted or wrongly encoded value counts too.
    """
    value = value or ""
    try:
        raw = base64_bytes(value)
    except ValueError:
        return may_be_disguised and (value.startswith(SOPS_MARK) or "clusters" in value)
    return (b"clusters" in raw and b"contexts" in raw) or (may_be_disguised and disguise(raw) is not None)


def assembled(cluster: Fields, user: Fields) -> bytes:
    config = {
        "clusters": [{"name": "", "cluster": {"server": NO_SERVER} | cluster}],
        "users": [{"name": "", "user": user}],
    }
    return json.dumps(
        config, ensure_ascii=False, default=lambda data: base64.b64encode(data).decode()
    ).encode()


def as_rest_config(cluster: Fields, user: Fields) -> bytes:
    """Builds the kubeconfig that matches a program which fills in client-go's rest.Config itself.

    There, any TLS setting makes a server without a scheme use https.
    """
    server, is_tls = cluster.get("server"), any((cluster | user).get(field) for field in _TLS)
    is_bare = server and "://" not in server
    return assembled(cluster | ({"server": f"https://{server}"} if is_bare and is_tls else {}), user)
