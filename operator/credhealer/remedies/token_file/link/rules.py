"""Decides whether a Secret is linked, which means that it gets a `tokenFile`. `messages` explains
why."""

import posixpath
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from credhealer.core.api.reasons import Reason
from credhealer.core.extension.reader import Reader
from credhealer.core.facts import CredentialFacts, Finding, SecretFacts, Severity, Subject
from credhealer.core.health.history import SHORT_LIFE, History, link_policy, opts_out
from credhealer.core.limits import LARGEST_EDITED_SECRET
from credhealer.core.models import Verdict
from credhealer.core.writes.webhook import WebhookState
from credhealer.remedies.token_file.consumers.state import AgentState, Coverage
from credhealer.remedies.token_file.link.history import LinkHistory
from credhealer.remedies.token_file.usage.reads import digest

# More than a link adds, so that the link itself never takes a Secret over that size.
_ROOM_FOR_A_LINK = 1024


class LinkContext(NamedTuple):
    """What the operator knows besides the Secret and its Cluster."""

    only_observes: bool
    token_dir: str
    coverage: Coverage
    unlisted: Reader | None = None  # one that rejects a link, and whose objects cannot be listed
    producer_reverts_link: bool = False  # it removes each link as soon as it sees it
    write_failure: str = ""
    webhook_state: WebhookState = WebhookState.OFF
    is_intermittent: bool = False  # the rate limit lets the Secret have its link only now and then
    history: LinkHistory = LinkHistory()


class Action(Enum):
    LINK = auto()
    KEEP = auto()  # add no link, but leave one that is right
    UNLINK = auto()


class Cause(Enum):
    """The rule that decided."""

    NOT_READY = auto()
    NOT_READ = auto()
    OWN_TOKEN_FILE = auto()
    NO_TOKEN = auto()
    NOT_A_SECRET = auto()
    GRANTED = auto()
    SELF_RENEWED = auto()
    LONG_LIVED = auto()
    REPORTED_ONLY = auto()
    OPTED_OUT = auto()
    WITHHELD = auto()
    TOKEN_TOO_LONG = auto()
    IMMUTABLE = auto()
    SECRET_TOO_LARGE = auto()
    NOT_A_CLUSTERS = auto()
    AWAITING_ROTATION = auto()
    APPLIED = auto()
    STRICT_READER = auto()
    STRICT_READER_OF_COPY = auto()
    OBSERVING = auto()
    REFUSING_VERSION = auto()
    REFUSED = auto()
    UNKNOWN_VERSION = auto()
    AGENT_STUCK = auto()
    DISCONNECTED = auto()
    REPLACED_BY_ISSUED_TOKEN = auto()
    NO_AGENT = auto()
    AGENT_UNPROVEN = auto()
    OVER_SHARE = auto()
    READERS_UNKNOWN = auto()
    CLUSTER_UNKNOWN = auto()
    CONTESTED = auto()
    ALLOWED = auto()


class RuleInput(NamedTuple):
    """What the rules look at."""

    subject: Subject
    secret: SecretFacts
    credential: CredentialFacts
    history: History
    context: LinkContext
    previous: Verdict | None
    is_linked: bool
    is_forced: bool  # by `credhealer.io/link: always`
    now: float

    @property
    def webhook_keeps_link(self) -> bool:
        """Whether the webhook will carry the link. A new leader leaves links alone until it has tested it."""
        return self.context.webhook_state.carries_edit(self.is_linked)

    @property
    def may_have_link(self) -> bool:
        """Whether it has a link, or there is an agent for one. If not, token files are simply not in use."""
        return self.credential.has_link or self.context.coverage.agents is not AgentState.NONE

    @property
    def is_withheld(self) -> bool:
        return digest(self.credential.token_file_name or "") in self.context.coverage.withheld

    @property
    def producer_reverts_link(self) -> bool:
        """Whether the producer removes each link in answer to it, and has used up our rate limit."""
        was_contested = self.previous is not None and self.previous.reason == Reason.CONTESTED
        return self.context.producer_reverts_link and (
            self.context.is_intermittent or was_contested or not self.is_linked
        )


class Decision(NamedTuple):
    action: Action
    cause: Cause
    inputs: RuleInput | None = None  # None if there is nothing that could be linked
    path: str | None = None  # the link that is right for this Secret


def _is_left_to_its_grant(inputs: RuleInput) -> bool:
    """A grant's Secret is linked only if its owner has both opted it in and asked for a link."""
    return inputs.subject.grant is not None and not (inputs.is_forced and inputs.secret.source.allows_links)


def _is_left_to_self_renewal(inputs: RuleInput) -> bool:
    """A Cluster's Secret is not, since Cluster API reconnects at each expiry unless it has a link."""
    is_self_renewed = inputs.secret.renews and inputs.credential.token_type is not None
    return is_self_renewed and not (
        inputs.subject.cluster_name or (inputs.is_forced and inputs.secret.selector)
    )


def _is_long_lived(inputs: RuleInput) -> bool:
    """A token that we renew has rotated without being short-lived."""
    start, end = inputs.credential.planned or inputs.credential.validity
    is_self_renewed = inputs.secret.renews and inputs.credential.token_type
    return (
        bool(is_self_renewed or not inputs.history.rotates)
        and end is not None
        and end - (start or inputs.now) > SHORT_LIFE
    )


def _is_too_large(inputs: RuleInput) -> bool:
    return inputs.secret.size - _ROOM_FOR_A_LINK * inputs.is_linked > LARGEST_EDITED_SECRET


def _is_only_observed(inputs: RuleInput) -> bool:
    """A link that another install has left beside a refusing version is a fault, even to an observer."""
    return inputs.context.only_observes and not (
        inputs.is_linked and inputs.context.coverage.managers.refusal(inputs.subject)
    )


def _is_replaced_by_issued_token(inputs: RuleInput) -> bool:
    """Returns whether the agents have gone for good, and an issued token has taken over from the link."""
    coverage = inputs.context.coverage
    return (
        inputs.subject.holds_issued_token
        and coverage.agents is AgentState.NONE
        and not coverage.is_restarting
    )


# The first rule that applies decides.
_RULES: tuple[tuple[Cause, Action, Callable[[RuleInput], object]], ...] = (
    (Cause.GRANTED, Action.UNLINK, _is_left_to_its_grant),
    (Cause.SELF_RENEWED, Action.UNLINK, _is_left_to_self_renewal),
    (Cause.LONG_LIVED, Action.UNLINK, _is_long_lived),
    (Cause.REPORTED_ONLY, Action.UNLINK, lambda c: not c.secret.source.allows_links),
    (Cause.OPTED_OUT, Action.UNLINK, lambda c: opts_out(c.subject, c.history)),
    (
        Cause.WITHHELD,
        Action.UNLINK,
        lambda c: c.is_withheld or any(one.is_redirected for one in c.subject.copies),
    ),
    (Cause.TOKEN_TOO_LONG, Action.UNLINK, lambda c: c.credential.is_token_too_long),
    (Cause.IMMUTABLE, Action.UNLINK, lambda c: c.secret.immutable),
    (Cause.SECRET_TOO_LARGE, Action.UNLINK, _is_too_large),
    (Cause.NOT_A_CLUSTERS, Action.UNLINK, lambda c: c.subject.cluster_name is None),
    (
        Cause.AWAITING_ROTATION,
        Action.UNLINK,
        lambda c: (c.credential.planned or c.credential.validity).end is None and not c.history.rotates,
    ),
    (Cause.APPLIED, Action.UNLINK, lambda c: c.secret.applied_by and not c.webhook_keeps_link),
    (Cause.STRICT_READER, Action.UNLINK, lambda c: c.subject.strict_readers),
    (Cause.STRICT_READER_OF_COPY, Action.UNLINK, lambda c: any(one.rejected_by for one in c.subject.copies)),
    (Cause.OBSERVING, Action.UNLINK, _is_only_observed),
    (Cause.REFUSING_VERSION, Action.UNLINK, lambda c: c.context.coverage.managers.refusal(c.subject)),
    (
        Cause.REFUSED,
        Action.UNLINK,
        lambda c: c.context.history.failure and c.context.history.failure.is_final,
    ),
    (
        Cause.UNKNOWN_VERSION,
        Action.UNLINK,
        lambda c: c.may_have_link and c.context.coverage.managers.doubt(c.subject),
    ),
    (Cause.AGENT_STUCK, Action.UNLINK, lambda c: c.context.coverage.agents is AgentState.STUCK),
    (
        Cause.DISCONNECTED,
        Action.UNLINK,
        lambda c: c.may_have_link and c.subject.cluster and c.subject.cluster.has_failed_to_connect,
    ),
    (Cause.REPLACED_BY_ISSUED_TOKEN, Action.UNLINK, _is_replaced_by_issued_token),
    (Cause.NO_AGENT, Action.KEEP, lambda c: c.context.coverage.agents is AgentState.NONE),
    (Cause.AGENT_UNPROVEN, Action.KEEP, lambda c: c.context.coverage.agents is AgentState.UNPROVEN),
    (Cause.OVER_SHARE, Action.KEEP, lambda c: c.context.coverage.is_over_share),
    (Cause.READERS_UNKNOWN, Action.KEEP, lambda c: c.context.unlisted and not c.is_linked),
    (
        Cause.CLUSTER_UNKNOWN,
        Action.KEEP,
        lambda c: c.subject.cluster and c.subject.cluster.is_assumed and not c.is_linked,
    ),
    (Cause.CONTESTED, Action.KEEP, lambda c: c.producer_reverts_link or c.context.is_intermittent),
)
# `credhealer.io/link: always` skips these.
_WAIVED_BY_FORCE = {
    Cause.LONG_LIVED,
    Cause.NOT_A_CLUSTERS,
    Cause.AWAITING_ROTATION,
    Cause.APPLIED,
    Cause.STRICT_READER,
    Cause.STRICT_READER_OF_COPY,
    Cause.READERS_UNKNOWN,
}


def decide_link(
    subject: Subject,
    findings: list[Finding],
    history: History,
    context: LinkContext,
    previous: Verdict | None,
    now: float,
) -> Decision:
    """Returns what should become of the link, and why. `previous` is the last `Reloadable` condition."""
    secret, credential = subject.secret, subject.credential
    if findings and findings[0].severity is Severity.ERROR:
        return Decision(Action.UNLINK, Cause.NOT_READY)
    if not credential:
        return Decision(Action.UNLINK, Cause.NOT_READ)
    if not credential.token_file_name:
        return Decision(
            Action.UNLINK, Cause.OWN_TOKEN_FILE if credential.has_inline_token else Cause.NO_TOKEN
        )
    if secret is None:
        return Decision(Action.UNLINK, Cause.NOT_A_SECRET)
    path = posixpath.join(context.token_dir, credential.token_file_name)
    is_linked, is_forced = credential.token_file == path, link_policy(subject, history) == "always"
    inputs = RuleInput(subject, secret, credential, history, context, previous, is_linked, is_forced, now)
    for cause, action, applies in _RULES:
        if applies(inputs) and not (is_forced and cause in _WAIVED_BY_FORCE):
            return Decision(action, cause, inputs, path)
    return Decision(Action.LINK, Cause.ALLOWED, inputs, path)


def needed_write(subject: Subject, decision: Decision | None) -> Action | None:
    """Returns LINK or UNLINK if the Secret differs from the decision. Pass None for one that has left our
    scope."""
    credential, secret = subject.credential, subject.secret
    if not (credential and secret) or secret.immutable:
        return None
    # One that has lost its label may be discovered, and still have the link that was made for it.
    was_ours = credential.token_file_name == posixpath.basename(credential.token_file or "")
    if not (secret.source.allows_links or (was_ours and secret.source.as_kubeconfig is None)):
        return None
    is_right = decision and credential.token_file == decision.path
    if decision and decision.action is Action.LINK:
        return None if is_right else Action.LINK
    is_kept = decision and decision.action is Action.KEEP and is_right
    return Action.UNLINK if credential.has_link and not is_kept else None
