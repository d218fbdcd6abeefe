"""The Secrets with which Linkerd's service mirror and destination controller reach a linked cluster."""

from credhealer.core.extension.reader import Reader, Rotation
from credhealer.core.extension.source import Maker, Source

_RESTART = "restart Linkerd's destination controller and this link's service mirror"

SOURCE = Source(
    "Linkerd",
    keys=lambda _: ("kubeconfig",),
    type="mirror.linkerd.io/remote-kubeconfig",
    reader=Reader(
        "Linkerd",
        rotation=Rotation.KEEPS_FIRST_TOKEN,
        advice=f"Linkerd does not notice a change to this Secret. After each new token, {_RESTART}.",
    ),
    reader_namespaces=lambda _: (),
    no_key="The Secret has no key {keys}, which Linkerd reads; {found}. Link the cluster again.",
    renewal=f"Link the cluster again with `linkerd multicluster`, and then {_RESTART}.",
    maker=Maker.CLOSED,  # a renewed token would not reach Linkerd
)
