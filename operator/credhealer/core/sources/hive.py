"""The administrator's kubeconfig of a cluster that Hive has installed."""

from credhealer.core.extension.source import Maker, Source

SOURCE = Source(
    "Hive",
    keys=lambda _: ("kubeconfig",),
    label="hive.openshift.io/secret-type",
    label_value="kubeconfig",
    maker=Maker.CONTROLLER,
)
