"""Counts `expiriesSurvived`: the reconnects that a consumer would have needed without credhealer."""

from typing import NamedTuple

from credhealer.core.limits import REREAD

# The API server caches a successful authentication for 10 s, and Cluster API probes every 10 s.
_TIME_TO_NOTICE = 15


class UnhealedClient(NamedTuple):
    """A simulated client that connected when the reads began, and gets a new token only by reconnecting."""

    held_end: float  # of the token that it holds
    stored_end: float  # of the one in the Secret
    ran_out: float | None = None  # when its token expired, until the consumer is seen to read after that


def follow(
    twin: UnhealedClient | None, end: float | None, now: float, last_read: float | None
) -> tuple[UnhealedClient | None, bool]:
    """Advances the simulated client, and returns it with whether the consumer survived one more expiry.

    An expiry is counted only at a rotation. The client is None if the expiry or the last read is unknown.
    """
    if end is None or last_read is None:
        return None, False
    if twin is None or end == twin.stored_end:
        return twin or UnhealedClient(end, end), False
    held_end, stored_end, ran_out = twin
    if held_end + _TIME_TO_NOTICE <= now and held_end < stored_end:
        held_end, ran_out = stored_end, held_end
    if stored_end - now < REREAD:
        held_end = end  # it was replaced so late that the consumer may have had to reconnect too
    has_survived = ran_out is not None and last_read > ran_out
    return UnhealedClient(held_end, end, None if has_survived else ran_out), has_survived
