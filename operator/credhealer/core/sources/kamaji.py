"""The administrator's kubeconfigs of a Kamaji control plane."""

from credhealer.core.extension.source import Maker, Source

SOURCE = Source(
    "Kamaji",
    keys=lambda _: ("admin.conf", "admin.svc", "super-admin.conf", "super-admin.svc"),
    has_several=True,
    is_one_cluster=True,
    label="kamaji.clastix.io/component",
    label_value="admin-kubeconfig",
    margin=lambda life: min(life / 10, 12 * 3600),  # by default it renews a day before the end
    renewal="Look at its TenantControlPlane, and at the logs of Kamaji.",
    maker=Maker.CONTROLLER,
)
