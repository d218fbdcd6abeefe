"""Words the `Reloadable` condition for each decision that `link_rules` makes."""

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import LinkPhase
from credhealer.core.health.history import link_policy
from credhealer.core.limits import LARGEST_EDITED_SECRET
from credhealer.core.models import Verdict
from credhealer.core.producers import secrets_producer
from credhealer.core.writes.webhook import WebhookState
from credhealer.remedies.token_file.consumers.versions import ISSUE_TOKENS
from credhealer.remedies.token_file.link.rules import Action, Cause, Decision, RuleInput

LINKED = Verdict(True, Reason.LINKED, "The Secret names a token file, which an agent keeps fresh.")
WEBHOOK_ADVICE = {
    WebhookState.WORKING: "",
    WebhookState.OFF: "To heal it inside its producer's own writes, set the chart's webhook.enabled=true.",
    WebhookState.UNPROVEN: (
        "The webhook will link it inside its producer's own writes, once it is seen to work."
    ),
    WebhookState.FAILING: (
        "The webhook would link it inside its producer's own writes, but does not answer: see the log."
    ),
    WebhookState.PAUSED: (
        "Its producer rewrote it in a loop when the webhook linked it, so it stays unlinked for now."
    ),
    WebhookState.OUT_OF_SCOPE: (
        "The webhook (webhook.enabled), which would avoid that, takes only Clusters' Secrets."
    ),
}
_TO_FORCE = f"To give it a token file now, annotate the Secret with {names.LINK_ANNOTATION}=always."
_ISSUE_INSTEAD = f"To heal every reader without a token file, {ISSUE_TOKENS}. "
_NOT_SOUND = "Only a valid kubeconfig gets a token file: see Ready."

_FIXED = {
    Cause.NOT_READY: Verdict(False, Reason.NOT_READY, _NOT_SOUND),
    Cause.NOT_READ: Verdict(None, Reason.NOT_READY, _NOT_SOUND),
    Cause.OWN_TOKEN_FILE: Verdict(
        False, Reason.OPTED_OUT, "The user has a tokenFile of its own, which is left alone."
    ),
    Cause.NO_TOKEN: Verdict(True, Reason.NOT_NEEDED, "There is no inline token to reload."),
    Cause.NOT_A_SECRET: Verdict(
        False,
        Reason.OBSERVE_ONLY,
        "Only a Secret can get a token file. To keep a file current from a Secret, use `credhealer export`.",
    ),
    Cause.GRANTED: Verdict(
        True,
        Reason.NOT_NEEDED,
        "credhealer renews the token for a CredentialGrant, at half of its life, so it needs no token file.",
    ),
    Cause.SELF_RENEWED: Verdict(
        True, Reason.NOT_NEEDED, "The Secret is labelled for self-renewal, so it needs no token file."
    ),
    Cause.LONG_LIVED: Verdict(True, Reason.NOT_NEEDED, "The token lasts for more than a day."),
    Cause.REPORTED_ONLY: Verdict(
        False,
        Reason.OPTED_OUT,
        "Secrets of this kind get no token file. They are only reported on, unless they are labelled for "
        "self-renewal or handed to a grant.",
    ),
    Cause.TOKEN_TOO_LONG: Verdict(
        False, Reason.TOO_LARGE, "The token is too long for an agent to keep: see Ready."
    ),
    Cause.IMMUTABLE: Verdict(
        False, Reason.IMMUTABLE, "The Secret is immutable. Have its producer create it without that."
    ),
    Cause.SECRET_TOO_LARGE: Verdict(
        False,
        Reason.TOO_LARGE,
        f"The Secret holds more than {LARGEST_EDITED_SECRET // 1024} KiB, so a link could take its "
        "producer's next write over the limit of 1 MiB. Move its other keys to another Secret.",
    ),
    Cause.OBSERVING: Verdict(
        False,
        Reason.OBSERVE_ONLY,
        "The operator only observes. Set its mode to heal to give this Secret a token file.",
    ),
    Cause.DISCONNECTED: Verdict(
        False,
        Reason.DISCONNECTED,
        "Cluster API cannot connect to the cluster: see Connected. In case a token file is the cause, the "
        "Secret names none until Cluster API has connected.",
    ),
    Cause.CLUSTER_UNKNOWN: Verdict(
        None,
        Reason.NOT_REPORTED,
        "The operator cannot list Clusters, so it adds no tokenFile: this one's Cluster may have opted out.",
    ),
    Cause.OVER_SHARE: Verdict(
        False,
        Reason.TOO_LARGE,
        "An agent's memory is full, and this namespace uses the most of it, so some of its Secrets have "
        "no token file. Delete the Secrets that are not needed, or raise the chart's agent.resources.",
    ),
}


def reloadable(decision: Decision, write_failure: str = "") -> Verdict:
    """Returns the condition for the Secret as it stands. `write_failure` says why the decision is not met."""
    inputs = decision.inputs
    verdict = (
        _FIXED[decision.cause]
        if inputs is None or decision.cause in _FIXED
        else _explain(decision.cause, inputs)
    )
    # A client keeps its token through an agent's restart, which is not worth rewriting a fleet's statuses.
    if (
        inputs
        and inputs.previous
        and verdict.reason == Reason.NO_AGENT
        and inputs.context.coverage.is_restarting
    ):
        was_healed = inputs.is_linked and inputs.previous.reason == Reason.LINKED
        verdict = inputs.previous if was_healed or inputs.context.is_intermittent else verdict
    if write_failure and decision.action is not Action.LINK:
        message = f"The tokenFile should be removed ({verdict.reason}), but is still there. {write_failure}"
        return Verdict(False, Reason.WRITE_FAILED, message)
    return verdict


def _explain(cause: Cause, inputs: RuleInput) -> Verdict:
    context, coverage = inputs.context, inputs.context.coverage
    match cause:
        case Cause.OPTED_OUT:
            return Verdict(False, Reason.OPTED_OUT, _how_it_opted_out(inputs))
        case Cause.WITHHELD:
            return Verdict(False, Reason.TOKEN_FILE_WITHHELD, _why_it_is_withheld(inputs))
        case Cause.NOT_A_CLUSTERS:
            return Verdict(
                False,
                Reason.OPTED_OUT,
                f"By default, only a Cluster's kubeconfig gets a token file. {_how_to_force(inputs)}",
            )
        case Cause.AWAITING_ROTATION:
            message = "The token does not say when it expires, so it gets a token file once it has rotated."
            return Verdict(False, Reason.AWAITING_ROTATION, f"{message} {_how_to_force(inputs)}")
        case Cause.APPLIED:
            message = (
                f"{inputs.secret.applied_by} owns the key by server-side apply, so its next apply would "
                "conflict with credhealer's tokenFile, or remove it. Consumers reconnect at each expiry. "
                f"{WEBHOOK_ADVICE[context.webhook_state]}"
            )
            return Verdict(False, Reason.MANAGED_BY_APPLY, message)
        case Cause.STRICT_READER:
            return Verdict(False, Reason.STRICT_CONSUMER, _who_rejects_it(inputs))
        case Cause.STRICT_READER_OF_COPY:
            return Verdict(False, Reason.STRICT_CONSUMER, _who_rejects_a_copy(inputs))
        case Cause.REFUSING_VERSION:
            return Verdict(False, Reason.UNSUPPORTED_CONSUMER, coverage.managers.refusal(inputs.subject))
        case Cause.UNKNOWN_VERSION:
            return Verdict(False, Reason.UNSUPPORTED_CONSUMER, coverage.managers.doubt(inputs.subject))
        case Cause.REFUSED:
            return Verdict(False, Reason.LINK_REFUSED, _why_it_seems_refused(inputs))
        case Cause.AGENT_STUCK:
            message = (
                f"The agent of the Lease {coverage.stuck} has stopped renewing it, so its files may be "
                "stale, and credhealer has removed the tokenFile. Read its log or delete its pod; if it is "
                "gone for good, delete the Lease."
            )
            return Verdict(False, Reason.AGENT_STUCK, message)
        case Cause.NO_AGENT | Cause.REPLACED_BY_ISSUED_TOKEN:
            message = coverage.gap or (
                f"Nothing heals this credential. To heal it with an issued token, {ISSUE_TOKENS}. If those "
                "are set, the condition Issued says what is wrong. To use a token file instead, add the "
                "agent sidecar: set consumers.clusterAPI.enabled=true, or run `credhealer agent` beside your "
                "controller, with the same --token-dir."
            )
            return Verdict(False, Reason.NO_AGENT, message)
        case Cause.AGENT_UNPROVEN:
            return _while_unproven(inputs)
        case Cause.READERS_UNKNOWN if reader := context.unlisted:
            kinds = " and ".join(f"{kind.name}s" for kind in reader.kinds)
            message = (
                f"{reader.name} may be installed, but its {kinds} cannot be listed, and one that reads "
                "this Secret would reject a link. Allow the operator to list and watch them."
            )
            return Verdict(None, Reason.STRICT_CONSUMER, message)
        case Cause.CONTESTED:
            return Verdict(False, Reason.NO_AGENT, coverage.gap) if coverage.gap else _contested(inputs)
    if not inputs.is_linked:
        return Verdict(
            False, Reason.WRITE_FAILED, context.write_failure or "The link has not been written yet."
        )
    if coverage.gap:
        return Verdict(False, Reason.NO_AGENT, coverage.gap)
    return LINKED._replace(
        message=f"{LINKED.message} {coverage.managers.upgrade_warning(inputs.subject)}".rstrip()
    )


def _why_it_seems_refused(inputs: RuleInput) -> str:
    failure = inputs.context.history.failure
    evidence = (
        "It started while the Secret named one, and then read no token file"
        if failure and failure.phase is LinkPhase.UNREAD
        else (
            "It could not connect while the Secret named one, connected without it, and soon failed again "
            "with it, though two outages in a row look the same"
        )
    )
    return (
        f"Cluster API seems to refuse a kubeconfig that names a token file. {evidence}. So the tokenFile "
        "stays out until Cluster API's image changes. To heal with an issued token instead, "
        f"{ISSUE_TOKENS}. To try the token file again, annotate the Cluster with "
        f"{names.LINK_ANNOTATION}=never, wait for the reason OptedOut, and remove the annotation."
    )


def _how_to_force(inputs: RuleInput) -> str:
    if inputs.webhook_keeps_link:
        return _TO_FORCE
    if secrets_producer(inputs.subject).watches_its_secret:
        return f"The controller of {inputs.secret.owner} watches this Secret, and would undo a link at once."
    if inputs.secret.applied_by:
        return f"{inputs.secret.applied_by} applies this Secret, and would conflict with a link or undo it."
    return _TO_FORCE


def _how_it_opted_out(inputs: RuleInput) -> str:
    if link_policy(inputs.subject, inputs.history) != "never":
        return f"{names.LINK_ANNOTATION} is not never, always or auto. Correct it."
    if inputs.secret.link_annotation or inputs.subject.cluster:
        return f"{names.LINK_ANNOTATION} is never. Remove the annotation to allow a link."
    return (
        "Its Cluster had opted out when it was deleted. To allow a link, annotate the Secret with "
        f"{names.LINK_ANNOTATION}=auto."
    )


def _why_it_is_withheld(inputs: RuleInput) -> str:
    copy = next((copy for copy in inputs.subject.copies if copy.is_redirected), None)
    if copy is None:
        return (
            "A copy of this Secret named its token file beside another server. A consumer may still be "
            "connected to that server, so its agent keeps no file. Restart the consumers' pods."
        )
    agents = (
        "The agents have withdrawn the file, so consumers reconnect at each expiry."
        if inputs.is_withheld
        else "No agent has yet confirmed that it has withdrawn the file. Agents before 0.3.0 never do."
    )
    return (
        f"The Secret {copy.key} names this Secret's token file beside another server. {agents} "
        "Delete that Secret, and then restart the consumers."
    )


def _who_rejects_it(inputs: RuleInput) -> str:
    uses = inputs.subject.strict_readers
    reader, others = uses[0].reader, f" (and {len(uses) - 1} more)" if len(uses) > 1 else ""
    if not uses[0].reference:
        return (
            f"{reader.name} finds this Secret by its label, and rejects any tokenFile. "
            f"{_ISSUE_INSTEAD * bool(inputs.subject.cluster)}To allow a link, give {reader.name} a Secret of "
            "its own, and take its label off this one."
        )
    return (
        f"{uses[0].by}{others} reads this Secret, and {reader.name} rejects any tokenFile. "
        f"{_ISSUE_INSTEAD * bool(inputs.subject.cluster)}To allow a link, set its {reader.field} to "
        f"{inputs.secret.name}{names.MIRROR_SUFFIX}, a copy that credhealer keeps (its readers depend on the "
        "operator being up)."
    )


def _who_rejects_a_copy(inputs: RuleInput) -> str:
    copies = [copy for copy in inputs.subject.copies if copy.rejected_by]
    others = f" (and {len(copies) - 1} more)" if len(copies) > 1 else ""
    return (
        f"The Secret {copies[0].key}{others} is a copy of this one. {copies[0].rejected_by} reads it, and "
        f"rejects any tokenFile. {_ISSUE_INSTEAD * bool(inputs.subject.cluster)}To allow a link, annotate "
        f"this Secret with {names.MIRROR_ANNOTATION}=true, have the copy made from "
        f"{inputs.secret.name}{names.MIRROR_SUFFIX}, and delete the old copy."
    )


def _while_unproven(inputs: RuleInput) -> Verdict:
    """After the operator restarts, the last condition stands until the agent's Lease shows otherwise."""
    standing = (Reason.AGENT_STUCK, Reason.NO_AGENT, *[Reason.LINKED] * inputs.is_linked)
    if inputs.previous and inputs.previous.reason in standing:
        return inputs.previous
    message = "An agent has a Lease, but has not been seen to renew it. If this lasts, read its log."
    return Verdict(None, Reason.NO_AGENT, message)


def _contested(inputs: RuleInput) -> Verdict:
    advice = WEBHOOK_ADVICE[inputs.context.webhook_state]
    if inputs.producer_reverts_link:
        message = (
            "Something removes the link as fast as it is written, so it is put back only now and then. "
            f"{advice or WEBHOOK_ADVICE[WebhookState.UNPROVEN]} Otherwise annotate the Secret with "
            f"{names.LINK_ANNOTATION}=never, or have its producer keep the user's tokenFile."
        )
        return Verdict(False, Reason.CONTESTED, message)
    message = (
        "Its producer writes so often that the Secret has the link only now and then. A consumer is healed "
        f"only if the link was there when it connected: see InUse. {advice}"
    )
    return Verdict(None, Reason.CONTESTED, message.rstrip())
