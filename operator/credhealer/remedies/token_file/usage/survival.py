"""Counts the reconnects that a consumer would have needed without its token file."""

from typing import NamedTuple

from credhealer.core.health.survival import UnhealedClient
from credhealer.core.limits import REREAD


class Twin(NamedTuple):
    """An unhealed client that connected when the consumer's reads began."""

    client: UnhealedClient
    ran_out: float | None = None  # when its token expired, until the consumer is seen to read after that


def follow(
    twin: Twin | None, end: float | None, now: float, last_read: float | None
) -> tuple[Twin | None, bool]:
    """Advances the twin, and returns it with whether the consumer survived one more expiry.

    An expiry is counted only at a rotation. The twin is None if the expiry or the last read is unknown.
    """
    if end is None or last_read is None:
        return None, False
    if twin is None or end == twin.client.stored_end:
        return twin or Twin(UnhealedClient(end, end)), False
    before, ran_out = twin
    client, expired = before.after_rotation(end, now)
    if expired and expired < before.stored_end:  # otherwise the file had no newer token either
        ran_out = expired
    if before.stored_end - now < REREAD:
        # It was replaced so late that the consumer may have had to reconnect too.
        client = UnhealedClient(end, end)
    has_survived = ran_out is not None and last_read > ran_out
    return Twin(client, None if has_survived else ran_out), has_survived
