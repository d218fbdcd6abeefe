"""Revocation's part in a pass: takes in the annotations, and reports `Revoked`."""

from collections.abc import Iterable, Iterator

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339, seconds
from credhealer.core.facts import Subject
from credhealer.core.health import clean_up
from credhealer.core.health.verdict import StatusPart
from credhealer.core.models import ReportedRevocation, Status, Verdict
from credhealer.core.revocation import RevokeRequest
from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.source import AccountSource
from credhealer.remedies.accounts.state import Deletion, Now, TokenState
from credhealer.workload.service_accounts import Found

# Of the requests whose annotation has been changed or removed. Git or a restore may bring such a value back.
_MOST_REMEMBERED = 8

_REVOKED = Verdict(True, Reason.REVOKED, "Each request in status.revocations is done.")
_ELSEWHERE = "The Secret cannot be read, or names another server, at which credhealer has not found it."
_ANOTHERS = (
    "It was made for this Cluster from another management cluster, or from this one before a restore. That "
    "one may be using it, so credhealer leaves it."
)
_TO_CLEAR = f"To clear this condition, remove the annotation {names.REVOKE_ANNOTATION}."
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
        source.revocations.requests[one.request] = seconds(one.completion_time)
        if not one.completion_time:  # that leader may have deleted a ServiceAccount a moment ago
            source.revocations.deletions.append(Deletion(one.grant or None, now.monotonic))
            source.revocations.is_search_due = bool(status and status.accounts)


def track(source: AccountSource, annotated: Iterable[RevokeRequest], now: Now) -> None:
    """Takes in the annotations, and notes which requests are done."""
    revocations, annotated = source.revocations, list(annotated)
    revocations.malformed = [one for one in annotated if one.defect]
    requests = revocations.requests
    new = [one for one in annotated if not (one in requests or one.defect)]
    requests |= dict.fromkeys(new)
    _track_held_tokens(source)
    revocations.is_search_due |= any(
        request.covers(one.grant) for request in new for one in source.held_elsewhere
    )
    for request, completed in requests.items():
        if any(decisions.older_than(source, request)):
            revocations.is_search_due |= bool(completed) or request in new
            requests[request] = None
        elif not (completed or _is_in_doubt(source, request)):
            requests[request] = now.wall
    # A pending request does the work of the earlier ones for the same accounts.
    needed = {*annotated, *{one.grant: one for one, completed in requests.items() if not completed}.values()}
    past = [one for one in requests if one not in needed]
    for request in past[:-_MOST_REMEMBERED]:
        del requests[request]


def report(source: AccountSource, not_revocable: str | None) -> StatusPart:
    """`not_revocable` says which self-renewed credential no request can end, if there is one."""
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
    done = Verdict(False, Reason.CANNOT_REVOKE, f"{not_revocable} {_TO_CLEAR}") if not_revocable else _REVOKED
    said = unfinished(source) or (done if listed else None)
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


def _track_held_tokens(source: AccountSource) -> None:
    """Puts on record each account that only its token tells of, as after a restore without the status."""
    for account in source.accounts.values():
        held = account.held if account.claim and source.revocations.digests_for(account.grant) else None
        if held and held.state is not TokenState.REVOKED and not account.tracked:
            account.track(held.token.service_account, source.address)


def _is_in_doubt(source: AccountSource, request: RevokeRequest) -> bool:
    """Returns whether a token may still work, though nothing on record is older than the request."""
    revocations = source.revocations
    covered = (one for one in source.accounts.values() if request.covers(one.grant))
    return (
        revocations.is_search_due
        or revocations.of_self_renewal(request) is not None
        or any(_strays_of(source, request))
        or any(one.grant is None or request.covers(one.grant) for one in revocations.deletions)
        or any(one.claim and not (one.has_loaded_token or one.tracked) for one in covered)
    )


def _strays_of(source: AccountSource, request: RevokeRequest) -> Iterator[Found]:
    return (one for one in source.revocations.strays if decisions.was_made_before(one, request))


def _failure(source: AccountSource, request: RevokeRequest) -> str:
    """Returns why a request is not done, or "" if nothing has failed."""
    revocations = source.revocations
    for account, tracked in decisions.older_than(source, request):
        is_here = tracked.address == source.address
        if cause := revocations.deleting.failure if is_here else account.removing.failure or _ELSEWHERE:
            return _not_revoked(tracked.service_account.name, tracked.address.server, cause)
    for stray in _strays_of(source, request):
        return _not_revoked(stray.service_account.name, source.address.server, _ANOTHERS)
    if cause := revocations.of_self_renewal(request) or "":
        return cause
    cause = revocations.confirming.failure or (
        revocations.deleting.failure if revocations.is_search_due else ""
    )
    return f"The old tokens have not been seen to be refused. {cause}" if cause else ""


def _not_revoked(name: str, server: str, cause: str) -> str:
    return (
        f"The tokens of {name} at {server} have not been revoked. {cause} To revoke them by hand, run in "
        f"that cluster: {clean_up.of_account(name)}"
    )
