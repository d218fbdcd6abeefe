"""When one Secret may be linked, by how its producer writes. Times are those of a monotonic clock.

A producer that rewrites because we did is a fight, and one that writes new tokens of its own accord is not.
Only holding a link back tells them apart, so links have a budget, and a token that comes while none is
written earns more.
"""

import math
from dataclasses import dataclass

from credhealer.core.writes.budget import Budget

# Links that a trial earns for each token that it left unlinked.
_CREDIT = 100
# A write this soon after our link may be the tail of a reaction to it.
_REACTION = 1.0
# A producer's gaps vary up to this factor. One that takes our link out sooner is not keeping its own pace.
_JITTER = 4
# A producer whose tokens are closer than this is busy, and is likely to be in mid-update.
_BUSY_GAP = 5.0
# It is taken to be this busy until a gap has been seen: that of the AWS provider while it fails.
_FIRST_GAP = 1.0
# An EKS token is signed to the second, so a provider in a quick loop writes the same one more than once.
_SIGNING_STEP = 1.0
# A link is prompt for at least this long, since none can be quicker.
_PROMPT = 0.05


@dataclass(slots=True)
class Pace:
    token_at: float = -math.inf  # when the present token came
    written_at: float = -math.inf  # when it was last written
    gap: float = math.inf  # between that write and the one before
    linked_at: float = -math.inf
    lasted: float = 0  # how long the last link that a new token took out had stood
    least_lasted: float = 0  # by a link that the producer takes out at its own pace
    credit: int = 0
    repaid_at: float = 0
    held_since: float | None = None

    @property
    def was_ever_linked(self) -> bool:
        return self.linked_at > -math.inf

    def note_first_token(self, written_at: float) -> None:
        self.token_at, self.written_at, self.gap = written_at, written_at, _FIRST_GAP

    def note_new_token(self, now: float) -> None:
        self.token_at, self.gap = now, now - self.written_at
        # While nothing is linked, writes of the same token change nothing, and so hide in this gap.
        least_lasted = max(self.gap - _SIGNING_STEP, self.gap / 5) / _JITTER
        if not self._has_rotated:
            self.lasted = now - self.linked_at
        elif now - self.linked_at >= _REACTION and self.lasted >= least_lasted:
            self.least_lasted, self.repaid_at = least_lasted, 0
            self.credit = _CREDIT * math.ceil(_REACTION / max(min(self.gap, self.lasted), _PROMPT))
        self.written_at = now

    def note_erased_link(self, now: float) -> None:
        """With no new token, that is a rotation only if it may have signed the same one again."""
        if now - self.token_at < 2 * _SIGNING_STEP and not self._has_rotated:
            self.gap, self.lasted, self.written_at = now - self.written_at, now - self.linked_at, now

    def begin_link(self, now: float) -> bool:
        """Comes first, as a reaction can overtake the server's answer. Says whether the link is charged."""
        is_free = self._is_free
        self.credit -= is_free
        self.linked_at, self.held_since = now, None
        return not is_free

    def charge(self, budget: Budget, now: float) -> None:
        self.repaid_at = budget.spend(self.repaid_at, now)

    def wait(self, budget: Budget, now: float) -> float:
        """0 if a link may be written, or else the seconds after which to look again."""
        return max(self._wait_for_budget(budget, now), self._wait_for_calm(now))

    def hold(self, budget: Budget, now: float) -> float:
        """As `wait`, for a link that is wanted now."""
        wait = self.wait(budget, now)
        self.held_since = (self.held_since or now) if wait else None
        return wait

    def release(self) -> None:
        self.held_since = None

    def is_contested(self, budget: Budget, now: float) -> bool:
        if self._wait_for_budget(budget, now):
            return not self._trial_left(budget, now)
        return bool(self._wait_for_calm(now)) and now - (self.held_since or now) > budget.interval

    @property
    def _has_rotated(self) -> bool:
        return self.written_at > self.linked_at

    @property
    def _is_free(self) -> bool:
        return self.credit > 0 and self._has_rotated and self.lasted >= self.least_lasted

    def _wait_for_budget(self, budget: Budget, now: float) -> float:
        return 0 if self._is_free else self._trial_left(budget, now) or budget.wait(self.repaid_at, now)

    def _wait_for_calm(self, now: float) -> float:
        """A link between a provider's read and its update would fail that update. Just after one is safe."""
        age = now - self.written_at
        if self.gap >= _BUSY_GAP or age <= max(self.gap / 2, _PROMPT):
            return 0
        return max(2 * self.gap + _REACTION - age, 0)

    def _trial_left(self, budget: Budget, now: float) -> float:
        """How much longer a producer that used up the budget with new tokens has to write one unprovoked."""
        erased_at = self.linked_at + self.lasted
        if not (self.was_ever_linked and self._has_rotated and budget.wait(self.repaid_at, erased_at)):
            return 0
        length = min(self.lasted * _JITTER + 2 * _REACTION, 2 * budget.interval)
        return max(erased_at + length - now, 0)
