"""Exponential backoff for failed requests, which logs a repeated failure only once a minute."""

import logging
import random
import time

from credhealer.agent.api import Failure

log = logging.getLogger(__name__)

MAX_SECONDS = 5  # a failed request is cheap, and files should be back soon after the server is
MAX_RETRY_AFTER_SECONDS = 120  # a proxy that asks for hours must not switch healing off
REMINDER_SECONDS = 60  # a lasting failure stays within sight of `kubectl logs --tail`


class Backoff:
    def __init__(self, task: str) -> None:
        self._task = task
        self._logged = ("", 0.0)
        self.failures = 0

    def wait(self, failure: Failure) -> None:
        if failure.text != self._logged[0] or time.monotonic() - self._logged[1] > REMINDER_SECONDS:
            log.warning("cannot %s, and will try again: %s", self._task, failure.text)
            self._logged = (failure.text, time.monotonic())
        self.failures += 1
        pause = min(0.05 * 2.0 ** min(self.failures, 10), MAX_SECONDS) * random.uniform(0.5, 1)
        time.sleep(max(pause, min(failure.retry_after, MAX_RETRY_AFTER_SECONDS)))
