"""What credhealer said of one cluster, beside what Cluster API did, moment by moment."""

import itertools
import time
from typing import NamedTuple

from e2e.local.invariants import condition
from e2e.local.manifests import Manifest

# Seconds. A count needs the next read, a Lease and a rotation. Two unhealed connections drift apart too.
_MOST_BEHIND, _MOST_AHEAD = 120, 30


class Moment(NamedTuple):
    time: float
    in_use: str
    survived: int
    disconnects: int


class Timeline(list[Moment]):
    def note(self, health: Manifest | None, disconnects: int) -> None:
        survived = (health or {}).get("status", {}).get("expiriesSurvived", 0)
        self.append(Moment(time.time(), condition(health, "InUse").get("reason", ""), survived, disconnects))

    @property
    def story(self) -> list[str]:
        """The reasons of InUse, and each disconnect, in order. InUse is absent while a link is held back."""
        reason = self[0].in_use
        told = [reason]
        for before, after in itertools.pairwise(self):
            told += ["disconnect"] * (after.disconnects - before.disconnects)
            if after.in_use not in ("", reason):
                reason = after.in_use
                told.append(reason)
        return [word for word, _ in itertools.groupby(filter(None, told))]

    @property
    def disconnects_while_true(self) -> int:
        pairs = itertools.pairwise(self)
        return sum(b.disconnects - a.disconnects for a, b in pairs if a.in_use == "Reloading")

    def follows(self, control: "Timeline") -> bool:
        """Whether the count was always the control's disconnects less its own, a little later."""

        def avoided(when: float) -> int:
            return max(control._disconnects_at(when) - self[-1].disconnects, 0)

        return all(
            avoided(one.time - _MOST_BEHIND) <= one.survived <= avoided(one.time + _MOST_AHEAD)
            for one in self
        )

    def _disconnects_at(self, when: float) -> int:
        return max((one.disconnects for one in self if one.time <= when), default=0)
