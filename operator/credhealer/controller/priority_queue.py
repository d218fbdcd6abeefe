"""A priority queue in which each name waits once, and can be moved forward."""

import heapq
import itertools
from typing import Generic, TypeVar

Priority = TypeVar("Priority", bound=tuple[float, ...])

_arrivals = itertools.count()  # equals go in turn, or the last names would starve


class PriorityQueue(Generic[Priority]):
    def __init__(self) -> None:
        self._heap: list[tuple[Priority, int, str]] = []
        self._places: dict[str, tuple[Priority, int, str]] = {}  # any other entry of the heap is outdated

    def __len__(self) -> int:
        return len(self._places)

    def put(self, name: str, priority: Priority) -> None:
        """Adds the name, or moves it forward. The lowest priority goes first."""
        if name in self._places and self._places[name][0] <= priority:
            return
        self._places[name] = place = (priority, next(_arrivals), name)
        heapq.heappush(self._heap, place)
        if (
            len(self._heap) > 2 * len(self._places) + 100
        ):  # under steady pressure, outdated ones never surface
            self._heap = sorted(self._places.values())

    @property
    def first(self) -> str:
        while self._places.get(self._heap[0][2]) is not self._heap[0]:
            heapq.heappop(self._heap)
        return self._heap[0][2]

    def pop(self) -> str:
        del self._places[name := self.first]
        return name
