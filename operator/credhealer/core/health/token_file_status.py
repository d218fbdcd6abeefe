"""The token file's part of a status: `Reloadable`, `InUse`, and the consumers that read the file."""

from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339
from credhealer.core.facts import Subject
from credhealer.core.health import link_messages
from credhealer.core.health.link_rules import Decision, LinkContext, decide_link
from credhealer.core.health.readers import for_every_reader
from credhealer.core.health.usage import Usage
from credhealer.core.health.verdict import Assessment, StatusPart
from credhealer.core.models import Verdict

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


def decide(subject: Subject, assessment: Assessment, context: LinkContext) -> Decision:
    findings, history, _, now = assessment
    return decide_link(subject, findings, history, context, assessment.previous_condition("Reloadable"), now)


def token_file_status(
    subject: Subject, assessment: Assessment, context: LinkContext, usage: Usage
) -> StatusPart:
    history, in_use = assessment.history, usage.verdict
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
    fields = {
        "linkIsIntermittent": context.is_intermittent or None,
        "expiriesSurvived": history.expiries_survived or (0 if usage.verdict else None),
        "reconnectDueTime": usage.reconnect_due and rfc3339(usage.reconnect_due),
    }
    return StatusPart({"Reloadable": reloadable, "InUse": in_use}, fields, usage.consumers)
