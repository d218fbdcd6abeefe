"""Finds a producer that writes again whenever the webhook adds a link to what it sent.

Such a producer looks exactly like one that rotates quickly by itself, at any speed. Only an experiment
tells them apart. After a long run of writes, the webhook lets one through without the link. A producer
that was chasing the link now has what it wants, and falls silent. Any other writes again as usual.

Times are those of a monotonic clock.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

# Writes that are further apart are routine: the quickest known provider, OCI's, rotates every 180 s.
LONGEST_GAP = 120.0
PAUSE = 600.0
# A run is tested after this many writes, or after fewer if it has gone on for a while.
_MANY_WRITES, _FEW_WRITES, _A_WHILE = 40, 8, 60.0
# Each test that a producer passes makes the next one this many times later, up to a limit.
_BACKOFF, _MOST_BACKOFF = 10, 100
# A producer may fall silent by chance, so a second test, after this many writes, must confirm a loop.
_WRITES_TO_CONFIRM = 3
# A producer is silent once it has not written for twice its longest gap and this many seconds.
_SLACK = 3.0


class Phase(Enum):
    NORMAL = auto()
    DUE = auto()  # the webhook lets the next write through without the link
    WAITING = auto()  # it has, and we wait to see whether the producer writes again
    PAUSED = auto()  # it is a loop, so the Secret is not linked for a while


@dataclass(slots=True)
class LoopDetector:
    _writes: int = 0
    _started: float = -math.inf
    _written: float = -math.inf
    _longest_gap: float = 0
    _backoff: int = 1
    _suspected_until: float = -math.inf
    _is_confirming: bool = False  # this run began soon after the producer fell silent in a test
    _silent_at: float | None = None  # during a test, when the producer will count as silent
    _began_with_new_token: bool = False

    def phase(self, now: float) -> Phase:
        if self._silent_at is None:
            return Phase.DUE if self._is_due and now - self._written <= LONGEST_GAP else Phase.NORMAL
        if now < self._silent_at:
            return Phase.WAITING
        return Phase.PAUSED if self.wait(now) else Phase.NORMAL

    def wait(self, now: float) -> float:
        """Returns the seconds until the present wait or pause ends, or 0 if there is none."""
        if self._silent_at is None:
            return 0
        is_paused = self._is_confirming and now >= self._silent_at
        return max(self._silent_at + PAUSE * is_paused - now, 0)

    def awaits_next_token(self, now: float) -> bool:
        """Whether the webhook may link the producer's next token, though the Secret has no link now.

        It may not if the link went while the token stayed, because that may have been the operator's doing.
        """
        return self._began_with_new_token and self.phase(now) is Phase.WAITING

    def note_revision(self, had_link: bool, has_link: bool, has_new_token: bool, now: float) -> None:
        phase = self.phase(now)
        if phase is Phase.PAUSED:
            return
        if self._silent_at is not None:
            # A link with the same token is the operator's: the leader has stopped waiting before we did.
            is_relink = has_link and not has_new_token
            self._end_test(has_passed=phase is Phase.WAITING and not is_relink, now=now)
        elif had_link and has_link:
            self._count(now)
        elif had_link and (phase is Phase.DUE or (has_new_token and self._is_in_a_run(now))):
            # Each replica counts by itself, so the one that the API server calls may start a test first.
            self._count(now)
            self._silent_at = now + 2 * self._longest_gap + _SLACK
            self._began_with_new_token = has_new_token
        else:
            self._start_run(now)

    @property
    def _is_due(self) -> bool:
        if self._is_confirming:
            return self._writes >= _WRITES_TO_CONFIRM
        writes, length = self._writes / self._backoff, (self._written - self._started) / self._backoff
        return writes >= _MANY_WRITES or (writes >= _FEW_WRITES and length >= _A_WHILE)

    def _is_in_a_run(self, now: float) -> bool:
        return self._writes >= _WRITES_TO_CONFIRM and now - self._written <= LONGEST_GAP

    def _count(self, now: float) -> None:
        if now - self._written > LONGEST_GAP:
            self._backoff = 1
            self._start_run(now)
        self._longest_gap = max(self._longest_gap, now - self._written)
        self._writes, self._written = self._writes + 1, now

    def _end_test(self, has_passed: bool, now: float) -> None:
        self._backoff = min(self._backoff * _BACKOFF, _MOST_BACKOFF) if has_passed else 1
        self._suspected_until = -math.inf if has_passed else now + LONGEST_GAP
        self._start_run(now)

    def _start_run(self, now: float) -> None:
        self._writes, self._started, self._written, self._longest_gap = 0, now, now, 0
        self._silent_at, self._is_confirming = None, now < self._suspected_until
