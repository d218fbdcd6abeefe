"""The kubeconfigs of a Kamaji control plane's own components, which share a pod with their API server."""

from credhealer.core.api.metadata import Manifest, label
from credhealer.core.api.reasons import Reason
from credhealer.core.extension.source import Maker
from credhealer.core.sources import kamaji

_KEYS = {
    "controller-manager-kubeconfig": ("controller-manager.conf",),
    "scheduler-kubeconfig": ("scheduler.conf",),
    "konnectivity-kubeconfig": ("konnectivity-server.conf",),
}


def _keys(manifest: Manifest) -> tuple[str, ...]:
    return _KEYS.get(label(manifest, kamaji.COMPONENT_LABEL) or "", ())


SOURCE = kamaji.SOURCE._replace(
    keys=_keys,
    claims=lambda manifest: bool(_keys(manifest)),
    normal=(Reason.LOOPBACK_SERVER,),
    maker=Maker.CLOSED,
)
