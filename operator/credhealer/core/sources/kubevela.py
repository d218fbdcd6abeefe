"""KubeVela's cluster Secrets, as its cluster-gateway reads them. A label says which keys count."""

import json
from collections.abc import Iterator, Mapping

from credhealer.core.api.metadata import Manifest, api_group, label
from credhealer.core.api.reasons import Reason
from credhealer.core.extension.source import MAY_BE_PROVIDED, Maker, Source
from credhealer.core.kubeconfig import Fields, UnreadableKubeconfig
from credhealer.core.sources.contents import NO_KUBECTL, assembled

_CREDENTIAL_TYPE = "cluster.core.oam.dev/cluster-credential-type"
_ENDPOINT_TYPE = "cluster.core.oam.dev/cluster-endpoint-type"
_KEYS = {"X509Certificate": "tls.crt", "ServiceAccountToken": "token", "Dynamic": "exec"}
_OF_A_PLUGIN = {field.lower(): field for field in ("command", "args", "env", "apiVersion")}


def has_its_address_elsewhere(manifest: Manifest) -> bool:
    """Returns whether the gateway takes a tunnel, or the address in an Open Cluster Management object."""
    owners = manifest["metadata"].get("ownerReferences") or ()
    is_an_add_ons = any(api_group(owner).endswith("open-cluster-management.io") for owner in owners)
    return is_an_add_ons or label(manifest, _ENDPOINT_TYPE) == "ClusterProxy"


def _keys(manifest: Manifest) -> tuple[str, ...]:
    key = _KEYS.get(label(manifest, _CREDENTIAL_TYPE) or "")
    return (key,) if key else tuple(_KEYS.values())


def _faults(manifest: Manifest) -> Iterator[tuple[Reason, str]]:
    if label(manifest, _CREDENTIAL_TYPE) not in _KEYS:
        yield (
            Reason.MALFORMED,
            f"KubeVela does not know the value of the label {_CREDENTIAL_TYPE}, so it cannot use the "
            f"Secret. Set it to one of {', '.join(_KEYS)}.",
        )


def user_in(key: str, data: Mapping[str, bytes]) -> Fields:
    if key == "token":
        return {"token": data[key].decode()}  # the gateway does not trim it
    if key == "tls.crt":
        return {"client-certificate-data": data[key], "client-key-data": data.get("tls.key")}
    written = json.loads(data[key]).items()
    plugin = {field: value for name, value in written if (field := _OF_A_PLUGIN.get(name.lower()))}
    return {"exec": plugin | {"interactiveMode": "Never"}}


def _as_kubeconfig(key: str, data: Mapping[str, bytes], _cluster: Fields) -> bytes:
    server = data.get("endpoint", b"").decode().removesuffix("\n")
    if not server:
        message = (
            "The key `endpoint`, which KubeVela reads, is missing or empty. Store the server's URL there."
        )
        raise UnreadableKubeconfig(Reason.KEY_MISSING, message)
    if "://" not in server:
        message = "The key `endpoint` has no scheme, which KubeVela needs. Write it as https://HOST:PORT."
        raise UnreadableKubeconfig(Reason.MALFORMED, message)
    authority = data.get("ca.crt", data.get("ca"))
    cluster = {
        "server": server,
        "proxy-url": data.get("proxy-url", b"").decode(),
        "certificate-authority-data": authority,
        "insecure-skip-tls-verify": authority is None,
    }
    return assembled(cluster, user_in(key, data))


SOURCE = Source(
    "KubeVela",
    keys=_keys,
    label=_CREDENTIAL_TYPE,
    claims=lambda manifest: not has_its_address_elsewhere(manifest),
    as_kubeconfig=_as_kubeconfig,
    faults=_faults,
    doubtful=(*MAY_BE_PROVIDED, Reason.INTERACTIVE_LOGIN),
    no_key="The Secret has no key {keys}, which KubeVela reads for its credential type; {found}. "
    f"Store the credential there, or correct the label {_CREDENTIAL_TYPE}.",
    renewal="Store a new one in the Secret, as `vela cluster join` does.",
    words=(
        *NO_KUBECTL,
        ("Encode the PEM text once, in base64", "Store the PEM text there"),
        ("With insecure-skip-tls-verify,", "KubeVela verifies no server for which it has no CA, so"),
        ("Replace it with certificate-authority-data", "Store the cluster's CA under `ca.crt`"),
        ("certificate-authority-data", "key ca.crt"),
        ("client-certificate-data", "key tls.crt"),
        ("client-key-data", "key tls.key"),
        ("The current context", "The Secret"),
        (
            "Add one to its user, and check the spelling and case of the user's fields",
            "Store one under `token`, or under `tls.crt` and `tls.key`",
        ),
    ),
    maker=Maker.CLOSED,
)
