"""The agent's first process. It keeps a watcher running, and empties the folder whenever there is none.

It exits only when told to stop, because an exited sidecar makes the consumer's pod unready. For the same
reason it does little, and imports almost nothing.
"""

import json
import os
import select
import signal
import sys
import time
from contextlib import suppress

from credhealer.agent.folder import sweep
from credhealer.agent.settings import Settings, command, from_argument

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
START_SECONDS = 20  # for imports on a throttled CPU; no file is written before the first heartbeat
STOP_SECONDS = 4  # twice this fits in the 10 s that Cluster API's pods get to stop
MAX_PAUSE_SECONDS = 30  # between watchers that keep failing, so that they do not list Secrets in a loop
REMINDER_SECONDS = 300  # a mistake in the options stays within sight of `kubectl logs --tail`


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.stopping = False
        self.child: int | None = None
        self.child_status: int | None = None
        self.signals, announce = os.pipe()
        os.set_blocking(announce, False)
        signal.set_wakeup_fd(announce, warn_on_full_buffer=False)
        # As PID 1 a signal without a handler is dropped; elsewhere it would end us.
        others = (signal.SIGCHLD, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
        for number in (*STOP_SIGNALS, *others):
            signal.signal(number, self._note)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def _note(self, number: int, _frame: object) -> None:
        self.stopping = self.stopping or number in STOP_SIGNALS

    def run(self) -> None:
        self._empty_folder()
        pause = 0.0
        while not self.stopping:
            if self.settings.problem:
                self._log(f"doing nothing until the options are put right: {self.settings.problem}")
                self._pause(REMINDER_SECONDS)
                continue
            started = time.monotonic()
            try:
                fate = self._supervise()
            except Exception as error:  # no process, descriptor or memory to spare
                fate = f"could not be run ({type(error).__name__})"
            if self.stopping:
                break
            self._kill()
            self._empty_folder()
            lasted = time.monotonic() - started > MAX_PAUSE_SECONDS / 3
            pause = 0.1 if lasted else min(pause * 2 + 0.1, MAX_PAUSE_SECONDS)
            self._log(f"the watcher {fate}; its files are withdrawn and another starts in {pause:.1f} s")
            self.settings = self.settings._replace(restarts=self.settings.restarts + 1)
            self._pause(pause)
        self._stop()

    def _supervise(self) -> str:
        """Runs one watcher until it fails or the agent is stopped, and returns a phrase for how it ended."""
        beats, beating = os.pipe()
        try:
            try:
                self._spawn("watch", (os.POSIX_SPAWN_DUP2, beating, 1))
            finally:
                os.close(beating)
            deadline = time.monotonic() + self.settings.stale_after + START_SECONDS
            listening = [beats]
            while self.child and not self.stopping:
                if self._wait(deadline - time.monotonic(), *listening):
                    if os.read(beats, 65536):
                        deadline = time.monotonic() + self.settings.stale_after
                    else:
                        listening = []
                # Check once more, in case it was the supervisor that was frozen.
                elif time.monotonic() >= deadline and not self._wait(0, *listening):
                    return "missed its heartbeat"
        finally:
            os.close(beats)
        status = self.child_status or 0
        return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"

    def _spawn(self, task: str, *file_actions: tuple[int, int, int]) -> None:
        arguments = command("watcher", self.settings, task, str(os.getpid()))
        # glibc would keep a heap for each thread.
        environment = {**os.environ, "MALLOC_ARENA_MAX": "1"}
        self.child_status = None
        self.child = os.posix_spawn(arguments[0], arguments, environment, file_actions=list(file_actions))

    def _wait(self, seconds: float, *descriptors: int) -> bool:
        """Waits for a signal or for input, and says whether there is input."""
        readable = select.select([self.signals, *descriptors], [], [], max(seconds, 0))[0]
        if self.signals in readable:
            os.read(self.signals, 65536)
            readable.remove(self.signals)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:  # as PID 1, every orphan is ours to reap
                if ended[0] == self.child:
                    self.child, self.child_status = None, os.waitstatus_to_exitcode(ended[1])
        return bool(readable)

    def _pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.stopping and time.monotonic() < deadline:
            self._wait(deadline - time.monotonic())

    def _await_exit(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.child and time.monotonic() < deadline:
            self._wait(deadline - time.monotonic())

    def _kill(self) -> None:
        if self.child:
            os.kill(self.child, signal.SIGKILL)
            self._await_exit(1)  # longer means that it is stuck in the kernel, and will write no more
            self.child = None

    def _stop(self) -> None:
        if self.child:
            os.kill(self.child, signal.SIGTERM)
            os.kill(self.child, signal.SIGCONT)
            self._await_exit(STOP_SECONDS)
        finished = self.child_status == 0
        self._kill()
        # If files remain, keep the Lease: once it goes stale, the operator removes the links.
        if self._empty_folder() and not finished and not self.settings.problem:
            with suppress(OSError):
                self._spawn("release")
                self._await_exit(STOP_SECONDS)
                self._kill()

    def _empty_folder(self) -> bool:
        emptied = sweep(self.settings.token_dir)
        if not emptied:
            self._log(f"cannot remove the token files in {self.settings.token_dir!r}; make it writable")
        return emptied

    def _log(self, message: str) -> None:
        """Logs an error in the format of credhealer.logs, without the several MiB that importing it costs."""
        now = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime())
        if self.settings.log_format == "json":
            line = json.dumps(
                {"time": now, "level": "ERROR", "logger": "credhealer.agent.supervisor", "message": message}
            )
        else:
            line = f"{now} ERROR   {message if message.isprintable() else repr(message)}"
        with suppress(OSError):
            if select.select([], [2], [], 0)[1]:  # a log that nobody reads must not hold us up
                os.write(2, line.encode() + b"\n")


if __name__ == "__main__":
    Supervisor(from_argument(sys.argv[1])).run()
