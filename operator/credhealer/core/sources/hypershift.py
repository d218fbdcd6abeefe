"""The administrator's kubeconfig of a HyperShift cluster, which only its name marks."""

from credhealer.core.extension.source import Maker, Source
from credhealer.core.sources.contents import has_key

SOURCE = Source(
    "HyperShift",
    keys=lambda _: ("kubeconfig",),
    claims=lambda manifest: manifest["metadata"]["name"].endswith("-admin-kubeconfig"),
    holds=lambda manifest: has_key(manifest, "kubeconfig"),
    precedence=150,  # Hive's and Kamaji's are named so too
    margin=lambda life: min(life / 10, 15 * 86400),  # it renews a month before the end
    maker=Maker.CONTROLLER,
)
