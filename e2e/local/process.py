"""Child processes that log to a file and never outlive this one, and ports for them to listen on."""

import contextlib
import functools
import os
import random
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Self

import psutil

from e2e.local.wait import PATIENCE, Result, wait_for

# Its input ends when this process does, even by SIGKILL. It then kills the groups that are left.
_REAPER = """
import os, sys
groups = set()
for line in sys.stdin:
    groups ^= {int(line)}
for group in groups:
    try:
        os.killpg(group, 9)
    except OSError:
        pass
"""
_reaper_lock = threading.Lock()
_reserved: list[socket.socket] = []


@functools.cache
def _reaper() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-IS", "-c", _REAPER],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )


def _toggle_reaping(group: int) -> None:
    with _reaper_lock:
        pipe = _reaper().stdin
        assert pipe
        pipe.write(b"%d\n" % group)


def free_port() -> int:
    """A loopback port that stays ours while this process lives, so that a server can restart on it.

    It is below the range of outgoing connections, and the UDP port of the same number is held as a
    lock against other test processes.
    """
    while True:
        address = ("127.0.0.1", random.SystemRandom().randrange(20000, 32000))
        lock = socket.socket(type=socket.SOCK_DGRAM)
        try:
            lock.bind(address)
            with socket.socket() as trial:
                trial.bind(address)
        except OSError:
            lock.close()
        else:
            _reserved.append(lock)
            return address[1]


class Process:
    """A running program, in a process group of its own. `env` is added to this process's."""

    def __init__(
        self,
        command: Sequence[str | Path],
        log_file: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
    ) -> None:
        self.log_file = log_file
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("CREDHEALER_")}
        log_file.parent.mkdir(parents=True, exist_ok=True)
        with log_file.open("ab") as log:
            self._child = subprocess.Popen(
                command,
                stdin=stdin,
                stdout=log,
                stderr=log,
                env={**inherited, **(env or {})},
                cwd=cwd,
                start_new_session=True,
            )
        self.pid = self._child.pid
        self._closed = False
        _toggle_reaping(self.pid)

    @property
    def log(self) -> str:
        """Standard output and standard error so far."""
        return self.log_file.read_text(errors="replace")

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def children(self) -> list[psutil.Process]:
        return psutil.Process(self.pid).children(recursive=True)

    def wait_for(
        self, condition: Callable[[], Result | None], what: str, timeout: float = PATIENCE
    ) -> Result:
        """As `wait_for`, but gives up at once, with the end of the log, if the process exits."""

        def met_while_alive() -> Result | None:
            alive = self.alive
            result = condition()
            if not (result or alive):
                raise ChildProcessError(f"{self.log_file.stem} exited before {what}:\n{self.log[-3000:]}")
            return result

        return wait_for(met_while_alive, what, timeout)

    def wait(self, timeout: float = PATIENCE) -> int:
        return self._child.wait(timeout)

    def signal(self, number: int) -> None:
        """Signals the process alone, not its children."""
        self._child.send_signal(number)

    def stop(self) -> int:
        """SIGTERM; returns the exit status."""
        self.signal(signal.SIGTERM)
        self.signal(signal.SIGCONT)
        return self.wait()

    def kill(self) -> None:
        """SIGKILL for the process alone."""
        self.signal(signal.SIGKILL)
        self.wait()

    def freeze(self) -> None:
        """SIGSTOP for the whole group, as when a container is paused."""
        os.killpg(self.pid, signal.SIGSTOP)

    def thaw(self) -> None:
        os.killpg(self.pid, signal.SIGCONT)

    def close(self) -> None:
        """SIGKILL for the whole group, as when a container is killed."""
        if not self._closed:
            self._closed = True
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            self.wait()
            _toggle_reaping(self.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
