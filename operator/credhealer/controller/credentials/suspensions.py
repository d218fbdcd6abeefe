"""Looks up whether a late credential's control plane is paused, or its shoot is hibernated."""

import time
from contextlib import suppress

from credhealer.controller.state.cache import CredentialCache
from credhealer.controller.state.queue import RECHECK
from credhealer.core.facts import Subject
from credhealer.core.health.freshness import renewal_due
from credhealer.core.health.history import History
from credhealer.core.subjects.suspension import may_be_suspended_by
from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError
from credhealer.kube.suspension import is_suspended_by

# Seconds. Those objects are not watched, since they matter only while a renewal is late.
_INTERVAL = 30.0


class Suspensions:
    def __init__(self, api: Api, cache: CredentialCache) -> None:
        self._api, self._cache = api, cache
        self._answers: dict[str, tuple[float, bool]] = {}

    async def is_suspended(self, key: str, subject: Subject, history: History) -> bool:
        ref = may_be_suspended_by(subject)
        due = renewal_due(subject, history) if ref else None
        if not (ref and due and due <= time.time()):
            self.forget(key)
            return False
        valid_until, answer = self._answers.get(key, (0.0, False))
        if valid_until <= time.monotonic():
            with suppress(KubeError):  # the last answer stands
                answer = await is_suspended_by(self._api, ref)
            valid_until = time.monotonic() + _INTERVAL
            self._answers[key] = (valid_until, answer)
        self._cache.touch(key, valid_until - time.monotonic(), RECHECK)
        return answer

    def forget(self, key: str) -> None:
        self._answers.pop(key, None)
