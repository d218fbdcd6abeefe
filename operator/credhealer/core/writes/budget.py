"""Write budgets, which prevent a hot loop with another controller that reverts our writes."""

from typing import NamedTuple


class Budget(NamedTuple):
    """A token bucket that allows a burst of writes, and then one each interval.

    The caller keeps its only state, `bucket_full_at`: the time at which the bucket is full again.
    """

    burst: int
    interval: float

    def wait(self, bucket_full_at: float, now: float) -> float:
        """Seconds until the next write is allowed."""
        return max(bucket_full_at - (self.burst - 1) * self.interval - now, 0)

    def spend(self, bucket_full_at: float, now: float) -> float:
        return max(bucket_full_at, now) + self.interval


LINK_BUDGET = Budget(burst=5, interval=30)
REPORT_BUDGET = Budget(burst=5, interval=5)
# Shares its state with REPORT_BUDGET. The larger burst keeps writes in reserve for condition changes.
CONDITION_CHANGE_BUDGET = REPORT_BUDGET._replace(burst=25)
# Each of these writes restarts the consumer.
WIRING_BUDGET = Budget(burst=3, interval=30 * 60)
