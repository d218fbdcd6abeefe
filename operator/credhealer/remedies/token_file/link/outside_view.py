"""Works out `Reloadable` without seeing the agents, as `credhealer check` must."""

import posixpath

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Subject
from credhealer.core.health.verdict import Assessment
from credhealer.core.link import is_our_link
from credhealer.core.models import Verdict
from credhealer.core.writes.webhook import WebhookState
from credhealer.remedies.token_file.consumers.state import AgentState, Coverage
from credhealer.remedies.token_file.link.history import LinkHistory
from credhealer.remedies.token_file.link.messages import reloadable
from credhealer.remedies.token_file.link.rules import LinkContext, decide_link

_ONLY_THE_OPERATOR_KNOWS = (
    Reason.LINKED,
    Reason.NO_AGENT,
    Reason.AGENT_STUCK,
    Reason.STRICT_CONSUMER,
    Reason.UNSUPPORTED_CONSUMER,
    Reason.DISCONNECTED,
    Reason.CONTESTED,
    Reason.TOKEN_FILE_WITHHELD,
    Reason.TOO_LARGE,
    Reason.OBSERVE_ONLY,
    Reason.WRITE_FAILED,
)


def reloadable_from_outside(subject: Subject, assessment: Assessment, link_history: LinkHistory) -> Verdict:
    """Goes by what the Secret itself shows, and for the rest by the operator's last report."""
    findings, history, previous, now = assessment
    credential, condition = subject.credential, previous and previous.condition("Reloadable")
    reported = condition.verdict if condition else None
    link = credential.token_file if credential else None
    is_linked = link is not None and is_our_link(link)
    folder = posixpath.dirname(link) if link and is_linked else names.DEFAULT_TOKEN_DIR
    # An applied key is linked by the webhook alone, and only the operator knows how that stands.
    webhook_state = WebhookState.UNPROVEN if is_linked else WebhookState.OFF
    no_agents = LinkContext(
        False, folder, Coverage(AgentState.NONE), webhook_state=webhook_state, history=link_history
    )
    evident = reloadable(decide_link(subject, findings, history, no_agents, None, now))
    if reported and reported.reason == evident.reason == Reason.MANAGED_BY_APPLY:
        return reported
    if reported and reported.reason == evident.reason == Reason.TOKEN_FILE_WITHHELD:
        return reported
    if evident.reason != Reason.NO_AGENT:
        return evident
    is_still_so = reported and (
        is_linked or reported.reason != Reason.LINKED or (previous and previous.link_is_intermittent)
    )
    if reported and is_still_so and reported.reason in _ONLY_THE_OPERATOR_KNOWS:
        return reported
    message = "It is linked, but only the operator can tell whether an agent is alive."
    return Verdict(None, Reason.NO_AGENT, message) if is_linked else evident
