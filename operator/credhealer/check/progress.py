"""One line of progress on a terminal, for work that turns out to be long."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

# Work that ends sooner needs no progress, and a line redrawn more often cannot be read.
_QUIET_START, _REDRAW = 0.5, 0.1
_ERASE_LINE = "\r\x1b[K"


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yields a function that shows its text. The line is erased at the end."""
    due, drawn = time.monotonic() + _QUIET_START, False

    def show(text: str) -> None:
        nonlocal due, drawn
        if time.monotonic() >= due and sys.stderr.isatty():
            due, drawn = time.monotonic() + _REDRAW, True
            print(_ERASE_LINE + text, end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if drawn:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
