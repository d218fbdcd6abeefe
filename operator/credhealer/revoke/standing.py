"""How far one cluster has come, by its report."""

from typing import NamedTuple

from credhealer.core.models import AccountState, Status
from credhealer.core.revocation import RevokeRequest


class Standing(NamedTuple):
    is_revoked: bool
    is_settled: bool  # waiting longer would not change what the command says
    cause: str = ""  # why it is not revoked, or else why readers have no new token
    has_failed: bool = False


NOT_ASKED = Standing(False, False, "The command ended before it asked for this one. Run it again.")
NOT_TAKEN_UP = Standing(False, False, "The operator has not taken up the request. See that it runs.")
NO_OPERATOR = Standing(False, True, "No operator is running. The request is stored, and waits for one.")
NO_REPORT = Standing(False, False, "Its report is gone. If its Cluster is too, revoke by hand.", True)

_UNDER_WAY = Standing(False, False, "The operator is still at work on it.")
_AWAITING_PROVIDER = "The provider's credential is not at hand, so readers are out until the provider writes."


def standing_of(status: Status, request: RevokeRequest) -> Standing:
    states = {one.state for one in status.accounts or () if request.covers(one.grant)}
    listed = {one.request: one for one in status.revocations or ()}
    if request not in listed:
        # A grant's request passes over a cluster from which the operator has just removed its account.
        is_granted = any(one.name == request.grant for one in status.grants or ())
        is_removed = request.grant and status.conditions and not (states or is_granted)
        return Standing(True, True) if is_removed else NOT_TAKEN_UP
    if failure := listed[request].failure:
        return Standing(False, False, failure, has_failed=True)
    if not listed[request].completion_time:
        return _UNDER_WAY
    if AccountState.ISSUING in states:
        return Standing(True, False, "Its new tokens are still being issued.")
    if AccountState.ISSUE_FAILED in states:
        conditions = filter(
            None, map(status.condition, ["Granted"] if request.grant else ["Issued", "Granted"])
        )
        cause = next((one.message for one in conditions if one.status == "False"), "")
        return Standing(True, True, f"A new token could not be issued. {cause}".strip())
    return Standing(True, True, _AWAITING_PROVIDER if AccountState.AWAITING_PROVIDER in states else "")
