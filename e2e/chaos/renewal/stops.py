"""Stops each of many Secrets at a different request, so that one kill of the operator serves them all.

From its stop on, no request for that Secret reaches either cluster. So the clusters hold for it just what
a kill at that moment would have left. The operator is really killed once all have stopped or finished.
"""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from e2e.chaos.killing import is_write
from e2e.chaos.proxy import Request

READER = re.compile(r"reader-\d{3}")
_PARTICULAR = re.compile(r"(?<=/namespaces/)[^/]+|credhealer-[^/]+|reader-[^/]+")
_REFUSED = (403, None)  # no client pauses or tries again on this


class Stop(NamedTuple):
    kind: str  # of the credential
    request: str
    occurrence: int
    is_served: bool

    def __str__(self) -> str:
        return f"{'after' if self.is_served else 'before'} {self.request} ({self.occurrence})"


class Stops:
    """A Secret takes the first stop on its way that no other of its kind has taken.

    So if one gets through, each request that it made has stopped another before it was served and, if it
    changes anything, a third after it took effect.
    """

    def __init__(self, kinds: Mapping[str, str]) -> None:
        """`kinds` has the kind of each reader that is to be stopped."""
        self.taken: dict[str, Stop] = {}
        self._kinds, self._lock = kinds, threading.Lock()
        self._made: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._last: dict[str, str] = {}

    def at_management(self, request: Request) -> tuple[int, None] | None:
        named = is_write(request) and READER.search(request.path + request.body.decode())
        return self.meet(named[0], "management", request) if named else None

    def meet(self, reader: str, cluster: str, request: Request) -> tuple[int, None] | None:
        """Returns a refusal if the request is not to be served."""
        if reader not in self._kinds:
            return None
        what = f"{cluster} {request.method} {_PARTICULAR.sub('*', request.path)}"
        is_read = request.method == "GET" or request.path.endswith("reviews")
        with self._lock:
            if reader in self.taken:
                return _REFUSED
            # How often it polls varies, and an Event changes nothing that the next operator reads.
            is_poll, self._last[reader] = is_read and self._last.get(reader) == what, what
            if is_poll or request.path.endswith("/events"):
                return None
            self._made[reader][what] += 1
            for is_served in (False,) if is_read else (False, True):
                stop = Stop(self._kinds[reader], what, self._made[reader][what], is_served)
                if stop not in self.taken.values():
                    self.taken[reader] = stop
                    return None if is_served else _REFUSED
        return None

    def uncovered(self) -> set[str]:
        """Returns the kinds of which no Secret got through, and which may so have further requests."""
        return set(self._kinds.values()) - {
            kind for reader, kind in self._kinds.items() if reader not in self.taken
        }
