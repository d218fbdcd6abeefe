"""Counts the reconnects that an issued token has saved: the provider's expiries that readers never met."""

from credhealer.controller.snapshot import Snapshot
from credhealer.core.api.times import seconds
from credhealer.core.health.freshness import providers_life
from credhealer.core.health.healing import HealingRemedy, healing_of
from credhealer.core.health.survival import UnhealedClient


def count_survived_expiry(snapshot: Snapshot) -> None:
    """Adds to the history an expiry that would have cost a reconnect, if there has been one.

    It counts only at a rotation by the provider, which changes the status anyway. So it costs no write.
    """
    history, extras = snapshot.history, snapshot.leader.extras
    life, stated_end = providers_life(snapshot.subject, history), history.provided and history.provided.end
    end = stated_end or (life and history.rotated and history.rotated + life)
    if not (life and end) or snapshot.is_status_postponed:
        return
    client = extras.setdefault(UnhealedClient, UnhealedClient(end, end))
    if end == client.stored_end:
        return
    extras[UnhealedClient], expired = client.after_rotation(end, snapshot.assessment.now)
    # A reader that connected earlier holds another token, and reconnects once to pick up this one.
    if expired and (since := _healed_since(snapshot)) and expired - life > since:
        snapshot.leader.history = history.with_survived_expiry()


def _healed_since(snapshot: Snapshot) -> float | None:
    """Returns since when the Secret's issued token has healed the cluster, or None if it does not."""
    subject, previous = snapshot.subject, snapshot.assessment.previous
    healing = previous and healing_of(previous)
    if not (previous and healing and healing.is_healed and healing.remedy is HealingRemedy.ISSUED_TOKEN):
        return None
    if not (subject.holds_issued_token and subject.credential and subject.cluster):
        return None
    changes = (one.last_transition_time for one in previous.conditions if one.type in ("Issued", "Connected"))
    moments = (subject.credential.validity.start, *map(seconds, changes))
    return max(moment or 0 for moment in moments) if subject.cluster.is_connected else None
