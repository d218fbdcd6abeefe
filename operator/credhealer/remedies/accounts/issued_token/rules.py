"""Decides whether a Cluster's Secret gets an issued token. `messages` explains why."""

from enum import Enum, auto
from typing import NamedTuple

from credhealer.core.api.selectors import Selector, matches
from credhealer.core.facts import AuthType, Finding, Severity, Subject
from credhealer.core.health.freshness import providers_life
from credhealer.core.health.history import History, opts_out
from credhealer.core.limits import LARGEST_EDITED_SECRET
from credhealer.core.producers import secrets_producer
from credhealer.core.writes.webhook import WebhookState
from credhealer.remedies.accounts.settings import AccountSettings


class Policy(NamedTuple):
    """What the operator's flags ask for."""

    is_on: bool
    selector: Selector
    life: float


def policy_of(settings: AccountSettings) -> Policy:
    return Policy(settings.issue_tokens, settings.issue_selector, settings.issued_token_life)


class Cause(Enum):
    """Why a Secret gets no issued token."""

    NO_CLUSTER = auto()
    CLUSTER_UNKNOWN = auto()
    NOT_SELECTED = auto()
    OPTED_OUT = auto()
    NOT_READY = auto()
    NO_TOKEN = auto()
    LONG_LIVED = auto()
    UNKNOWN_LIFE = auto()
    OWN_TOKEN_FILE = auto()
    IMMUTABLE = auto()
    TOO_LARGE = auto()
    APPLIED = auto()
    AWAITING_WEBHOOK = auto()
    UNSUPPORTED = auto()  # credhealer does not connect with such a kubeconfig


# These may pass, or leave us no safe way to act. After any other cause, our ServiceAccount is deleted.
# `clusterctl move` deletes a Cluster here while its token is in use over there.
KEEPS_THE_ACCOUNT = (
    Cause.NO_CLUSTER,
    Cause.CLUSTER_UNKNOWN,
    Cause.NOT_READY,
    Cause.AWAITING_WEBHOOK,
)


def outlasts_provider(token_end: float, subject: Subject, history: History, now: float) -> bool:
    """Returns whether a token with that end may replace the provider's."""
    stated = history.provided and history.provided.end
    return token_end >= (stated or now + secrets_producer(subject).token_life)


def obstacle(
    subject: Subject, findings: list[Finding], history: History, policy: Policy, webhook_state: WebhookState
) -> Cause | None:
    """Returns the first reason not to issue a token, or None if there is none."""
    cluster, secret, credential = subject.cluster, subject.secret, subject.credential
    if not cluster:
        return Cause.NO_CLUSTER
    if cluster.is_assumed:
        return Cause.CLUSTER_UNKNOWN
    if not (policy.is_on and matches(policy.selector, dict(cluster.all_labels))):
        return Cause.NOT_SELECTED
    is_self_renewed = (
        secret and secret.renews and credential and credential.token_type and not credential.issued_to
    )
    if opts_out(subject, history) or is_self_renewed:
        return Cause.OPTED_OUT
    if not (secret and credential) or (findings and findings[0].severity is Severity.ERROR):
        return Cause.NOT_READY
    # A server goes by a client certificate, even beside a token.
    if (
        not credential.has_inline_token
        or credential.spare
        or credential.auth_type is AuthType.CLIENT_CERTIFICATE
    ):
        return Cause.NO_TOKEN
    life, is_issued = providers_life(subject, history), subject.holds_issued_token
    if life is None and not is_issued:
        return Cause.UNKNOWN_LIFE
    # Our token is renewed at half of its life, and must outlast the provider's until then.
    if life and life > policy.life / 2:
        return Cause.LONG_LIVED
    if not credential.token_file_name:
        return Cause.OWN_TOKEN_FILE
    if secret.immutable:
        return Cause.IMMUTABLE
    if secret.size > LARGEST_EDITED_SECRET or credential.is_token_too_long:
        return Cause.TOO_LARGE
    if secret.applied_by and not webhook_state.carries_edit(is_issued):
        return Cause.APPLIED if webhook_state is WebhookState.OFF else Cause.AWAITING_WEBHOOK
    return None
