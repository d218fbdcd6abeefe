"""Runs slow work beside the reconcile workers, so that one slow server delays no other credential."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from credhealer.controller.queue import WorkQueue
from credhealer.controller.store import Store

log = logging.getLogger(__name__)

Job = Callable[[], Awaitable[None]]
# Seconds. A job that crashes must not be started again at once.
_AFTER_A_CRASH = 30.0


class Jobs:
    """Runs at most one job for each credential, and has the credential reconciled when its job ends.

    A job leaves its result in the record's `extras`, where the next pass finds it.
    """

    def __init__(self, store: Store, workers: int) -> None:
        self._store, self._workers, self._queue = store, workers, WorkQueue()
        self._jobs: dict[str, Job] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._jobs

    def submit(self, key: str, job: Job, deadline: float | None = None) -> None:
        """Does nothing if the credential has a job already. Jobs with earlier deadlines start first."""
        if key not in self._jobs:
            self._jobs[key] = job
            self._queue.add(key, deadline)

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(self._workers)))

    async def _work(self) -> None:
        while True:
            key, delay = await self._queue.take(), 0.0
            try:
                await self._jobs[key]()
            except Exception as error:
                log.error("a job for %s has failed", key, exc_info=error)
                delay = _AFTER_A_CRASH
            finally:
                del self._jobs[key]
                self._queue.done(key)
            self._store.enqueue(key, delay)
