"""Words the `Renewed` condition."""

from credhealer.core import names
from credhealer.core.account_tokens import AccountClaims
from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339, spelt
from credhealer.core.models import Verdict
from credhealer.workload import token_secrets
from credhealer.workload.client import WorkloadError

_USE_A_GRANT = (
    "Give its readers a CredentialGrant instead, whose spec.secrets selects a Secret that has an "
    "administrator's credential for this cluster."
)
_ANNOTATE = f"For Secret-based tokens, annotate the Secret with {names.TOKEN_TYPE_ANNOTATION}=SecretBased."
NOT_SEEN_TO_WORK = (
    "The server refuses the new credential, so the present one stays. A proxy may be in the way."
)
SEVERAL_STAY = (
    "It keeps several credentials that credhealer wrote. To see when each ends, and what to delete in its "
    "cluster, run `credhealer access` with the Secret's name."
)
NO_SERVER = (
    "It names no server. For Karmada, credhealer reads that from the member's Cluster, which takes the "
    "chart's discovery.enabled."
)

RENEWING = Verdict(None, Reason.RENEWING, "Its successor is being requested.")
NOT_ENABLED = Verdict(
    False, Reason.NOT_ENABLED, "Self-renewal is turned off. Set the chart's selfRenewal.enabled=true."
)
OBSERVING = Verdict(False, Reason.OBSERVE_ONLY, "The operator only observes, so it renews nothing.")
OPTED_OUT = Verdict(False, Reason.OPTED_OUT, f"The Secret is no longer labelled {names.RENEW_SELECTOR}.")
SECRET_GONE = Verdict(False, Reason.OPTED_OUT, "The Secret is gone. To forget it, delete this report.")
IMMUTABLE = Verdict(
    False, Reason.IMMUTABLE, "The Secret is immutable. Create it again without `immutable: true`."
)
NO_CREDENTIAL = Verdict(
    False, Reason.CANNOT_RENEW, "The Secret holds no credential that can be read: see Ready."
)


class Obstacle(WorkloadError):
    """A credential is not renewed, for a cause that has a reason of its own."""

    def __init__(self, reason: Reason, message: str, until: float = 0) -> None:
        super().__init__(message)
        self.reason = reason
        self.until = until  # on the wall clock, if only time or an edit of the Secret can change it


def cannot_renew(cause: str, advice: str = _USE_A_GRANT) -> Obstacle:
    return Obstacle(Reason.CANNOT_RENEW, f"{cause} {advice}".strip())


def too_many(most: int) -> Verdict:
    return Verdict(False, Reason.TOO_LARGE, f"The Secret holds over {most} credentials. Split it.")


def contested(writer: str, has_tried: bool) -> Verdict:
    what = "keeps replacing the credential that credhealer writes" if has_tried else "would undo any write"
    resume = (
        f" If it has stopped, remove the label {names.RENEW_LABEL} and set it again." if has_tried else ""
    )
    message = (
        f"{writer} {what}, so credhealer leaves the Secret alone. Give its readers a CredentialGrant whose "
        f"spec.secrets selects this Secret.{resume}"
    )
    return Verdict(False, Reason.CONTESTED, message)


def may_not_request_tokens(account: AccountClaims) -> Obstacle:
    rule = f"--verb=create --resource=serviceaccounts/token --resource-name={account.name}"
    return _not_permitted(account, "request a token for itself", rule, "")


def may_not_make_secrets(account: AccountClaims) -> Obstacle:
    caution = (
        f" That right would let it read every Secret in {account.namespace}, and sign in as any "
        "ServiceAccount there. A CredentialGrant needs no such right, so prefer one if you can."
    )
    rule = f"--verb={','.join(token_secrets.VERBS)} --resource=secrets"
    return _not_permitted(account, "make and delete the Secrets that hold its tokens", rule, caution)


def life_too_short(granted: float, end: float, may_be_secret_based: bool) -> Obstacle:
    until = end - granted / 2
    advice = (
        _ANNOTATE
        if may_be_secret_based
        else "To renew it sooner, raise the server's --service-account-max-token-expiration."
    )
    message = (
        f"The server grants tokens for at most {spelt(granted)}, and the present credential lasts until "
        f"{rfc3339(end)}. credhealer will replace it only at {rfc3339(until)}, and then every "
        f"{spelt(granted / 2)}. {advice}"
    )
    return Obstacle(Reason.LIFE_TOO_SHORT, message, until)


def failure(error: WorkloadError, expiry: float | None) -> Verdict:
    if isinstance(error, Obstacle):
        return Verdict(False, error.reason, str(error))
    if error.status == 401:
        message = "The server refuses the credential, so it cannot renew itself. Store one that works."
    else:
        message = f"It has not been renewed{f', and ends at {rfc3339(expiry)}' if expiry else ''}. {error}"
    return Verdict(False, Reason.RENEWAL_FAILING, message)


def renewed(renewal_time: float, capped_life: float | None) -> Verdict:
    """`capped_life` is given if the server grants the tokens of our account less than we ask for."""
    message = f"credhealer wrote it, and will replace it at {rfc3339(renewal_time)}."
    if capped_life:
        message += (
            f" The server grants tokens for only {spelt(capped_life)}, so an outage of the operator for half "
            f"of that can lock readers out. {_ANNOTATE}"
        )
    return Verdict(True, Reason.RENEWED, message)


def renewable(renewal_time: float) -> Verdict:
    message = (
        f"Unless its provider renews it by {rfc3339(renewal_time)}, "
        "credhealer will renew it with the CA's key."
    )
    return Verdict(True, Reason.RENEWABLE, message)


def _not_permitted(account: AccountClaims, what: str, rule: str, caution: str) -> Obstacle:
    namespace, name = account.namespace, account.name
    role = f"{name[:200]}-renews-itself"
    message = (
        f"The ServiceAccount {namespace}/{name} may not {what}.{caution} To allow it, run in its cluster: "
        f"kubectl create role {role} -n {namespace} {rule} && kubectl create rolebinding {role} "
        f"-n {namespace} --role={role} --serviceaccount={namespace}:{name}"
    )
    return Obstacle(Reason.NOT_PERMITTED, message)
