"""The kubeconfigs that Kamaji writes for a control plane's administrator, or for a KubeconfigGenerator."""

from credhealer.core.api.metadata import Manifest, label
from credhealer.core.extension.source import Maker, Source

COMPONENT_LABEL = "kamaji.clastix.io/component"
_RENEWAL_LABEL = "kamaji.clastix.io/certificate_lifecycle_controller"
_ADMIN_KEYS = ("admin.conf", "admin.svc", "super-admin.conf", "super-admin.svc")


def _is_an_administrators(manifest: Manifest) -> bool:
    return label(manifest, COMPONENT_LABEL) == "admin-kubeconfig"


def _is_generated(manifest: Manifest) -> bool:
    return label(manifest, _RENEWAL_LABEL) == "kubeconfig" and label(manifest, COMPONENT_LABEL) is None


SOURCE = Source(
    "Kamaji",
    keys=lambda manifest: ("value",) if _is_generated(manifest) else _ADMIN_KEYS,
    has_several=True,
    is_one_cluster=True,
    claims=lambda manifest: _is_an_administrators(manifest) or _is_generated(manifest),
    margin=lambda life: min(life / 10, 12 * 3600),  # by default it renews a day before the end
    renewal="Look at its TenantControlPlane, and at the logs of Kamaji.",
    maker=Maker.CONTROLLER,
)
