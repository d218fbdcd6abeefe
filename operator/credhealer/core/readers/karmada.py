"""Karmada's members in push mode. `sources/karmada.py` has the layout of their Secrets."""

from credhealer.core.api.metadata import Manifest
from credhealer.core.extension.reader import Kind, Reader, Reference, Rotation, error_in, state_by

_AS_IN_A_KUBECONFIG = {"apiEndpoint": "server", "proxyURL": "proxy-url"}


def _reference_of(manifest: Manifest) -> Reference:
    spec = manifest["spec"]
    cluster: list[tuple[str, str | bool]] = [
        (field, str(spec[own])) for own, field in _AS_IN_A_KUBECONFIG.items() if spec.get(own)
    ]
    cluster.append(("insecure-skip-tls-verify", spec.get("insecureSkipTLSVerification") is True))
    return Reference(spec["secretRef"]["namespace"], spec["secretRef"]["name"], ("token",), tuple(cluster))


READER = Reader(
    name="Karmada",
    kinds=(Kind("cluster.karmada.io", "clusters", "Cluster", is_namespaced=False, shows_group=True),),
    reference_of=_reference_of,
    field="spec.secretRef",
    state_of=lambda manifest: state_by(manifest, "Ready"),
    error_of=lambda manifest: error_in(manifest, "Ready"),
    rotation=Rotation.MAY_KEEP_FIRST_TOKEN,
    advice="Before 1.19, Karmada's informers keep their first token. Upgrade it, or restart its controller "
    "manager after each new token.",
)
