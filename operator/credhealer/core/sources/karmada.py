"""A token and a CA for a member of Karmada, whose Cluster holds the address."""

from collections.abc import Mapping

from credhealer.core.api.metadata import Manifest, api_group
from credhealer.core.api.reasons import Reason
from credhealer.core.extension.source import Source
from credhealer.core.kubeconfig import Fields, UnreadableKubeconfig
from credhealer.core.sources.contents import NO_KUBECTL, as_rest_config, has_key

_GROUP = "cluster.karmada.io"


def _is_member_secret(manifest: Manifest) -> bool:
    metadata = manifest["metadata"]
    is_owned = any(api_group(owner) == _GROUP for owner in metadata.get("ownerReferences") or ())
    is_labelled = "karmada.io/system" in (metadata.get("labels") or ())
    return is_owned or is_labelled or metadata.get("namespace") == "karmada-cluster"


def _as_kubeconfig(key: str, data: Mapping[str, bytes], cluster: Fields) -> bytes:
    is_verified = not cluster.get("insecure-skip-tls-verify")
    if cluster and is_verified and "caBundle" not in data:
        message = (
            "The Secret has no key `caBundle`, without which Karmada makes no client. Store the CA there."
        )
        raise UnreadableKubeconfig(Reason.KEY_MISSING, message)
    trust = {"certificate-authority-data": data.get("caBundle")} if is_verified else {}
    return as_rest_config(cluster | trust, {"token": data[key].decode()})


SOURCE = Source(
    "Karmada",
    keys=lambda _: ("token",),
    claims=_is_member_secret,
    holds=lambda manifest: has_key(manifest, "token", "caBundle"),
    as_kubeconfig=_as_kubeconfig,
    passive_owner=_GROUP,
    no_key="The Secret has no key {keys}, which Karmada reads; {found}. Store the member's token there.",
    renewal="Store a new token of the member's ServiceAccount under `token`.",
    words=(
        *NO_KUBECTL,
        ("certificate-authority-data", "key caBundle"),
        ("insecure-skip-tls-verify", "its Cluster's insecureSkipTLSVerification"),
        ("The current context", "The Secret"),
        (
            "Add one to its user, and check the spelling and case of the user's fields",
            "Store one under `token`",
        ),
    ),
)
