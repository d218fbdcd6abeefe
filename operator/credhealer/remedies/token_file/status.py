"""The token file's part of a status: `Reloadable`, `InUse`, and the consumers that read the file."""

from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339
from credhealer.core.facts import Subject
from credhealer.core.health.readers import for_every_reader
from credhealer.core.health.verdict import Assessment, StatusPart
from credhealer.core.models import Verdict
from credhealer.remedies.token_file.copies import rules as copies
from credhealer.remedies.token_file.link import messages as link_messages
from credhealer.remedies.token_file.link.history import LinkHistory
from credhealer.remedies.token_file.link.rules import Decision, LinkContext, decide_link
from credhealer.remedies.token_file.usage.rules import Usage

_LINK_IS_OUT = (
    Reason.STRICT_CONSUMER,
    Reason.OPTED_OUT,
    Reason.MANAGED_BY_APPLY,
    Reason.UNSUPPORTED_CONSUMER,
    Reason.LINK_REFUSED,
)
_HEALED_FOR_NOW = " Running consumers stay healed until they next reconnect: see InUse."
_HEALED_DESPITE_GAPS = Verdict(
    True,
    Reason.LINKED,
    "Its producer removes the link faster than it may be put back, so the Secret has it only now and then. "
    "Running consumers reread the token file all the same. One that connects while the link is out will "
    "not, and InUse then says so.",
)
_NO_LINK_NEEDED = Verdict(
    True,
    Reason.NOT_NEEDED,
    "The Secret holds an issued token, so clients without a token file reconnect only when that ends.",
)
_ABOUT_THE_LINK = (
    Reason.STRICT_CONSUMER,
    Reason.NO_AGENT,
    Reason.UNSUPPORTED_CONSUMER,
    Reason.LINK_REFUSED,
    Reason.DISCONNECTED,
    Reason.MANAGED_BY_APPLY,
)


def decide(subject: Subject, assessment: Assessment, context: LinkContext) -> Decision:
    findings, history, _, now = assessment
    return decide_link(subject, findings, history, context, assessment.previous_condition("Reloadable"), now)


def token_file_status(
    subject: Subject, assessment: Assessment, context: LinkContext, usage: Usage
) -> StatusPart:
    history, in_use = context.history, usage.verdict
    reloadable = link_messages.reloadable(decide(subject, assessment, context), context.write_failure)
    # A client that connected while an intermittent link was there stays healed. So the condition follows what
    # the consumers do, and not the Secret's latest revision, which would make it flap.
    if (
        context.is_intermittent
        and reloadable.reason == Reason.CONTESTED
        and in_use
        and in_use.status is not None
    ):
        reloadable = _HEALED_DESPITE_GAPS if in_use.status else reloadable._replace(status=False)
    if usage.reason == Reason.RELOADING and reloadable.reason in _LINK_IS_OUT:
        reloadable = reloadable._replace(message=reloadable.message + _HEALED_FOR_NOW)
    if in_use and in_use.status:
        in_use = for_every_reader(in_use, subject, usage.consumers)
    fields = stored_fields(subject, history) | {
        "linkIsIntermittent": context.is_intermittent or None,
        "reconnectDueTime": usage.reconnect_due and rfc3339(usage.reconnect_due),
    }
    conditions = {"Reloadable": beside_issued_token(subject, reloadable), "InUse": in_use}
    return StatusPart(conditions, fields, usage.consumers, counts_expiries=bool(usage.verdict))


def beside_issued_token(subject: Subject, reloadable: Verdict) -> Verdict:
    """Returns `Reloadable`. A missing link is no fault while the Secret holds an issued token."""
    is_needless = subject.holds_issued_token and reloadable.reason in _ABOUT_THE_LINK
    return _NO_LINK_NEEDED if is_needless else reloadable


def stored_fields(subject: Subject, history: LinkHistory) -> dict[str, object]:
    """Returns the fields of the status from which the next leader recalls the link's history and copies."""
    failure = history.failure
    return {
        "copies": [copies.reported(copy) for copy in subject.copies] or None,
        "linkFailure": failure
        and {
            "phase": failure.phase,
            "image": failure.image or None,
            "retryEndTime": failure.until and rfc3339(failure.until),
        },
    }
