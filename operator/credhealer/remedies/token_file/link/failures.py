"""Finds out whether a link keeps Cluster API from connecting, whatever its image tag says.

A Cluster that cannot connect loses its link, and gets it back once it connects. If it then fails again, the
link is taken to be the cause, and stays out until Cluster API's image changes.
"""

from typing import NamedTuple

from credhealer.core.api.reasons import Reason
from credhealer.core.facts import LinkPhase, Subject
from credhealer.core.health.history import SHORT_LIFE, opts_out
from credhealer.core.health.verdict import Assessment
from credhealer.core.models import Status
from credhealer.core.producers import secrets_producer

# Seconds from a token's end until Cluster API has tried to reconnect, and has reported a failure.
_TIME_TO_REPORT = 180


class LinkFailure(NamedTuple):
    """What is known since Cluster API failed to connect with a linked Secret."""

    phase: LinkPhase
    image: str  # of its core controller at that time; empty if that was unknown
    until: float | None = None  # when a retry has succeeded

    @property
    def is_final(self) -> bool:
        return self.phase in (LinkPhase.REFUSED, LinkPhase.UNREAD)


def follow(
    failure: LinkFailure | None, subject: Subject, assessment: Assessment, core_image: str
) -> LinkFailure | None:
    """Returns the failure, brought up to date. `core_image` is empty while it is unknown."""
    (_, history, previous, now), cluster = assessment, subject.cluster
    if failure and (opts_out(subject, history) or _has_lapsed(failure, core_image, now)):
        failure = None
    if not cluster or (failure and failure.is_final):
        return failure
    if failure and failure.phase is LinkPhase.SUSPECTED:
        if cluster.is_connected:
            return failure._replace(phase=LinkPhase.RETRYING, until=_end_of_retry(subject, now))
    elif cluster.has_failed_to_connect and _was_linked(subject, previous):
        return LinkFailure(LinkPhase.REFUSED if failure else LinkPhase.SUSPECTED, core_image)
    return failure


def _has_lapsed(failure: LinkFailure, core_image: str, now: float) -> bool:
    return core_image not in ("", failure.image) or (failure.until is not None and now > failure.until)


def _was_linked(subject: Subject, previous: Status | None) -> bool:
    """Returns whether the Secret has a link, or had one until its producer's latest write."""
    reloadable = previous and previous.condition("Reloadable")
    return bool(
        (subject.credential and subject.credential.has_link)
        or (reloadable and reloadable.reason in (Reason.LINKED, Reason.CONTESTED))
    )


def _end_of_retry(subject: Subject, now: float) -> float:
    """Cluster API has connected without the link, so it meets the link only when its present token ends."""
    end = subject.credential and subject.credential.validity.end
    return int(end or now + (secrets_producer(subject).token_life or SHORT_LIFE)) + _TIME_TO_REPORT
