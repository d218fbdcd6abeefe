"""A budget of writes, so that nobody who undoes them can draw us into a fight."""

from typing import NamedTuple


class Budget(NamedTuple):
    """A burst of writes, and then one each interval. What has been spent is one number, `repaid_at`."""

    burst: int
    interval: float

    def wait(self, repaid_at: float, now: float) -> float:
        """Seconds until the next write is allowed."""
        return max(repaid_at - (self.burst - 1) * self.interval - now, 0)

    def spend(self, repaid_at: float, now: float) -> float:
        return max(repaid_at, now) + self.interval


LINK_BUDGET = Budget(burst=5, interval=30)
REPORT_BUDGET = Budget(burst=5, interval=5)
# It draws on the same account, so that routine reports never use up what a change of condition needs.
NEWS_BUDGET = REPORT_BUDGET._replace(burst=25)
# Each of these writes restarts the consumer.
WIRING_BUDGET = Budget(burst=3, interval=30 * 60)
