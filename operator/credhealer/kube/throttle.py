"""Holds requests to a steady rate, and back altogether while the server has asked for a pause."""

import asyncio
import time

# A server that names no delay gets the one that kube-apiserver itself names.
_DEFAULT_PAUSE = 1.0
# Longer than this, and tokens would expire while we wait.
_LONGEST_PAUSE = 60.0


class Throttle:
    """Allows `qps` requests a second, and a second's worth at once."""

    def __init__(self, qps: float) -> None:
        self._spacing = 1 / qps
        self._next_slot = 0.0
        self._paused_until = 0.0

    async def wait(self) -> None:
        now = time.monotonic()
        slot = self._next_slot = max(self._next_slot + self._spacing, now - 1, self._paused_until)
        while (delay := max(slot, self._paused_until) - time.monotonic()) > 0:
            await asyncio.sleep(delay)

    def pause(self, retry_after: str | None) -> None:
        seconds = int(retry_after) if retry_after and retry_after.isdecimal() else _DEFAULT_PAUSE
        self._paused_until = max(self._paused_until, time.monotonic() + min(seconds, _LONGEST_PAUSE))
