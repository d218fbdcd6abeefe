"""A report keeps only the reason of each grant, from which `status` and the metrics tell its state."""

from credhealer.core.health.grants import grant_state
from credhealer.core.models import ReportedGrant, Verdict
from credhealer.remedies.accounts.grant import messages
from credhealer.remedies.accounts.revocation import requests


def test_a_grant_is_pending_exactly_when_the_operators_verdict_is_unknown():
    named = (*vars(messages).values(), *vars(requests).values())
    verdicts = [one for one in named if isinstance(one, Verdict) and not one.status]

    states = {(one.status, grant_state(ReportedGrant(name="flux", reason=one.reason))) for one in verdicts}

    assert states == {(None, "Pending"), (False, "Failing")}
