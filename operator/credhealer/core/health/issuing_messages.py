"""Words the `Issued` condition."""

from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339
from credhealer.core.facts import Subject
from credhealer.core.health.issuing_rules import Cause
from credhealer.core.models import Status, Verdict

ISSUING = Verdict(None, Reason.ISSUING, "A token is being requested from the workload cluster.")
AWAITING_PROVIDER = Verdict(
    False,
    Reason.ISSUE_FAILED,
    "The issued token was revoked. To get a new one, credhealer waits for the provider to write its token.",
)
CONTESTED = Verdict(
    False,
    Reason.CONTESTED,
    "The provider writes so often that the issued token is in the Secret only now and then. To swap it "
    "inside the provider's own writes, set the chart's webhook.enabled=true.",
)
DRAINING = Verdict(
    None,
    Reason.WITHDRAWING,
    "The issued token is being withdrawn. Its ServiceAccount is deleted once clients have had time to pick "
    "up the provider's token.",
)
WITHDRAWAL_PAUSED = Verdict(
    None,
    Reason.WITHDRAWING,
    "The issued token is being withdrawn. Its ServiceAccount stays for as long as the Cluster is paused.",
)
_APPLIED = Verdict(
    False,
    Reason.MANAGED_BY_APPLY,
    "The provider owns the key by server-side apply, so only the webhook can put an issued token there. "
    "Set the chart's webhook.enabled=true, and see that the webhook answers.",
)
# A cause that is absent here is somebody's choice, and gets no condition.
_OBSTACLES = {
    Cause.CLUSTER_UNKNOWN: Verdict(
        None, Reason.ISSUING, "The operator cannot list Clusters, so it neither issues nor withdraws a token."
    ),
    Cause.NOT_READY: Verdict(
        None, Reason.NOT_READY, "Only a valid kubeconfig gets an issued token: see Ready."
    ),
    Cause.NO_TOKEN: Verdict(True, Reason.NOT_NEEDED, "The user signs in with something other than a token."),
    Cause.LONG_LIVED: Verdict(
        True, Reason.NOT_NEEDED, "The provider's token lasts more than half as long as an issued one would."
    ),
    Cause.UNKNOWN_LIFE: Verdict(
        False,
        Reason.CANNOT_ISSUE,
        "The provider's token does not say when it ends, so an issued token might end sooner.",
    ),
    Cause.OWN_TOKEN_FILE: Verdict(
        False, Reason.CANNOT_ISSUE, "The user has a tokenFile of its own, which clients prefer to any token."
    ),
    Cause.IMMUTABLE: Verdict(
        False, Reason.IMMUTABLE, "The Secret is immutable. Have its producer create it without that."
    ),
    Cause.TOO_LARGE: Verdict(False, Reason.TOO_LARGE, "The Secret or its token is too large to be edited."),
    Cause.APPLIED: _APPLIED,
    Cause.AWAITING_WEBHOOK: _APPLIED,
}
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


def not_issued(cause: Cause) -> Verdict | None:
    return _OBSTACLES.get(cause)


def issued(end: float) -> Verdict:
    message = (
        f"The Secret holds a ServiceAccount token in place of the provider's. It ends at {rfc3339(end)}."
    )
    return Verdict(True, Reason.TOKEN_ISSUED, message)


def renewal_failing(end: float, failure: str) -> Verdict:
    cause = failure or "The provider has written no token with which to renew it: see Fresh."
    message = f"The issued token ends at {rfc3339(end)}, and has not been renewed. {cause}"
    return Verdict(False, Reason.RENEWAL_FAILING, message)


def awaiting_token(clean_up_command: str) -> Verdict:
    return Verdict(
        None,
        Reason.WITHDRAWING,
        "The issued token is being withdrawn, but the provider has yet to write its own token again. To "
        "revoke it now, which locks the Secret's readers out until the provider does, run in the workload "
        f"cluster: {clean_up_command}",
    )


def unrecorded(clean_up_command: str) -> Verdict:
    return Verdict(
        None,
        Reason.WITHDRAWING,
        "The token claims to be an issued one, but credhealer has no record of issuing it, and so does not "
        "contact its server. If this report was deleted or restored, wait for the provider's next token, and "
        f"then run in the workload cluster: {clean_up_command}",
    )


def withdrawal_failing(failure: str, clean_up_command: str) -> Verdict:
    return Verdict(
        False,
        Reason.REVOKE_FAILED,
        f"The issued token's ServiceAccount has not been deleted. {failure} To delete it by hand, run in the "
        f"workload cluster: {clean_up_command}",
    )


def seen_from_outside(subject: Subject, previous: Status | None) -> Verdict | None:
    """Returns `Issued` for `check`: the operator's last report, if the Secret agrees with it."""
    end = subject.credential and subject.credential.validity.end
    reported = previous and previous.condition("Issued")
    if reported and (reported.reason == Reason.TOKEN_ISSUED) <= subject.holds_issued_token:
        return reported.verdict
    return issued(end) if end and subject.holds_issued_token else None


def reloadable_beside(issued: Verdict | None, reloadable: Verdict | None) -> Verdict | None:
    """Returns `Reloadable`. A missing link is no fault while an issued token does its job."""
    is_healed = issued and issued.reason in (Reason.TOKEN_ISSUED, Reason.RENEWAL_FAILING)
    return (
        _NO_LINK_NEEDED if is_healed and reloadable and reloadable.reason in _ABOUT_THE_LINK else reloadable
    )
