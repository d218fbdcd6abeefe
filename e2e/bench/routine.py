"""Keeps the load to what an operator with default flags takes for routine rotation."""

import asyncio
import math
import time
from collections.abc import Mapping

from e2e.bench.fleet import Member

# The AWS provider rotates each token about this often.
PROVIDER_PERIOD = 600
# Tokens under 5 s apart have their statuses held back. A second is added for jitter.
CALM_GAP = 6
# A Secret is linked five times at once, and then every 30 s.
_LINKS_AT_ONCE, LINK_INTERVAL = 5, 31
# From this age on, a token draws renewal requests and status writes.
LATE = 675
# About what the longest step takes, at 10,000 clusters.
_STEP = 150


def rate(size: int, rotations: int, least_rate: float) -> float:
    """Rotations a second, for that many in turn over a fleet that has just been linked."""
    links_each = 1 + math.ceil(rotations / size)
    shortest_gap = CALM_GAP if links_each <= _LINKS_AT_ONCE else LINK_INTERVAL
    return min(max(size / PROVIDER_PERIOD, least_rate), size / shortest_gap)


def will_be_late(token_age: float) -> bool:
    """Whether such a token could get late during a step that begins now."""
    return token_age + _STEP > LATE


class TooSlow(Exception):
    """A step has outlasted the tokens."""


class TokenGuard:
    """Ends a run whose tokens grow old. Its figures would be of another load, and its waits might not end."""

    def __init__(self, issued_at: Mapping[Member, float]) -> None:
        self.limit = LATE  # or their lifetime, in a step in which the operator is not measured
        self._issued_at = issued_at

    def check(self) -> None:
        if time.monotonic() - min(self._issued_at.values()) > self.limit:
            raise TooSlow(
                f"These cores are too slow for these parts at {len(self._issued_at):,} clusters: a token"
                f" grew over {self.limit} s old before a step had ended. Run smaller fleets, as with"
                ' ARGS="--fleet 1000", or fewer parts, as with'
                f' ARGS="--fleet {len(self._issued_at)} --part rotation".'
            )

    async def keep_checking(self) -> None:
        while True:
            self.check()
            await asyncio.sleep(1)
