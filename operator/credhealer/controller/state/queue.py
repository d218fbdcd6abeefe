"""The work queue: a key waits once, is worked on by one worker, and the most urgent goes first."""

import asyncio
import heapq
import itertools
import math
import time
from collections import deque

# In a backlog, every link and mirror goes before any status. Polls, and writes that keep failing, go last:
# there can be enough of them to fill the rate limit for ever.
ACT, REPORT, RECHECK = 0, 1, 2

Rank = tuple[int, float]


class WorkQueue:
    def __init__(self) -> None:
        self._heap: list[tuple[Rank, int, str]] = []
        self._arrivals = itertools.count()  # equals go in turn, or the last names would starve
        self._ranks: dict[str, Rank] = {}  # the keys that wait, those still being worked on included
        self._busy: set[str] = set()
        self._idle_workers: deque[asyncio.Future[None]] = deque()
        self._alarms: dict[str, float] = {}
        self._delays: dict[str, tuple[float, asyncio.Handle]] = {}

    def __len__(self) -> int:
        return len(self._ranks) + len(self._busy - self._ranks.keys())

    def add(self, key: str, expiry: float | None = None, stage: int = ACT) -> None:
        rank = (stage, math.inf if expiry is None else expiry)
        if key in self._ranks and self._ranks[key] <= rank:
            return
        self._ranks[key] = rank
        if key not in self._busy:
            self._push(key)

    def add_after(self, seconds: float, key: str, expiry: float | None = None, stage: int = ACT) -> None:
        """The soonest of several delays holds. Whoever asked for a later one asks again then."""
        if not seconds:
            self.add(key, expiry, stage)
            return
        loop = asyncio.get_running_loop()
        end = loop.time() + seconds
        if key in self._delays:
            other_end, other = self._delays[key]
            if other_end <= end:
                return
            other.cancel()
        self._delays[key] = (end, loop.call_later(seconds, self._delay_ended, key, expiry, stage))

    def set_alarm(self, key: str, moment: float | None) -> None:
        """For a time on the wall clock, which unlike a delay must follow that clock when it is set."""
        if moment is None:
            self._alarms.pop(key, None)
        else:
            self._alarms[key] = moment

    def ring_alarms(self) -> None:
        now = time.time()
        for key in [key for key, moment in self._alarms.items() if moment <= now]:
            self.add(key, self._alarms.pop(key))

    @property
    def has_actions_waiting(self) -> bool:
        self._drop_superseded()
        return bool(self._heap) and self._heap[0][0][0] == ACT

    async def take(self) -> str:
        while True:
            self._drop_superseded()
            if self._heap:
                *_, key = heapq.heappop(self._heap)
                del self._ranks[key]
                self._busy.add(key)
                return key
            self._idle_workers.append(waiter := asyncio.get_running_loop().create_future())
            await waiter

    def done(self, key: str) -> None:
        self._busy.remove(key)
        if key in self._ranks:
            self._push(key)

    def _push(self, key: str) -> None:
        if (
            len(self._heap) > 2 * len(self._ranks) + 100
        ):  # under steady pressure, superseded ones never surface
            current = {item[2]: item for item in self._heap if self._ranks.get(item[2]) == item[0]}
            self._heap = sorted(current.values())
        heapq.heappush(self._heap, (self._ranks[key], next(self._arrivals), key))
        while self._idle_workers:
            if not (waiter := self._idle_workers.pop()).done():
                waiter.set_result(None)
                return

    def _drop_superseded(self) -> None:
        while self._heap:
            rank, _, key = self._heap[0]
            if self._ranks.get(key) == rank and key not in self._busy:
                return
            heapq.heappop(self._heap)

    def _delay_ended(self, key: str, expiry: float | None, stage: int) -> None:
        del self._delays[key]
        self.add(key, expiry, stage)
