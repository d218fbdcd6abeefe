"""Simulates a client without credhealer. Its reconnects are what `expiriesSurvived` counts."""

from typing import NamedTuple

# The API server caches a successful authentication for 10 s, and Cluster API probes every 10 s.
_TIME_TO_NOTICE = 15


class UnhealedClient(NamedTuple):
    """A client that gets the producer's newest token only by reconnecting."""

    held_end: float  # of the token that it holds
    stored_end: float  # of the producer's latest

    def after_rotation(self, end: float, now: float) -> tuple["UnhealedClient", float | None]:
        """Returns the client once the producer has written a token with that end.

        If it has had to reconnect since the last rotation, the second result is when its token expired.
        """
        if now < self.held_end + _TIME_TO_NOTICE:
            return UnhealedClient(self.held_end, end), None
        reconnected_with = self.stored_end if self.stored_end > self.held_end else end
        return UnhealedClient(reconnected_with, end), self.held_end
