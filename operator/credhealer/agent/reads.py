"""Uses inotify to see which token files are read. A failure here never affects the files themselves."""

import logging
import os
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from credhealer.remedies.token_file.usage import reads

if TYPE_CHECKING:
    from inotify_simple import INotify

log = logging.getLogger(__name__)

# A piece is 1,024 events. However fast the files are read, a tick takes little memory, and ends.
_PIECE_BYTES, _PIECES_A_TICK = 2**16, 17


class ReadLog:
    """Records when each token file is read.

    The agent only writes and renames its files, so every read comes from another process.
    """

    def __init__(self, folder: str, files_are_current: threading.Event) -> None:
        self._folder, self._files_are_current = folder, files_are_current
        self._lock = threading.Lock()
        self._inotify: INotify | None = None
        self._runs: dict[bytes, tuple[float, float]] = {}  # the first and the last read
        self._is_watching = False
        self._watched_since = time.monotonic()
        self._missed_at = -float("inf")
        self._trouble = ""

    def collect(self) -> None:
        """Takes in the pending inotify events. The watcher calls it at every tick.

        The observed period restarts while the files are not current, since a missing file cannot be read.
        """
        now = time.monotonic()
        with self._lock:
            try:
                self._drain(now)
            except (OSError, ImportError, AttributeError) as error:  # the last two where it is not Linux
                self._is_watching = False
                if self._files_are_current.is_set():
                    self._complain(error)
            else:
                self._is_watching = True
            if not (self._is_watching and self._files_are_current.is_set()):
                self._watched_since = now

    def report(self) -> str | None:
        """Returns the reads annotation for the Lease, or None while reads may have been missed."""
        with self._lock:
            now = time.monotonic()
            for file in [file for file, (_, last) in self._runs.items() if now - last > reads.LONGEST_GAP]:
                del self._runs[file]
            if not self._is_watching or now - self._missed_at < reads.LONGEST_GAP:
                return None
            runs = ((file, now - last, last - first) for file, (first, last) in self._runs.items())
            return reads.encode(now - self._watched_since, runs)

    def _drain(self, now: float) -> None:
        from inotify_simple import INotify, flags, parse_events

        self._inotify = self._inotify or INotify(nonblocking=True)
        # Adding the watch again is a no-op, unless the folder has been recreated.
        self._inotify.add_watch(self._folder, flags.CLOSE_NOWRITE | flags.ONLYDIR | flags.MASK_ADD)
        with suppress(BlockingIOError):
            for _ in range(_PIECES_A_TICK):
                for event in parse_events(os.read(self._inotify.fileno(), _PIECE_BYTES)):
                    if event.mask & flags.Q_OVERFLOW:
                        self._miss(now, "they came faster than inotify could queue them")
                    elif event.name.startswith("credhealer-"):
                        self._note(reads.digest(event.name), now)

    def _note(self, file: bytes, now: float) -> None:
        if file not in self._runs and len(self._runs) >= reads.MOST_FILES:
            self._miss(now, f"a Lease has room for {reads.MOST_FILES:,} files")
            return
        first, last = self._runs.get(file, (now, now))
        self._runs[file] = (first if now - last <= reads.LONGEST_GAP else now, now)

    def _miss(self, now: float, cause: str) -> None:
        if now - self._missed_at > reads.LONGEST_GAP:
            log.warning("reads of token files were missed, so InUse is NotObserved for now: %s", cause)
        self._missed_at = now

    def _complain(self, error: Exception) -> None:
        trouble = "there is no inotify here"
        if isinstance(error, OSError):
            trouble = f"{os.strerror(error.errno or 0)}; raise the node's fs.inotify limits"
        if trouble != self._trouble:
            self._trouble = trouble
            log.warning("cannot see reads of token files, so InUse is NotObserved: %s", trouble)
