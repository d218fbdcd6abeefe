"""The supervisor's child, which does the agent's work and exits on any unexpected error.

Its heartbeat is a byte on standard output after each review of the store.
"""

import logging
import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from credhealer import logs
from credhealer.agent import secrets
from credhealer.agent.api import AgentLogin, Api, Failure
from credhealer.agent.clock import ServerClock
from credhealer.agent.files import Files
from credhealer.agent.folder import Folder, sweep
from credhealer.agent.lease import Lease
from credhealer.agent.reads import ReadLog
from credhealer.agent.settings import Settings, from_argument, share_memory
from credhealer.agent.store import Store
from credhealer.core.names import WITHHOLD_LABEL
from credhealer.core.sources import SELECTORS

log = logging.getLogger("credhealer.agent.watcher")

TICK_SECONDS = 0.25  # how soon a deleted folder, a silent watch or a dead supervisor is noticed
LEASE_SECONDS = 10  # leaves several tries within the operator's 60 s
RELEASE_SECONDS = 8  # an orphan has nobody to kill it if the server does not answer
STACK_BYTES = 2**19


def watch(settings: Settings, supervisor: int) -> NoReturn:
    stop: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: stop.append(received))
    selectors = (*SELECTORS, WITHHOLD_LABEL)
    scopes = [(ns, selector) for ns in settings.namespaces or (None,) for selector in selectors]
    capacity = _limit_memory(settings.memory_limit, threads=len(scopes) + 3)
    os.umask(0o022)  # the consumer may run as any user
    os.set_blocking(1, False)  # a frozen supervisor must not hold up the files

    clock = ServerClock()
    files = Files(Folder(settings.token_dir), capacity, clock)
    store = Store(files, clock, len(scopes), settings.stale_after, supervisor)
    store.review()
    _beat()
    login = AgentLogin(settings.kubeconfig, settings.context)
    reads = ReadLog(settings.token_dir, store.current)
    reads.collect()
    lease = Lease(settings, Api(login, min(LEASE_SECONDS, settings.stale_after)), reads, store.unserved)
    watch_seconds = max(int(settings.stale_after / 2), 1)
    for namespace, selector in scopes:
        # Giving up on a silent connection early leaves time to resume on another before the files go.
        api = Api(login, (watch_seconds + settings.stale_after) / 2, clock)
        _start(secrets.Follower(store, api, namespace, selector).run, watch_seconds)
    # A page may take the server long to find; by default this is its own limit for a request, 60 s.
    _start(secrets.fill, store, Api(login, 3 * settings.stale_after, clock))
    _start(lease.keep, store.current)
    if settings.listen:
        from credhealer.agent.endpoints import serve

        _start(serve, settings.listen, store, settings.restarts)

    while not stop and os.getppid() == supervisor:
        store.review()
        _beat()
        reads.collect()
        time.sleep(TICK_SECONDS)

    store.close()
    if not sweep(settings.token_dir):
        os._exit(1)
    _release(lease, orphaned=os.getppid() != supervisor)


def _beat() -> None:
    with suppress(BlockingIOError, BrokenPipeError):
        os.write(1, b".")


def _release(lease: Lease, *, orphaned: bool) -> NoReturn:
    signal.alarm(RELEASE_SECONDS)
    try:
        lease.release(only_if_unchanged=orphaned)
    except Failure as failure:
        log.warning("cannot delete the agent's Lease: %s", failure.text)
        os._exit(1)
    log.info("stopped%s; the token files are withdrawn", ", since the supervisor is gone" if orphaned else "")
    os._exit(0)


def _limit_memory(container_limit: int | None, threads: int) -> int | None:
    """Caps this process's memory, and returns the bytes left for token files, or None without a limit."""
    threading.stack_size(STACK_BYTES)
    if not container_limit:
        return None
    shares = share_memory(container_limit)
    _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    with suppress(ValueError):  # a lower ceiling is already in force
        # Stacks count in full against this limit, though they are hardly touched.
        resource.setrlimit(resource.RLIMIT_DATA, (shares.watcher + threads * STACK_BYTES, ceiling))
    return shares.files


def _start(task: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=task, args=arguments, daemon=True).start()


def _crash(error: BaseException | None) -> NoReturn:
    try:
        if isinstance(error, MemoryError):
            log.critical("the watcher is out of memory; raise the container's memory limit")
        else:
            log.critical("the watcher met an unexpected error", exc_info=error)
    finally:
        os._exit(1)


def main(argument: str, task: str, supervisor: str) -> None:
    settings = from_argument(argument)
    logs.configure(settings.log_level, settings.log_format)
    threading.excepthook = lambda crash: _crash(crash.exc_value)
    sys.excepthook = lambda _kind, error, _where: _crash(error)
    if task == "release":
        login = AgentLogin(settings.kubeconfig, settings.context)
        _release(Lease(settings, Api(login, LEASE_SECONDS)), orphaned=False)
    watch(settings, int(supervisor))


if __name__ == "__main__":
    main(*sys.argv[1:])
