"""Stops the webhook from feeding a producer that writes again whenever its write has been edited.

The rule: it is a loop when the webhook has edited 30 writes within 20 s, or 30 in a row that all had the same
token. A producer that writes a new token once a second, as the AWS provider does while it fails, is neither.

Times are those of a monotonic clock.
"""

import math
from dataclasses import dataclass

MOST_EDITS, WINDOW = 30, 20.0
# Seconds for which nothing is added to the Secret after a loop.
PAUSE = 600.0


@dataclass(slots=True)
class LoopGuard:
    _version: str = ""
    _token: str = ""
    _with_same_token: int = 0
    _in_window: int = 0
    _window_end: float = -math.inf
    _paused_until: float = -math.inf

    def wait(self, now: float) -> float:
        """Returns the seconds until the pause ends, or 0 if there is none."""
        return max(self._paused_until - now, 0)

    def note_edit(self, version: str, token: str, now: float) -> None:
        """Counts an edit of a write that had that token's fingerprint, on top of that resourceVersion."""
        if version == self._version:  # the last write changed nothing, so it cannot have woken the producer
            return
        if now >= self._window_end:
            self._in_window, self._window_end = 0, now + WINDOW
        self._in_window += 1
        self._with_same_token = self._with_same_token + 1 if token == self._token else 1
        self._version, self._token = version, token
        if max(self._in_window, self._with_same_token) >= MOST_EDITS:
            self._paused_until, self._with_same_token = now + PAUSE, 0
