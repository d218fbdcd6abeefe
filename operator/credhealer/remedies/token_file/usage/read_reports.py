"""Which token files each agent has seen its consumer read, from the agent's Lease."""

import time

from credhealer.controller.queue import REPORT
from credhealer.controller.store import Store
from credhealer.remedies.token_file.usage.reads import FileReads, Reads, digest


class ReadReports:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_lease: dict[str, dict[bytes, FileReads]] = {}
        self._received_at: dict[str, float] = {}
        self._pending: dict[str, Reads | None] = {}

    def put(self, lease: str, reads: Reads | None) -> None:
        """Takes an agent's report, or None if it has none. It counts from the next `publish`."""
        self._pending[lease] = reads

    def publish(self) -> None:
        """Makes new reports visible. Call it when the agents' states are refreshed, so that the two agree."""
        while self._pending:
            self._replace(*self._pending.popitem())

    def of(self, file_name: str, leases: tuple[str, ...]) -> dict[str, FileReads]:
        """Returns the reads of one file that those agents report, by Lease."""
        file = digest(file_name)
        return {lease: seen for lease in leases if (seen := self._by_lease.get(lease, {}).get(file))}

    def has_any(self, lease: str) -> bool:
        """Returns whether that agent has lately seen a read of any token file."""
        return lease in self._by_lease

    def last_read(self, reads: dict[str, FileReads]) -> float | None:
        return max(
            (self._received_at[lease] - seen.silent_for for lease, seen in reads.items()), default=None
        )

    def _replace(self, lease: str, reads: Reads | None) -> None:
        """Enqueues the credentials whose reads have begun, become steady or ended."""
        before, after = self._by_lease.pop(lease, {}), reads.by_file if reads else {}
        self._received_at.pop(lease, None)
        if after:
            self._by_lease[lease], self._received_at[lease] = after, time.time()
        changed = {file for file in before if file not in after}
        changed.update(
            f for f, seen in after.items() if f not in before or before[f].is_steady != seen.is_steady
        )
        for key, record in self._store.records.items() if changed else ():
            credential = record.subject.credential
            if credential and credential.token_file_name and digest(credential.token_file_name) in changed:
                self._store.enqueue(key, priority=REPORT)
