"""The work queue: a key waits once, and is worked on by one worker.

Namespaces take turns, so that one namespace's backlog delays no other. Within a namespace, the most
urgent key goes first.
"""

import asyncio
import math
import time
from collections import deque

from credhealer.controller.priority_queue import PriorityQueue

# Priorities, the most urgent first. In a backlog, every link and mirror (ACT) goes before any status
# (REPORT). Polls and writes that keep failing (RECHECK) go last, since they could fill the rate limit.
ACT, REPORT, RECHECK = 0, 1, 2

# For each step down in priority, a key lets this many keys of other namespaces go first.
# It is 2 s of writes at the default rate.
_HEAD_START = 400

Rank = tuple[int, float]  # the priority and the expiry
Turn = tuple[int, float]  # how many keys should have been taken before it, and the expiry


def _namespace_of(key: str) -> str:
    return key.rpartition("/")[0]


class WorkQueue:
    def __init__(self) -> None:
        self._keys: dict[str, PriorityQueue[Rank]] = {}  # those that can be taken, by namespace
        self._namespaces: PriorityQueue[Turn] = PriorityQueue()
        self._taken = 0
        self._ranks: dict[str, Rank] = {}  # the keys that wait, those still being worked on included
        self._added_after: dict[str, int] = {}  # how many keys had been taken when each began to wait
        self._busy: dict[str, int] = {}  # the priority at which each was taken
        self._idle_workers: deque[asyncio.Future[None]] = deque()
        self._alarms: dict[str, float] = {}
        self._delays: dict[str, tuple[float, asyncio.Handle]] = {}

    def __len__(self) -> int:
        return len(self._ranks) + len(self._busy.keys() - self._ranks.keys())

    def add(self, key: str, expiry: float | None = None, priority: int = ACT) -> None:
        rank = (priority, math.inf if expiry is None else expiry)
        if key in self._ranks and self._ranks[key] <= rank:
            return
        self._ranks[key] = rank
        self._added_after.setdefault(key, self._taken)
        if key not in self._busy:
            self._push(key)

    def add_after(self, seconds: float, key: str, expiry: float | None = None, priority: int = ACT) -> None:
        """Adds the key after a delay. Only the soonest delay is kept, so each pass must ask again for its
        own."""
        if not seconds:
            self.add(key, expiry, priority)
            return
        loop = asyncio.get_running_loop()
        end = loop.time() + seconds
        if key in self._delays:
            other_end, other = self._delays[key]
            if other_end <= end:
                return
            other.cancel()
        self._delays[key] = (end, loop.call_later(seconds, self._delay_ended, key, expiry, priority))

    def set_alarm(self, key: str, moment: float | None) -> None:
        """Adds the key at a wall-clock time. Unlike a delay, it stays right if the system clock changes."""
        if moment is None:
            self._alarms.pop(key, None)
        else:
            self._alarms[key] = moment

    def add_due_alarms(self) -> None:
        now = time.time()
        for key in [key for key, moment in self._alarms.items() if moment <= now]:
            self.add(key, self._alarms.pop(key))

    @property
    def has_actions_waiting(self) -> bool:
        return bool(self._namespaces) and self._ranks[self._keys[self._namespaces.first].first][0] == ACT

    def priority_of(self, key: str) -> int:
        """Returns the priority at which a key that is being worked on was taken."""
        return self._busy[key]

    async def take(self) -> str:
        while not self._namespaces:
            self._idle_workers.append(waiter := asyncio.get_running_loop().create_future())
            await waiter
        namespace = self._namespaces.pop()
        key = self._keys[namespace].pop()
        self._taken += 1
        self._busy[key] = self._ranks.pop(key)[0]
        del self._added_after[key]
        if self._keys[namespace]:
            self._give_turn(namespace)
        else:
            del self._keys[namespace]
        return key

    def done(self, key: str) -> None:
        del self._busy[key]
        if key in self._ranks:
            self._push(key)

    def _push(self, key: str) -> None:
        namespace = _namespace_of(key)
        self._keys.setdefault(namespace, PriorityQueue()).put(key, self._ranks[key])
        self._give_turn(namespace)
        while self._idle_workers:
            if not (waiter := self._idle_workers.pop()).done():
                waiter.set_result(None)
                return

    def _give_turn(self, namespace: str) -> None:
        key = self._keys[namespace].first
        priority, expiry = self._ranks[key]
        self._namespaces.put(
            namespace, (max(self._added_after[key] + priority * _HEAD_START, self._taken), expiry)
        )

    def _delay_ended(self, key: str, expiry: float | None, priority: int) -> None:
        del self._delays[key]
        self.add(key, expiry, priority)
