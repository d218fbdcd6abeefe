"""Says who uses a credential, from the agents' sightings."""

from credhealer.controller.credentials.linker import Linker
from credhealer.controller.state.histories import Histories
from credhealer.controller.state.sightings import Sightings
from credhealer.controller.state.step import Step
from credhealer.core.health import survival, trial
from credhealer.core.health.usage import usage
from credhealer.core.health.verdict import Observations


class Witness:
    def __init__(self, sightings: Sightings, histories: Histories, linker: Linker) -> None:
        self._sightings, self._histories, self._linker = sightings, histories, linker
        self._twins: dict[str, tuple[int, survival.UnhealedClient]] = {}

    def look(self, step: Step) -> Observations:
        credential, audience = step.subject.credential, step.namespace.audience
        _, history, previous, now = step.assessment
        setting_before, twin = self._twins.pop(step.key, (None, None))
        seen, survived = {}, history.expiries_survived
        if credential and credential.token_file_name:
            seen = self._sightings.of(credential.token_file_name, audience.leases)
            # With another file, or a consumer that has restarted, the twin too would have connected anew.
            reading = (post for post in audience.named if seen.keys() & post.leases)
            setting = hash((credential.token_file_name, *reading))
            twin = twin if setting == setting_before else None
            twin, has_survived = survival.follow(
                twin, credential.validity.end, now, self._sightings.last_read(seen)
            )
            if twin:
                self._twins[step.key] = (setting, twin)
            if has_survived:
                survived = self._histories.note_survival(step.key)
        if latest := self._histories.get(step.key):
            last_read, reported_at = self._sightings.last_read(seen), self._sightings.reported_at(seen)
            self._histories.put(step.key, trial.count_survivals(latest, last_read, reported_at, now))
        found = usage(step.subject, audience, seen, previous, now, self._linker.is_intermittent(step.key))
        return Observations(found, survived)

    def forget(self, key: str) -> None:
        self._twins.pop(key, None)
