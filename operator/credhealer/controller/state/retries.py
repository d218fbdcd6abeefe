"""When to look again at a credential whose write has failed, or whose Secret no watch shows."""

import logging
import random

from credhealer.controller.state.cache import CredentialCache
from credhealer.controller.state.queue import ACT, RECHECK
from credhealer.core.facts import Subject
from credhealer.core.link import CannotEdit
from credhealer.kube.errors import Conflict, KubeError, NotFound, NotLeader, Terminating

log = logging.getLogger(__name__)

_FIRST_DELAY, LONGEST_DELAY = 0.05, 30.0
# A write that fails fewer times than this is retried without a word in the status.
_FAILURES_TO_REPORT = 4
_PASSING = (Conflict, NotFound, NotLeader)


class Retries:
    def __init__(self, cache: CredentialCache) -> None:
        self._cache = cache
        self.failures: dict[str, int] = {}
        self._polls: dict[str, int] = {}
        cache.listeners.append(self._poll_soon)

    def retry(self, key: str, error: Exception) -> None:
        failures = self.failures[key] = self.failures.get(key, 0) + 1
        if not isinstance(error, KubeError):
            log.error("cannot reconcile %s", key, exc_info=error)
        else:
            # What stays not found is a namespace, such as one that a reader has mistyped.
            is_notable = failures == _FAILURES_TO_REPORT and not isinstance(error, Conflict | NotLeader)
            log.log(logging.WARNING if is_notable else logging.DEBUG, "%s: %s", key, error)
        delay = min(_FIRST_DELAY * 2 ** min(failures - 1, 10), LONGEST_DELAY) * random.uniform(0.5, 1)
        if isinstance(error, Terminating):
            self._cache.touch(key, LONGEST_DELAY, RECHECK)
        else:
            self._cache.touch(key, delay, ACT if failures <= _FAILURES_TO_REPORT else RECHECK)

    def excuse(self, key: str, error: KubeError | CannotEdit) -> str:
        """Raises while a quick retry may still succeed. After that, the status should say what is wrong."""
        if isinstance(error, KubeError):
            is_early = self.failures.get(key, 0) < _FAILURES_TO_REPORT and not isinstance(error, Terminating)
            if is_early or isinstance(error, _PASSING):
                raise error
            self.retry(key, error)
        return str(error)

    def succeeded(self, key: str) -> None:
        self.failures.pop(key, None)

    def poll(self, key: str) -> None:
        """Soon at first, and then ever more slowly."""
        polls = self._polls[key] = self._polls.get(key, 0) + 1
        self._cache.touch(key, min(2 ** min(polls, 10), LONGEST_DELAY), RECHECK)

    def forget(self, key: str) -> None:
        self.succeeded(key)
        self._polls.pop(key, None)

    def _poll_soon(self, key: str, before: Subject, after: Subject) -> None:
        if before != after:
            self._polls.pop(key, None)
