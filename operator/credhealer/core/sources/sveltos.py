"""A Secret that a SveltosCluster names. Sveltos may renew its token, and by default only near its end."""

from credhealer.core.extension.source import Maker, Source

SOURCE = Source(
    "Sveltos",
    keys=lambda _: (),
    claims=lambda _: False,
    margin=lambda life: min(life / 20, 300),
    maker=Maker.CLOSED,
)
