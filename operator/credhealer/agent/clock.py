"""Tracks the API server's clock, so that clock skew on this node cannot make a token look expired."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime


class ServerClock:
    def __init__(self) -> None:
        self._offset: float | None = None

    def set(self, date_header: str) -> None:
        """Sets the clock from a response's Date header.

        The header is rounded down and arrives late, so this clock never runs ahead of the server's.
        """
        with suppress(ValueError, OverflowError):
            self._offset = parsedate_to_datetime(date_header).timestamp() - time.monotonic()

    def now(self) -> float | None:
        """Returns seconds since the epoch, or None if no response has had a Date."""
        return None if self._offset is None else time.monotonic() + self._offset
