"""The rate limit on our writes to one source Secret. Times are those of a monotonic clock.

Any write of ours can land between a producer's read and its update, and so make that update fail. Nothing
tells us when a producer has read, so the only safe bound on conflicts is a bound on our writes.
"""

from dataclasses import dataclass
from enum import IntEnum

from credhealer.core.writes.budget import Budget

# Seconds. The status is not updated while an edit is delayed for less than this.
GRACE = 4.0


class Write(IntEnum):
    """A kind of write. Its value is how far it may overdraw the budget.

    The next link waits until the overdraft is repaid. So the long-term rate holds, and yet the writes that
    follow one link never have to wait.
    """

    ADD = 0  # puts something of ours into the kubeconfig
    DROP_FIELD_MANAGER = 1  # leaves the key without a field manager
    REMOVE = 2  # takes something of ours out


@dataclass(slots=True)
class RateLimit:
    budget: Budget
    bucket_full_at: float = 0
    charged_version: str | None = None

    def wait(self, write: Write, now: float) -> float:
        """Returns the seconds until such a write is allowed."""
        return self.budget._replace(burst=self.budget.burst + write).wait(self.bucket_full_at, now)

    def charge(self, version: str, now: float) -> None:
        """Counts a write that was, or may have been, stored on top of that resourceVersion.

        Only one write can be, so retries during an outage of the API server are counted once.
        """
        if version != self.charged_version:
            self.bucket_full_at, self.charged_version = self.budget.spend(self.bucket_full_at, now), version
