"""Issued tokens as `credhealer check` sees them."""

import math

from credhealer.core.api.reasons import Reason
from credhealer.core.extension.reader import Trait
from credhealer.core.facts import Subject
from credhealer.core.health.history import advance, recall
from credhealer.core.health.verdict import Assessment, StatusPart
from credhealer.core.models import Status
from credhealer.core.writes.webhook import WebhookState
from credhealer.remedies.accounts.issued_token import rules
from credhealer.remedies.accounts.issued_token.outside_view import seen_from_outside
from credhealer.remedies.inspector import Inspector

_EVERYWHERE = rules.Policy(is_on=True, selector=(), life=math.inf)


class AccountsInspector(Inspector):
    chart_value = "issuing.enabled"

    def status(self, subject: Subject, assessment: Assessment) -> StatusPart:
        previous = assessment.previous
        return StatusPart(
            {"Issued": seen_from_outside(subject, previous)},
            {"issuedToken": previous and previous.issued_token},
        )

    def could_heal(self, subject: Subject, status: Status, now: float) -> bool:
        """Returns whether the operator would give it an issued token, once any Error has been repaired."""
        credential, issued = subject.credential, status.condition("Issued")
        if issued and issued.reason == Reason.CANNOT_ISSUE:
            return False
        if not credential or credential.traits & (Trait.NO_VERIFICATION | Trait.CA_FILE):
            return False
        history = advance(recall(status), subject, now)
        return not rules.obstacle(subject, [], history, _EVERYWHERE, WebhookState.WORKING)


INSPECTOR = AccountsInspector
