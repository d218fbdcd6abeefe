"""Words the `Issued` condition."""

from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339
from credhealer.core.facts import Subject
from credhealer.core.health import clean_up
from credhealer.core.models import Verdict
from credhealer.core.writes.webhook import WebhookState
from credhealer.remedies.accounts.decisions import PROVIDERS_PATIENCE, is_token_due
from credhealer.remedies.accounts.issued_token.outside_view import issued
from credhealer.remedies.accounts.issued_token.rules import Cause
from credhealer.remedies.accounts.messages import NOT_AN_ADMINISTRATOR, not_removed
from credhealer.remedies.accounts.source import AccountSource
from credhealer.remedies.accounts.state import Account, Now, TokenState, Tracked
from credhealer.workload.service_accounts import NameTaken
from credhealer.workload.tokens import AccountToken

ISSUING = Verdict(None, Reason.ISSUING, "A token is being requested from the workload cluster.")
AWAITING_PROVIDER = Verdict(
    False,
    Reason.ISSUE_FAILED,
    "The issued token was revoked. To get a new one, credhealer waits for the provider to write its token.",
)
PROVIDER_REFUSED = Verdict(
    False,
    Reason.ISSUE_FAILED,
    "The workload cluster refuses the provider's own token, so the issued token does not replace it. "
    "credhealer waits for the provider to write another.",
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


def not_issued(cause: Cause, why_unsupported: str) -> Verdict | None:
    if cause is Cause.UNSUPPORTED:
        return Verdict(False, Reason.CANNOT_ISSUE, why_unsupported)
    return _OBSTACLES.get(cause)


def kept(
    source: AccountSource, account: Account, serving: Tracked | None, is_in_place: bool, now: Now
) -> Verdict:
    """Returns the verdict on a Secret that should hold an issued token."""
    held, error, provider = account.held, account.ensuring.error, source.provider
    if account.is_denied:
        return Verdict(False, Reason.ISSUE_FAILED, NOT_AN_ADMINISTRATOR)
    if held and held.is_usable(now) and is_in_place:
        is_late = now.wall > held.renewal_time + PROVIDERS_PATIENCE
        if is_late or (error and is_token_due(account, serving, now)):
            return _renewal_failing(held.token, account.ensuring.failure)
        return issued(held.token.end, bool(held.token.secret))
    if error or (held and held.state is TokenState.UNKNOWN and held.failure):
        reason = Reason.NAME_TAKEN if isinstance(error, NameTaken) else Reason.ISSUE_FAILED
        return Verdict(False, reason, str(error or (held and held.failure)))
    if provider and provider.is_in_secret and provider.is_refused:
        return PROVIDER_REFUSED
    return AWAITING_PROVIDER if held and account.waits_since else ISSUING


def withdrawing(subject: Subject, account: Account) -> Verdict:
    """Returns the verdict while a ServiceAccount remains whose token is no longer wanted."""
    if failure := not_removed(account, account.tracked):
        return failure
    if subject.holds_issued_token or not subject.credential:
        return _awaiting_token(clean_up.of_account(account.tracked[0].service_account.name))
    return WITHDRAWAL_PAUSED if subject.is_paused else DRAINING


def contested(webhook_state: WebhookState) -> Verdict:
    advice = {
        WebhookState.OFF: " To swap it inside those writes, set the chart's webhook.enabled=true.",
        WebhookState.PAUSED: " It did so in a loop, so the webhook leaves the Secret alone for now.",
    }
    message = "The provider writes so often that the issued token is in the Secret only now and then."
    return Verdict(False, Reason.CONTESTED, message + advice.get(webhook_state, ""))


def _renewal_failing(token: AccountToken, failure: str) -> Verdict:
    cause = failure or "The provider has written no token with which to renew it: see Fresh."
    ending = "is Secret-based and keeps working" if token.secret else f"ends at {rfc3339(token.end)}"
    message = f"The issued token {ending}, and has not been renewed. {cause}"
    return Verdict(False, Reason.RENEWAL_FAILING, message)


def _awaiting_token(command: str) -> Verdict:
    return Verdict(
        None,
        Reason.WITHDRAWING,
        "The issued token is being withdrawn, but the provider has yet to write its own token again. To "
        "revoke it now, which locks the Secret's readers out until the provider does, run in the workload "
        f"cluster: {command}",
    )


def unrecorded(command: str) -> Verdict:
    return Verdict(
        None,
        Reason.WITHDRAWING,
        "The token claims to be an issued one, but credhealer has no record of issuing it, and so does not "
        "contact its server. If this report was deleted or restored, wait for the provider's next token, and "
        f"then run in the workload cluster: {command}",
    )
