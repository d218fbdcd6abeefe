"""Tells from a Cluster's report how each of its grants stands."""

from enum import StrEnum

from credhealer.core.api.reasons import Reason
from credhealer.core.models import ReportedGrant

_UNDER_WAY = (Reason.ISSUING, Reason.PROVISIONING, Reason.REVOKING, Reason.WITHDRAWING)


class GrantState(StrEnum):
    READY = "Ready"
    PENDING = "Pending"
    FAILING = "Failing"


def grant_state(grant: ReportedGrant) -> GrantState:
    if grant.reason == Reason.GRANTED:
        return GrantState.READY
    return GrantState.PENDING if grant.reason in _UNDER_WAY else GrantState.FAILING
