"""When a short-lived token is getting late, which is some time before it is overdue."""

from credhealer.core.facts import AuthType, Subject
from credhealer.core.health.freshness import lifetime, renewal_due
from credhealer.core.health.history import SHORT_LIFE, History
from credhealer.core.producers import secrets_producer

# Of the time until a token is due. For EKS that is 11:15, between the slowest resync (11:00) and 12:00.
_LATE_SHARE = 15 / 16
# Azure's library hands out the same token until 5 minutes before its end. The rest allows for clocks.
_AFTER_AZURES_CACHE = 270


def late_from(subject: Subject, history: History) -> float | None:
    """When a short-lived token is getting late: after its provider's resync, and before it is due."""
    credential = subject.credential
    if (
        not credential
        or not credential.has_inline_token
        or credential.auth_type is AuthType.CLIENT_CERTIFICATE
    ):
        return None
    (start, end), due = lifetime(subject, history), renewal_due(subject, history)
    if start is None or due is None or (end and end - start > SHORT_LIFE):
        return None
    if end and secrets_producer(subject).renews_late:
        return max(start, end - _AFTER_AZURES_CACHE)
    return start + (due - start) * _LATE_SHARE


def forget_answered_requests(subject: Subject, history: History, now: float) -> History:
    """A new token that is late as it comes is no answer, or a wrong clock would have us ask without end."""
    is_waiting = history.is_locked_out or history.needs_provider_token
    if history.requests and not is_waiting and now < (late_from(subject, history) or 0):
        return history._replace(requests=None)
    return history
