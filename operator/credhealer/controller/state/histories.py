"""What each credential has done so far. The status holds a copy, from which a new leader takes it up."""

import time

from credhealer.controller.state.cache import CredentialCache
from credhealer.core.facts import Subject
from credhealer.core.health.history import History, Requests, advance
from credhealer.core.health.trial import is_on_trial
from credhealer.core.health.verdict import Assessment, assess
from credhealer.core.models import Status, Verdict


class Histories:
    def __init__(self, cache: CredentialCache) -> None:
        self._histories: dict[str, History] = {}
        self.on_trial: set[str] = set()
        cache.listeners.append(self._count)

    def get(self, key: str) -> History | None:
        return self._histories.get(key)

    def assess(
        self, key: str, subject: Subject, previous: Status | None, reachable: Verdict | None
    ) -> Assessment:
        assessment = assess(subject, time.time(), previous, self.get(key), reachable)
        self._histories[key] = assessment.history
        is_tried = is_on_trial(subject, assessment.history) and subject.credential is not None
        (self.on_trial.add if is_tried else self.on_trial.discard)(key)
        return assessment

    def note_request(self, key: str, moment: float, failure: str) -> None:
        if history := self.get(key):
            made = history.requests.made + 1 if history.requests else 1
            self._histories[key] = history._replace(requests=Requests(made, moment, failure))

    def put(self, key: str, history: History) -> None:
        self._histories[key] = history

    def note_survival(self, key: str) -> int:
        """Returns the new count."""
        history = self._histories[key]
        self._histories[key] = history._replace(expiries_survived=history.expiries_survived + 1)
        return history.expiries_survived + 1

    def forget(self, key: str) -> None:
        self._histories.pop(key, None)
        self.on_trial.discard(key)

    def _count(self, key: str, _before: Subject, subject: Subject) -> None:
        """A version that is replaced before it was reported must still be counted."""
        if history := self.get(key):
            self._histories[key] = advance(history, subject, time.time())
