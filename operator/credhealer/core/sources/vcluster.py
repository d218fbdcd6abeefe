"""vcluster's `vc-<name>`. Its server is on localhost, to which `vcluster connect` forwards a port."""

from credhealer.core.api.metadata import Manifest, label
from credhealer.core.api.reasons import Reason
from credhealer.core.extension.source import Maker, Source
from credhealer.core.sources.contents import has_key, resembles_kubeconfig


def _is_labelled(manifest: Manifest) -> bool:
    return label(manifest, "app") == "vcluster" and label(manifest, "vcluster-name") is not None


def _holds_a_kubeconfig(manifest: Manifest) -> bool:
    """Returns whether the Secret holds vcluster's kubeconfig.

    The `vc-` prefix is not enough, because vcluster's settings and other programs' Secrets have it too.
    """
    is_its_own = _is_labelled(manifest) or has_key(manifest, "certificate-authority")
    return has_key(manifest, "config") and (is_its_own or resembles_kubeconfig(manifest["data"]["config"]))


SOURCE = Source(
    "VCluster",
    keys=lambda _: ("config",),
    claims=lambda manifest: manifest["metadata"]["name"].startswith("vc-") or _is_labelled(manifest),
    holds=_holds_a_kubeconfig,
    normal=(Reason.LOOPBACK_SERVER,),
    renewal="Renew the virtual cluster's certificates, and restart it so that it writes this Secret again.",
    words=(
        (
            "Use an address that the management cluster's pods can reach",
            "Leave this Secret to `vcluster connect`. For its other readers, have vcluster export another "
            "with its Service's address: exportKubeConfig.additionalSecrets",
        ),
    ),
    maker=Maker.CONTROLLER,
)
