"""`Issued` as `credhealer check` sees it. That must start quickly, so this imports no client."""

from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339
from credhealer.core.facts import Subject
from credhealer.core.models import Status, Verdict


def issued(end: float, is_secret_based: bool) -> Verdict:
    ending = "credhealer replaces it, and then deletes it at" if is_secret_based else "It ends at"
    message = f"The Secret holds a ServiceAccount token in place of the provider's. {ending} {rfc3339(end)}."
    return Verdict(True, Reason.TOKEN_ISSUED, message)


def with_its_reach(verdict: Verdict, subject: Subject) -> Verdict:
    """Adds who does not get the issued token. Only the key `value` is ever written."""
    if not (verdict.reason == Reason.TOKEN_ISSUED and subject.secret and subject.secret.has_token_key):
        return verdict
    mounted = "A pod that mounts the keys `relative` and `token-file` keeps the provider's token."
    return verdict._replace(message=f"{verdict.message} {mounted}")


def seen_from_outside(subject: Subject, previous: Status | None) -> Verdict | None:
    """Returns `Issued` for `check`: the operator's last report, if the Secret agrees with it."""
    planned = subject.credential and subject.credential.planned
    end = subject.credential and (planned or subject.credential.validity).end
    reported = previous and previous.condition("Issued")
    if reported and (reported.reason == Reason.TOKEN_ISSUED) <= subject.holds_issued_token:
        return reported.verdict
    return (
        with_its_reach(issued(end, planned is not None), subject)
        if end and subject.holds_issued_token
        else None
    )
