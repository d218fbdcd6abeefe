"""Whom to ask for a new token, and when."""

import re
from typing import NamedTuple

from credhealer.core.facts import Subject
from credhealer.core.health.history import History, opts_out
from credhealer.core.health.lateness import late_from
from credhealer.core.producers import secrets_producer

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
    if (
        subject.is_paused
        or cluster.deleting
        or (opts_out(subject, history) and not history.needs_provider_token)
    ):
        return None
    kind, _, name = secret.owner.partition("/")
    is_its_own = secret.owner == cluster.control_plane and cluster.control_plane_group in ("", group)
    if is_its_own and secret.owner_group == group and _OBJECT_NAME.fullmatch(name):
        return ControlPlane(group, kind, name)
    return None


def next_request(subject: Subject, history: History) -> float | None:
    """Returns when to ask for a new token. Returns None if nobody may be asked, or asking has not helped."""
    if not control_plane_to_ask(subject, history):
        return None
    late, is_urgent = late_from(subject, history), history.is_locked_out or history.needs_provider_token
    if late is None and not history.needs_provider_token:
        return None
    if (requests := history.requests) is None:
        return _AT_ONCE if is_urgent else late
    retry = requests.last + _BACK_OFF[min(requests.made, len(_BACK_OFF)) - 1]
    if is_urgent:
        # A long back-off must not let the token run out as well.
        return min(retry, late) if late and late > requests.last + _BACK_OFF[0] else retry
    return retry if requests.made < _MOST_WHILE_LATE else None
