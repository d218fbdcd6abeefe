"""Waiting on conditions."""

import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

# Far more than anything needs on an idle machine, so that a loaded one does not fail a test.
PATIENCE = 120.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.03, 0.4


def wait_for(condition: Callable[[], Result | None], what: str = "", timeout: float = PATIENCE) -> Result:
    """Returns the condition's first truthy result. An exception in it ends the wait."""
    deadline = time.monotonic() + timeout
    pause = _FIRST_PAUSE
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:.0f} s for {what or 'a condition'}")
        time.sleep(pause)
        pause = min(pause * 1.4, _LONGEST_PAUSE)
    return result


def holds_for(condition: Callable[[], object], seconds: float, what: str = "") -> None:
    """Fails as soon as the condition is false: for showing that something does not happen."""
    deadline = time.monotonic() + seconds
    while condition():
        if time.monotonic() > deadline:
            return
        time.sleep(_LONGEST_PAUSE / 2)
    raise AssertionError(f"no longer true: {what or 'a condition'}")
