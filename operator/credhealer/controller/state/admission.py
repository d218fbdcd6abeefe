"""For which Secrets the webhook can be relied on to carry a link through their producer's writes."""

import logging
import time
from collections import Counter

from credhealer.controller.state.cache import CredentialCache
from credhealer.core import names
from credhealer.core.facts import Subject
from credhealer.core.health.link_rules import Admission
from credhealer.core.writes.budget import ADMISSION_BUDGET

log = logging.getLogger(__name__)

# A revision with the same token has no excuse, so a loop of those is ended sooner.
_COST_OF_A_REWRITE = 10
_PAUSE = 600.0


class Admissions:
    def __init__(self, cache: CredentialCache, is_enabled: bool) -> None:
        self.state = Admission.UNPROVEN if is_enabled else Admission.OFF
        self.results: Counter[str] = Counter()  # of the writes that this replica has reviewed
        self._cache = cache
        self._repaid_at: dict[str, float] = {}
        self._paused_until: dict[str, float] = {}
        if is_enabled:
            cache.listeners.append(self._count)

    def of(self, key: str, subject: Subject) -> Admission:
        label = subject.secret and subject.secret.cluster_label
        if not (label and subject.name == label + names.CLUSTER_SECRET_SUFFIX):
            return Admission.OUT_OF_SCOPE
        return Admission.PAUSED if self._paused_until.get(key, 0) > time.monotonic() else self.state

    def conclude(self, state: Admission) -> None:
        if state is not self.state:
            self.state = state
            for key in self._cache.credentials:
                self._cache.touch(key)

    def forget(self, key: str) -> None:
        self._repaid_at.pop(key, None)
        self._paused_until.pop(key, None)

    def _count(self, key: str, before: Subject, after: Subject) -> None:
        """A producer that stamps each rewrite, or mints a token for it, would chase the link for ever."""
        old, new = before.credential, after.credential
        if not (old and new and old.has_link and new.has_link) or before.secret == after.secret:
            return
        now, repaid_at = time.monotonic(), self._repaid_at.get(key, 0)
        for _ in range(_COST_OF_A_REWRITE if old.fingerprints == new.fingerprints else 1):
            repaid_at = ADMISSION_BUDGET.spend(repaid_at, now)
        self._repaid_at[key] = repaid_at
        if ADMISSION_BUDGET.wait(repaid_at, now):
            log.warning("%s is rewritten in a loop, so the webhook leaves it alone for ten minutes", key)
            self._paused_until[key], self._repaid_at[key] = now + _PAUSE, 0
            self._cache.touch(key, _PAUSE)
