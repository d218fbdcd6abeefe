"""Revocation's part in a pass: takes in the annotations, and reports `Revoked`."""

from collections.abc import Iterable, Iterator

from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339, seconds
from credhealer.core.facts import Subject
from credhealer.core.health.verdict import StatusPart
from credhealer.core.models import ReportedRevocation, Status, Verdict
from credhealer.core.revocation import RevokeRequest
from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.source import AccountSource
from credhealer.remedies.accounts.state import Deletion, Now
from credhealer.workload.service_accounts import clean_up_command

# Of the requests that are done and whose annotation has been changed or removed. Git or a restore may bring
# such a value back.
_MOST_REMEMBERED = 8

_REVOKED = Verdict(True, Reason.REVOKED, "No token from before the last request is accepted.")
_REVOKING = Verdict(None, Reason.REVOKING, "The tokens from before the request are being revoked.")


def on_subject(subject: Subject) -> Iterator[RevokeRequest]:
    """Yields what the annotations on a Cluster and its Secret ask for."""
    if subject.cluster and subject.cluster.revoke_annotation is not None:
        yield RevokeRequest("Cluster", subject.cluster.revoke_annotation)
    if subject.secret and subject.secret.revoke_annotation is not None:
        yield RevokeRequest("Secret", subject.secret.revoke_annotation)


def recall(source: AccountSource, status: Status | None, now: Now) -> None:
    """Picks up the last leader's requests. They stand even if their annotations are gone."""
    for one in (status and status.revocations) or ():
        request = RevokeRequest(one.kind, one.requested_at, one.grant or "")
        source.revocations.requests[request] = seconds(one.completion_time)
        if not one.completion_time:  # that leader may have deleted a ServiceAccount a moment ago
            source.revocations.deletions.append(Deletion(request.grant or None, now.monotonic))


def track(source: AccountSource, annotated: Iterable[RevokeRequest], now: Now) -> None:
    """Takes in the annotations, and notes which requests are done."""
    revocations, annotated = source.revocations, list(annotated)
    revocations.malformed = [one for one in annotated if one.defect]
    requests = revocations.requests
    for request in annotated:
        if not request.defect:
            requests.setdefault(request, None)
    for request, completed in requests.items():
        requests[request] = None if _is_pending(source, request) else completed or now.wall
    past = [one for one, completed in requests.items() if completed and one not in annotated]
    for request in past[:-_MOST_REMEMBERED]:
        del requests[request]


def report(source: AccountSource) -> StatusPart:
    listed = [
        ReportedRevocation(
            kind=request.kind,
            grant=request.grant or None,
            requested_at=request.value,
            completion_time=rfc3339(completed) if completed else None,
            failure=None if completed else _failure(source, request) or None,
        )
        for request, completed in source.revocations.requests.items()
    ]
    said = unfinished(source) or (_REVOKED if listed else None)
    return StatusPart({"Revoked": said}, {"revocations": listed or None})


def unfinished(source: AccountSource, grant: str | None = None) -> Verdict | None:
    """Returns the verdict on the requests that are not done: on all, or on those of that grant's own."""
    revocations = source.revocations
    pending = [one for one, done in revocations.requests.items() if not done and grant in (None, one.grant)]
    if failure := next(filter(None, (_failure(source, one) for one in pending)), None):
        return Verdict(False, Reason.REVOKE_FAILED, failure)
    if defect := next((one.defect for one in revocations.malformed if grant in (None, one.grant)), None):
        return Verdict(False, Reason.INVALID_REQUEST, defect)
    return _REVOKING if pending else None


def _is_pending(source: AccountSource, request: RevokeRequest) -> bool:
    is_unconfirmed = any(
        one.grant is None or request.covers(one.grant) for one in source.revocations.deletions
    )
    return is_unconfirmed or any(decisions.older_than(source, request))


def _failure(source: AccountSource, request: RevokeRequest) -> str:
    """Returns why a request is not done, or "" if nothing has failed."""
    for account, tracked in decisions.older_than(source, request):
        is_here = tracked.address == source.address
        if cause := (source.revocations.deleting if is_here else account.removing).failure:
            name = tracked.service_account.name
            return (
                f"The tokens of {name} at {tracked.address.server} have not been revoked. {cause} To revoke "
                f"them by hand, run in that cluster: {clean_up_command(name)}"
            )
    cause = source.revocations.confirming.failure
    return cause and f"An old token has not been seen to be refused. {cause}"
