"""The reads that each agent has last reported."""

import time

from credhealer.controller.state.cache import CredentialCache
from credhealer.controller.state.queue import REPORT
from credhealer.core.consumers.reads import FileReads, Reads, digest


class Sightings:
    def __init__(self, cache: CredentialCache, on_trial: set[str]) -> None:
        self._cache, self._on_trial = cache, on_trial
        self._by_lease: dict[str, dict[bytes, FileReads]] = {}
        self._heard_at: dict[str, float] = {}
        self._arrived: dict[str, Reads | None] = {}

    def put(self, lease: str, reads: Reads | None) -> None:
        self._arrived[lease] = reads

    def admit(self) -> None:
        """Called when the agents are looked at again, or one that went blind would seem to see no reads."""
        while self._arrived:
            self._replace(*self._arrived.popitem())

    def _replace(self, lease: str, reads: Reads | None) -> None:
        """Queues only the credentials whose reads have begun, become steady or ended."""
        before, after = self._by_lease.pop(lease, {}), reads.by_file if reads else {}
        self._heard_at.pop(lease, None)
        if after:
            self._by_lease[lease], self._heard_at[lease] = after, time.time()
        for key in self._on_trial:
            self._cache.touch(key, stage=REPORT)
        changed = {file for file in before if file not in after}
        changed.update(
            f for f, seen in after.items() if f not in before or before[f].is_steady != seen.is_steady
        )
        for key, cached in self._cache.credentials.items() if changed else ():
            credential = cached.subject.credential
            if credential and credential.token_file_name and digest(credential.token_file_name) in changed:
                self._cache.touch(key, stage=REPORT)

    def of(self, file_name: str, leases: tuple[str, ...]) -> dict[str, FileReads]:
        file = digest(file_name)
        return {lease: seen for lease in leases if (seen := self._by_lease.get(lease, {}).get(file))}

    def last_read(self, sightings: dict[str, FileReads]) -> float | None:
        return max(
            (self._heard_at[lease] - seen.silent_for for lease, seen in sightings.items()), default=None
        )

    def reported_at(self, sightings: dict[str, FileReads]) -> float:
        """Returns the time up to which all these agents have reported."""
        return min((self._heard_at[lease] for lease in sightings), default=0)
