"""What a credential's link has done so far. All of it is kept in the status, and so survives a restart."""

from typing import NamedTuple

from credhealer.core.api.times import seconds
from credhealer.core.facts import Subject
from credhealer.core.health.verdict import Assessment
from credhealer.core.models import Status
from credhealer.remedies.token_file.link import failures
from credhealer.remedies.token_file.link.failures import LinkFailure


class LinkHistory(NamedTuple):
    failure: LinkFailure | None = None


def updated_history(
    known: LinkHistory | None, subject: Subject, assessment: Assessment, core_image: str
) -> LinkHistory:
    """Returns the history brought up to date. If none is `known`, it starts from the previous status."""
    known = known or _recalled(assessment.previous)
    return known._replace(failure=failures.follow(known.failure, subject, assessment, core_image))


def _recalled(status: Status | None) -> LinkHistory:
    if status is None:
        return LinkHistory()
    stored = status.link_failure
    failure = (
        LinkFailure(stored.phase, stored.image or "", seconds(stored.retry_end_time)) if stored else None
    )
    return LinkHistory(failure)
