"""The rules for when a Secret is linked, and the `Reloadable` condition that reports on them."""

import posixpath
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.consumers.reads import digest
from credhealer.core.consumers.state import AgentState, Coverage
from credhealer.core.extension.reader import Reader
from credhealer.core.facts import CredentialFacts, Finding, SecretFacts, Severity, Subject
from credhealer.core.health import trial
from credhealer.core.health.history import SHORT_LIFE, History, link_policy, opts_out
from credhealer.core.models import Verdict
from credhealer.core.producers import secrets_producer

LINKED = Verdict(True, Reason.LINKED, "The Secret names a token file, which an agent keeps fresh.")
_TO_FORCE = f"To link it now, annotate the Secret with {names.LINK_ANNOTATION}=always."
# The API server refuses a Secret of over 1 MiB. The margin is room for a producer's next write to grow.
LARGEST_LINKED_SECRET = (1024 - 64) * 1024
# More than a link adds, so that the link itself never takes a Secret over that size.
_ROOM_FOR_A_LINK = 1024


class Admission(Enum):
    """How the webhook stands for one Secret. Each value is the remedy of a rule that it does not waive."""

    WORKING = ""
    OFF = "To link it inside its producer's own writes, set the chart's webhook.enabled=true."
    UNPROVEN = "The webhook will link it inside its producer's own writes, once it is seen to work."
    FAILING = "The webhook would link it inside its producer's own writes, but does not answer: see the log."
    PAUSED = "Its producer rewrote it in a loop when the webhook linked it, so it stays unlinked for now."
    OUT_OF_SCOPE = "The webhook (webhook.enabled), which would avoid that, takes only Clusters' Secrets."


class LinkContext(NamedTuple):
    """What the operator knows besides the Secret and its Cluster."""

    observe: bool
    token_dir: str
    coverage: Coverage
    unlisted: Reader | None = None  # one that rejects a link, and whose objects cannot be listed
    budget_spent: bool = False  # on a producer that removes each link as soon as it sees it
    write_failure: str = ""
    admission: Admission = Admission.OFF
    is_intermittent: bool = False  # the rate limit lets the Secret have its link only now and then


class Action(Enum):
    LINK = auto()
    KEEP = auto()  # add no link, but leave one that is right
    UNLINK = auto()


class Plan(NamedTuple):
    action: Action
    verdict: Verdict
    path: str | None = None  # the link that is right for this Secret


class Case(NamedTuple):
    subject: Subject
    secret: SecretFacts
    credential: CredentialFacts
    history: History
    context: LinkContext
    previous: Verdict | None
    is_linked: bool
    is_forced: bool
    now: float


def _refuse(reason: Reason, message: str) -> Plan:
    return Plan(Action.UNLINK, Verdict(False, reason, message))


def _is_admitted(case: Case) -> bool:
    """A new leader leaves links as they are until it has tried the webhook."""
    admission = case.context.admission
    return admission is Admission.WORKING or (admission is Admission.UNPROVEN and case.is_linked)


def _how_to_force(case: Case) -> str:
    if _is_admitted(case):
        return _TO_FORCE
    if secrets_producer(case.subject).watches_its_secret:
        return f"The controller of {case.secret.owner} watches this Secret, and would undo a link at once."
    if case.secret.applied_by:
        return f"{case.secret.applied_by} applies this Secret, and would conflict with a link or undo it."
    return _TO_FORCE


def token_is_not_long_lived(case: Case) -> Plan | None:
    start, end = case.credential.validity
    if case.is_forced or case.history.rotates or end is None or end - (start or case.now) <= SHORT_LIFE:
        return None
    return Plan(Action.UNLINK, Verdict(True, Reason.NOT_NEEDED, "The token lasts for more than a day."))


def its_source_allows_links(case: Case) -> Plan | None:
    if case.secret.source.allows_links:
        return None
    return _refuse(Reason.OPTED_OUT, "Secrets of this kind are only reported on, and never written.")


def nobody_opted_out(case: Case) -> Plan | None:
    if not opts_out(case.subject, case.history):
        return None
    if link_policy(case.subject, case.history) != "never":
        message = f"{names.LINK_ANNOTATION} is not never, always, auto or trial. Correct it."
    elif case.secret.link_annotation or case.subject.cluster:
        message = f"{names.LINK_ANNOTATION} is never. Remove the annotation to allow a link."
    else:
        message = (
            "Its Cluster had opted out when it was deleted. To allow a link, annotate the Secret with "
            f"{names.LINK_ANNOTATION}=auto."
        )
    return _refuse(Reason.OPTED_OUT, message)


def secret_is_mutable(case: Case) -> Plan | None:
    if case.secret.immutable:
        return _refuse(Reason.IMMUTABLE, "The Secret is immutable. Have its producer create it without that.")
    return None


def secret_has_room_for_a_link(case: Case) -> Plan | None:
    if case.secret.size - _ROOM_FOR_A_LINK * case.is_linked <= LARGEST_LINKED_SECRET:
        return None
    return _refuse(
        Reason.TOO_LARGE,
        f"The Secret holds more than {LARGEST_LINKED_SECRET // 1024} KiB, so a link could take its "
        "producer's next write over the limit of 1 MiB. Move its other keys to another Secret.",
    )


def token_is_a_clusters_and_rotates(case: Case) -> Plan | None:
    if case.is_forced:
        return None
    if case.subject.cluster_name is None:
        return _refuse(
            Reason.OPTED_OUT, f"Only a Cluster's kubeconfig is linked unasked. {_how_to_force(case)}"
        )
    if case.credential.validity.end is None and not case.history.rotates:
        message = "The token does not say when it ends, so it is linked once it has rotated."
        return _refuse(Reason.AWAITING_ROTATION, f"{message} {_how_to_force(case)}")
    return None


def nobody_applies_the_key(case: Case) -> Plan | None:
    if case.is_forced or not case.secret.applied_by or _is_admitted(case):
        return None
    return _refuse(
        Reason.MANAGED_BY_APPLY,
        f"{case.secret.applied_by} owns the key by server-side apply, so its next apply would conflict with "
        f"a link, or undo it. Consumers reconnect at each expiry. {case.context.admission.value}",
    )


def no_reader_rejects_it(case: Case) -> Plan | None:
    uses = case.subject.strict_readers
    if case.is_forced or not uses:
        return None
    reader, others = uses[0].reader, f" (and {len(uses) - 1} more)" if len(uses) > 1 else ""
    if not uses[0].reference:
        return _refuse(
            Reason.STRICT_CONSUMER,
            f"{reader.name} finds this Secret by its label, and rejects any tokenFile. To allow a link, give "
            f"{reader.name} a Secret of its own, and take its label off this one.",
        )
    return _refuse(
        Reason.STRICT_CONSUMER,
        f"{uses[0].by}{others} reads this Secret, and {reader.name} rejects any tokenFile. To allow a link, "
        f"set its {reader.field} to {case.secret.name}{names.MIRROR_SUFFIX}, a copy that credhealer keeps "
        "(its readers depend on the operator being up).",
    )


def no_reader_of_a_copy_rejects_it(case: Case) -> Plan | None:
    copies = [copy for copy in case.subject.copies if copy.rejected_by]
    if case.is_forced or not copies:
        return None
    others = f" (and {len(copies) - 1} more)" if len(copies) > 1 else ""
    return _refuse(
        Reason.STRICT_CONSUMER,
        f"The Secret {copies[0].key}{others} is a copy of this one. {copies[0].rejected_by} reads it, and "
        f"rejects any tokenFile. To allow a link, annotate this Secret with {names.MIRROR_ANNOTATION}=true, "
        f"have the copy made from {case.secret.name}{names.MIRROR_SUFFIX}, and delete the old copy.",
    )


def no_copy_redirects_its_token(case: Case) -> Plan | None:
    is_withheld = digest(case.credential.token_file_name or "") in case.context.coverage.withheld
    if copy := next((copy for copy in case.subject.copies if copy.is_redirected), None):
        agents = (
            "The agents have withdrawn the file, so consumers reconnect at each expiry."
            if is_withheld
            else "No agent has yet confirmed that it has withdrawn the file. Agents before 0.3.0 never do."
        )
        return _refuse(
            Reason.TOKEN_FILE_WITHHELD,
            f"The Secret {copy.key} names this Secret's token file beside another server. {agents} "
            "Delete that Secret, and then restart the consumers.",
        )
    if is_withheld:
        return _refuse(
            Reason.TOKEN_FILE_WITHHELD,
            "A copy of this Secret named its token file beside another server. A consumer may still be "
            "connected to that server, so its agent keeps no file. Restart the consumers' pods.",
        )
    return None


def token_fits_an_agent(case: Case) -> Plan | None:
    if case.credential.is_token_too_long:
        return _refuse(Reason.TOO_LARGE, "The token is too long for an agent to keep: see Ready.")
    return None


def agents_have_room_for_it(case: Case) -> Plan | None:
    if case.context.coverage.is_over_share:
        message = (
            "An agent's memory is full, and this namespace uses the most of it, so some of its Secrets have "
            "no token file. Delete the Secrets that are not needed, or raise the chart's agent.resources."
        )
        return Plan(Action.KEEP, Verdict(False, Reason.TOO_LARGE, message))
    return None


def consumers_are_supported(case: Case) -> Plan | None:
    if objection := trial.objection(case.subject, case.history):
        return Plan(Action.UNLINK, objection)
    unsupported = not trial.is_on_trial(case.subject, case.history) and case.context.coverage.unsupported
    return _refuse(Reason.UNSUPPORTED_CONSUMER, unsupported) if unsupported else None


def writing_is_allowed(case: Case) -> Plan | None:
    if case.context.observe:
        return _refuse(
            Reason.OBSERVE_ONLY, "The operator only observes. Set its mode to heal to have this linked."
        )
    return None


def no_agent_is_stuck(case: Case) -> Plan | None:
    coverage = case.context.coverage
    if coverage.agents is not AgentState.STUCK:
        return None
    return _refuse(
        Reason.AGENT_STUCK,
        f"The agent of the Lease {coverage.stuck} has stopped renewing it, so its files may be stale and "
        "links are taken out. Read its log or delete its pod; if it is gone for good, delete the Lease.",
    )


def an_agent_is_alive(case: Case) -> Plan | None:
    coverage = case.context.coverage
    if coverage.agents is AgentState.NONE:
        message = coverage.gap or (
            "No agent keeps token files for this namespace. Wire a consumer: set the chart's "
            "consumers.clusterAPI.enabled=true, or run `credhealer agent` beside it, "
            "with the same --token-dir."
        )
        return Plan(Action.KEEP, Verdict(False, Reason.NO_AGENT, message))
    if coverage.agents is AgentState.UNPROVEN:
        # After a restart, what we said before stands until the Lease shows otherwise.
        standing = (
            (Reason.LINKED, Reason.AGENT_STUCK, Reason.NO_AGENT)
            if case.is_linked
            else (Reason.AGENT_STUCK, Reason.NO_AGENT)
        )
        if case.previous and case.previous.reason in standing:
            return Plan(Action.KEEP, case.previous)
        message = "An agent has a Lease, but has not been seen to renew it. If this lasts, read its log."
        return Plan(Action.KEEP, Verdict(None, Reason.NO_AGENT, message))
    return None


def strict_readers_are_known(case: Case) -> Plan | None:
    reader = case.context.unlisted
    if case.is_forced or case.is_linked or reader is None:
        return None
    kinds = " and ".join(f"{kind.name}s" for kind in reader.kinds)
    message = (
        f"{reader.name} may be installed, but its {kinds} cannot be listed, and one that reads "
        "this Secret would reject a link. Allow the operator to list and watch them."
    )
    return Plan(Action.KEEP, Verdict(None, Reason.STRICT_CONSUMER, message))


def the_link_lasts(case: Case) -> Plan | None:
    context = case.context
    was_contested = case.previous is not None and case.previous.reason == Reason.CONTESTED
    is_fought = context.budget_spent and (context.is_intermittent or was_contested or not case.is_linked)
    if not (is_fought or context.is_intermittent):
        return None
    if context.coverage.gap:
        return Plan(Action.KEEP, Verdict(False, Reason.NO_AGENT, context.coverage.gap))
    if is_fought:
        message = (
            "Something removes the link as fast as it is written, so it is put back only now and then. "
            f"{context.admission.value or Admission.UNPROVEN.value} Otherwise annotate the Secret with "
            f"{names.LINK_ANNOTATION}=never, or have its producer keep the user's tokenFile."
        )
        return Plan(Action.KEEP, Verdict(False, Reason.CONTESTED, message))
    message = (
        "Its producer writes so often that the Secret has the link only now and then. A consumer is healed "
        f"only if the link was there when it connected: see InUse. {context.admission.value}"
    )
    return Plan(Action.KEEP, Verdict(None, Reason.CONTESTED, message.rstrip()))


_RULES: tuple[Callable[[Case], Plan | None], ...] = (
    token_is_not_long_lived,
    its_source_allows_links,
    nobody_opted_out,
    no_copy_redirects_its_token,
    token_fits_an_agent,
    secret_is_mutable,
    secret_has_room_for_a_link,
    token_is_a_clusters_and_rotates,
    nobody_applies_the_key,
    no_reader_rejects_it,
    no_reader_of_a_copy_rejects_it,
    consumers_are_supported,
    writing_is_allowed,
    no_agent_is_stuck,
    an_agent_is_alive,
    agents_have_room_for_it,
    strict_readers_are_known,
    the_link_lasts,
)


def plan_link(
    subject: Subject,
    findings: list[Finding],
    history: History,
    context: LinkContext,
    previous: Verdict | None,
    now: float,
) -> Plan:
    """What should become of the link, and what `Reloadable` says of the Secret as it stands."""
    secret, credential = subject.secret, subject.credential
    is_broken = bool(findings) and findings[0].severity is Severity.ERROR
    if is_broken or not credential:
        message = "Only a sound kubeconfig is linked: see Ready."
        return Plan(Action.UNLINK, Verdict(False if is_broken else None, Reason.NOT_READY, message))
    if credential.has_inline_token and not credential.token_file_name:
        return _refuse(Reason.OPTED_OUT, "The user has a tokenFile of its own, which is left alone.")
    if not credential.token_file_name:
        return Plan(Action.UNLINK, Verdict(True, Reason.NOT_NEEDED, "There is no inline token to reload."))
    if secret is None:
        return _refuse(
            Reason.OBSERVE_ONLY, "Only a Secret can be linked. To follow one, use `credhealer export`."
        )
    path = posixpath.join(context.token_dir, credential.token_file_name)
    is_linked, is_forced = credential.token_file == path, link_policy(subject, history) == "always"
    case = Case(subject, secret, credential, history, context, previous, is_linked, is_forced, now)
    plan = next(filter(None, (rule(case) for rule in _RULES)), None) or _permit(case)
    # A client keeps its token through an agent's restart, which is not worth rewriting a fleet's statuses.
    is_passing = plan.verdict.reason == Reason.NO_AGENT and context.coverage.is_restarting
    if (
        is_passing
        and previous
        and (context.is_intermittent or (is_linked and previous.reason == Reason.LINKED))
    ):
        return Plan(plan.action, previous, path)
    return Plan(plan.action, plan.verdict, path)


def _permit(case: Case) -> Plan:
    if not case.is_linked:
        failure = case.context.write_failure or "The link has not been written yet."
        return Plan(Action.LINK, Verdict(False, Reason.WRITE_FAILED, failure))
    gap = case.context.coverage.gap
    return Plan(Action.LINK, Verdict(False, Reason.NO_AGENT, gap) if gap else LINKED)


def needed_write(subject: Subject, plan: Plan | None) -> Action | None:
    """With no plan, the Secret has left our scope."""
    credential, secret = subject.credential, subject.secret
    if not (credential and secret) or secret.immutable:
        return None
    # One that has lost its label may be discovered, and still have the link that was made for it.
    was_ours = credential.token_file_name == posixpath.basename(credential.token_file or "")
    if not (secret.source.allows_links or (was_ours and secret.source.as_kubeconfig is None)):
        return None
    is_right = plan and credential.token_file == plan.path
    if plan and plan.action is Action.LINK:
        return None if is_right else Action.LINK
    is_kept = plan and plan.action is Action.KEEP and is_right
    return Action.UNLINK if credential.has_link and not is_kept else None


def verdict_after_write(plan: Plan, write_failure: str) -> Verdict:
    """A link that should be out, and is not, matters more than the rule that wants it out."""
    if write_failure and plan.action is not Action.LINK:
        message = f"The link should come out ({plan.verdict.reason}), but is still there. {write_failure}"
        return Verdict(False, Reason.WRITE_FAILED, message)
    return plan.verdict
