"""`Issued` as `credhealer check` sees it. That must start quickly, so this imports no client."""

from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339
from credhealer.core.facts import Subject
from credhealer.core.models import Status, Verdict


def issued(end: float) -> Verdict:
    message = (
        f"The Secret holds a ServiceAccount token in place of the provider's. It ends at {rfc3339(end)}."
    )
    return Verdict(True, Reason.TOKEN_ISSUED, message)


def seen_from_outside(subject: Subject, previous: Status | None) -> Verdict | None:
    """Returns `Issued` for `check`: the operator's last report, if the Secret agrees with it."""
    end = subject.credential and subject.credential.validity.end
    reported = previous and previous.condition("Issued")
    if reported and (reported.reason == Reason.TOKEN_ISSUED) <= subject.holds_issued_token:
        return reported.verdict
    return issued(end) if end and subject.holds_issued_token else None
