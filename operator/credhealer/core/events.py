"""Which differences between two statuses are worth an Event. A routine rotation is not."""

from collections.abc import Iterator
from typing import NamedTuple

from credhealer.core.facts import ChangeType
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


def transitions(before: Status | None, after: Status) -> Iterator[Event]:
    change = after.last_change
    is_new = before and (before.last_change != change)
    if is_new and change and change.type in _CHANGES:
        message = f"{_CHANGES[change.type]} changed. A reload cannot carry that: consumers must reconnect."
        yield Event("Normal", f"{change.type}Changed", message)
    for condition in after.conditions:
        if _is_news(before.condition(condition.type) if before else None, condition):
            kind = "Warning" if condition.status == "False" else "Normal"
            yield Event(
                kind, condition.reason, f"{condition.type} is {condition.status}. {condition.message}"
            )


def _is_news(before: Condition | None, after: Condition) -> bool:
    if after.reason == "NotReady":
        return False  # Ready's own Event has the cause
    if before is None or before.reason == "NotProbed":
        # Meeting a whole fleet for the first time must not flood the cluster with Events.
        return after.status == "False" and after.type != "Reloadable"
    return (before.status, before.reason) != (after.status, after.reason)
