"""Whom to ask for a new token, and when."""

import re
from typing import NamedTuple

from credhealer.core.facts import AuthType, Subject
from credhealer.core.health.freshness import lifetime, renewal_due
from credhealer.core.health.history import SHORT_LIFE, History, opts_out
from credhealer.core.producers import secrets_producer

# Of the time until a token is due. For EKS that is 11:15, between the slowest resync (11:00) and 12:00.
_LATE_SHARE = 15 / 16
# Azure's library hands out the same token until 5 minutes before its end. The rest allows for clocks.
_AFTER_AZURES_CACHE = 270
# Seconds before each further request. The last repeats, so a cluster that is down costs 4 requests an hour.
_BACK_OFF = (15, 30, 60, 120, 240, 480, 900)
# For a token that is only late. For EKS the last of these leaves two minutes.
_MOST_WHILE_LATE = 4
_AT_ONCE = 1.0  # a moment that has long passed
_OBJECT_NAME = re.compile(r"[a-z0-9][-a-z0-9.]*")


class ControlPlane(NamedTuple):
    group: str
    kind: str
    name: str


def control_plane_to_ask(subject: Subject, history: History) -> ControlPlane | None:
    """Whoever writes a Secret can name any owner, so its Cluster must name the same."""
    secret, cluster, group = subject.secret, subject.cluster, secrets_producer(subject).asked_in
    if not (secret and secret.owner and cluster and group):
        return None
    if subject.is_paused or cluster.deleting or (opts_out(subject, history) and not history.needs_token):
        return None
    kind, _, name = secret.owner.partition("/")
    is_its_own = secret.owner == cluster.control_plane and cluster.control_plane_group in ("", group)
    if is_its_own and secret.owner_group == group and _OBJECT_NAME.fullmatch(name):
        return ControlPlane(group, kind, name)
    return None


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
    is_waiting = history.is_locked_out or history.needs_token
    if history.requests and not is_waiting and now < (late_from(subject, history) or 0):
        return history._replace(requests=None)
    return history


def next_request(subject: Subject, history: History) -> float | None:
    """Returns when to ask for a new token. Returns None if nobody may be asked, or asking has not helped."""
    if not control_plane_to_ask(subject, history):
        return None
    late, is_urgent = late_from(subject, history), history.is_locked_out or history.needs_token
    if late is None and not history.needs_token:
        return None
    if (requests := history.requests) is None:
        return _AT_ONCE if is_urgent else late
    retry = requests.last + _BACK_OFF[min(requests.made, len(_BACK_OFF)) - 1]
    if is_urgent:
        # A long back-off must not let the token run out as well.
        return min(retry, late) if late and late > requests.last + _BACK_OFF[0] else retry
    return retry if requests.made < _MOST_WHILE_LATE else None
