"""For which Secrets the webhook can be relied on to carry a link through their producer's writes."""

import time
from collections import Counter, defaultdict

from credhealer.controller.state.cache import CredentialCache
from credhealer.core import names
from credhealer.core.facts import Subject
from credhealer.core.health.link_rules import Admission
from credhealer.core.writes.loops import LoopDetector, Phase


class Admissions:
    def __init__(self, cache: CredentialCache, is_enabled: bool) -> None:
        self.state = Admission.UNPROVEN if is_enabled else Admission.OFF
        self.results: Counter[str] = Counter()  # of the writes that this replica has reviewed
        self._cache = cache
        self._loops: dict[str, LoopDetector] = defaultdict(LoopDetector)
        if is_enabled:
            cache.listeners.append(self._note_revision)

    def of(self, key: str, subject: Subject) -> Admission:
        label = subject.secret and subject.secret.cluster_label
        if not (label and subject.name == label + names.CLUSTER_SECRET_SUFFIX):
            return Admission.OUT_OF_SCOPE
        return Admission.PAUSED if self.loop_phase(key) is Phase.PAUSED else self.state

    def loop_phase(self, key: str) -> Phase:
        return self._loops[key].phase(time.monotonic()) if key in self._loops else Phase.NORMAL

    def awaits_next_token(self, key: str) -> bool:
        return key in self._loops and self._loops[key].awaits_next_token(time.monotonic())

    def loop_wait(self, key: str) -> float:
        """Returns the seconds for which the operator must not link, because of a loop or a test for one."""
        return self._loops[key].wait(time.monotonic()) if key in self._loops else 0

    def note_unlink(self, key: str) -> None:
        """Keeps our own removal of a link from being taken for the start of a test."""
        if self.loop_phase(key) is not Phase.PAUSED:
            self.forget(key)

    def conclude(self, state: Admission) -> None:
        if state is not self.state:
            self.state = state
            for key in self._cache.credentials:
                self._cache.touch(key)

    def forget(self, key: str) -> None:
        self._loops.pop(key, None)

    def _note_revision(self, key: str, before: Subject, after: Subject) -> None:
        old, new = before.credential, after.credential
        if not (old and new and before.secret and after.secret):
            return
        is_admitted = self.of(key, after) not in (Admission.OUT_OF_SCOPE, Admission.FAILING)
        if is_admitted and before.secret.resource_version != after.secret.resource_version:
            has_new_token = old.fingerprints.token != new.fingerprints.token
            self._loops[key].note_revision(old.has_link, new.has_link, has_new_token, time.monotonic())
