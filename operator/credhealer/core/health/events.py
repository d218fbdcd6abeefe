"""Which differences between two statuses are worth an Event. A routine rotation is not."""

from collections.abc import Iterator
from typing import NamedTuple

from credhealer.core.api.reasons import Reason
from credhealer.core.classify import classify
from credhealer.core.facts import ChangeType, Fingerprints
from credhealer.core.models import Condition, Status

_CHANGES = {
    ChangeType.ENDPOINT: "The server's address",
    ChangeType.CERTIFICATE_AUTHORITY: "The certificate authority",
    ChangeType.CLIENT_CERTIFICATE: "The client certificate",
    ChangeType.IDENTITY: "The user",
}


class Event(NamedTuple):
    type: str
    reason: str
    message: str


def change_needing_reconnect(before: Status | None, after: Status) -> ChangeType | None:
    """Returns the change between two statuses that forces consumers to reconnect, or None.

    It compares fingerprints, because a token rotation right afterwards would overwrite `lastChange`.
    """
    if not (before and before.fingerprints and after.fingerprints):
        return None
    change = classify(Fingerprints(**vars(before.fingerprints)), Fingerprints(**vars(after.fingerprints)))
    return change if change in _CHANGES else None


def transitions(before: Status | None, after: Status) -> Iterator[Event]:
    if change := change_needing_reconnect(before, after):
        message = f"{_CHANGES[change]} changed. A reload cannot carry that: consumers must reconnect."
        yield Event("Normal", f"{change}Changed", message)
    elif _is_recreated(before, after):
        message = (
            "The Secret was deleted and made again, so its token file is another. A connection that was "
            "healed no longer is, and is remade once when its token ends."
        )
        yield Event("Warning", "SecretRecreated", message)
    for condition in after.conditions:
        if _is_worth_an_event(before.condition(condition.type) if before else None, condition):
            kind = "Warning" if condition.status == "False" else "Normal"
            yield Event(
                kind, condition.reason, f"{condition.type} is {condition.status}. {condition.message}"
            )


def has_condition_change(before: Status | None, after: Status) -> bool:
    """Returns whether the statuses differ by more than a routine token rotation."""

    def comparable(status: Status | None) -> object:
        return status and [(one.type, one.status, one.reason) for one in status.conditions]

    is_another = change_needing_reconnect(before, after) or _is_recreated(before, after)
    return comparable(before) != comparable(after) or bool(is_another)


def _is_recreated(before: Status | None, after: Status) -> bool:
    """Returns whether the Secret was deleted and recreated, and its token file has consumers."""
    if not (before and before.fingerprints and after.fingerprints):
        return False
    # InUse is absent while the Secret is gone, and then until the new one has its link.
    reloadable = after.condition("Reloadable")
    awaits_link = reloadable and reloadable.reason in (Reason.CONTESTED, Reason.WRITE_FAILED)
    has_consumers = before.condition("InUse") or after.condition("InUse") or awaits_link
    return before.fingerprints.secret != after.fingerprints.secret and bool(has_consumers)


def _is_undecided(condition: Condition) -> bool:
    """Returns whether the link is contested, and it is not yet known if consumers are healed.

    That is not a fault.
    """
    return (condition.status, condition.reason) == ("Unknown", Reason.CONTESTED)


def _is_worth_an_event(before: Condition | None, after: Condition) -> bool:
    if after.reason in (Reason.NOT_READY, Reason.ISSUING, Reason.RENEWING):
        return False  # Ready's own Event has the cause, or the outcome follows at once
    if after.type in ("InUse", "Connected"):  # a restart or a pause takes a whole fleet through other reasons
        return (after.status == "False") != (before is not None and before.status == "False")
    if _is_undecided(after) or (before and _is_undecided(before) and after.status == "True"):
        return False
    if before is None or before.reason in (Reason.NOT_PROBED, Reason.ISSUING, Reason.RENEWING):
        # Meeting a whole fleet for the first time must not flood the cluster with Events.
        return after.status == "False" and after.type != "Reloadable"
    return (before.status, before.reason) != (after.status, after.reason)
