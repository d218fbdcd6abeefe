"""Tracks a producer that removes the link faster than we may put it back, so that its status stays steady.

Nothing here decides when to write. Times are those of a monotonic clock.
"""

import math
from dataclasses import dataclass

from credhealer.core.writes.rate_limit import GRACE

# A producer that removes a link within this many seconds may be reacting to it.
_REACTION = 2.0
# An EKS token is signed to the second, so a quick producer can sign the same one again for about this long.
_SAME_SIGNATURE = 2.0
_REACTIONS_IN_A_FIGHT = 4


@dataclass(slots=True)
class Contention:
    is_intermittent: bool = False  # the link has been delayed, and has not lasted since
    producer_reverts_link: bool = (
        False  # and the producer writes because of the link, not on its own schedule
    )
    awaits_readers: bool = False  # a reader's CRD has just been found, so the first link is put off
    linked_at: float = -math.inf
    _token_at: float = -math.inf
    _delayed_since: float | None = None
    _reactions: int = 0  # links in a row that were removed at once
    _was_reverted: bool = False  # the last link was removed by a write that brought no new token

    def note_link(self, now: float) -> None:
        self.linked_at, self._delayed_since, self._was_reverted = now, None, False

    def note_revision(self, had_link: bool, has_link: bool, has_new_token: bool, now: float) -> None:
        if has_new_token:
            self._token_at = now
        if had_link and not has_link:
            self._reactions = self._reactions + 1 if now - self.linked_at < _REACTION else 0
            self._was_reverted = now - self._token_at > _SAME_SIGNATURE
        elif has_new_token and not had_link:  # no link provoked this token
            self._reactions = 0

    def note_delay(self, now: float) -> None:
        """Records that a link is wanted and may not be written yet."""
        if self._delayed_since is None:
            self._delayed_since = now
        is_long = now - self._delayed_since >= GRACE
        self.producer_reverts_link |= self._was_reverted or (
            is_long and self._reactions >= _REACTIONS_IN_A_FIGHT
        )
        self.is_intermittent |= is_long or self.producer_reverts_link

    def note_loop(self) -> None:
        self.is_intermittent = self.producer_reverts_link = True

    def end(self) -> None:
        """Records that the link has lasted, or is no longer wanted."""
        self.is_intermittent = self.producer_reverts_link = self._was_reverted = False
        self._delayed_since, self._reactions = None, 0
