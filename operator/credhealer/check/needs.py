"""Works out what each credential needs from credhealer. `recommendation` puts that into words."""

from enum import Enum, auto

from credhealer.check.rows import Row
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import AuthType
from credhealer.core.health import freshness
from credhealer.core.health.freshness import lifetime
from credhealer.core.health.history import SHORT_LIFE, advance, opts_out, recall
from credhealer.core.producers import secrets_producer
from credhealer.core.sources import argo_cd, istio
from credhealer.core.subjects import mirror

# An issued token must last twice as long as the provider's. With this life, every short-lived token gets one.
LONGEST_TOKEN_LIFE = 2 * SHORT_LIFE
_ISSUING_FAILS = (Reason.ISSUE_FAILED, Reason.NAME_TAKEN, Reason.WRITE_FAILED)
# The reasons of `Reloadable` that the sidecar or the webhook clears.
_CURABLE = (
    Reason.NO_AGENT,
    Reason.OBSERVE_ONLY,
    Reason.NOT_READY,
    Reason.AWAITING_ROTATION,
    Reason.MANAGED_BY_APPLY,
    Reason.CONTESTED,
)


class Need(Enum):
    """What one credential needs from credhealer, in the order of printing."""

    ISSUED_TOKEN = auto()
    MOVE = auto()  # from a link that works to an issued token, before Cluster API is upgraded
    TOKEN_FILE = auto()  # it can get no issued token
    GRANT = auto()
    ATTENTION = auto()  # its token is short-lived, and no Helm value alone heals it
    NO_REMEDY = auto()  # its token is short-lived, in a kind of Secret that credhealer only reports on
    UNKNOWN = auto()
    LINKED = auto()  # it is healed by a link, and can get no issued token
    HEALED = auto()
    NOTHING = auto()


def need_of(row: Row, now: float) -> Need:
    """Returns what one credential needs, going by its facts and by the reasons of its conditions."""
    subject, secret, credential = row.subject, row.subject.secret, row.subject.credential
    if secret and secret.source is mirror.SOURCE:
        return Need.NOTHING  # its source has a row of its own
    if not (secret and credential):
        return Need.UNKNOWN
    if subject.holds_issued_token and not row.is_reported:
        return Need.ISSUED_TOKEN  # an uninstall left it there, and nothing renews it
    if subject.holds_issued_token or secret.granted:
        return Need.HEALED if row.is_ready else Need.ATTENTION
    is_short_lived = _is_short_lived(row, now)
    if is_short_lived is None:
        return Need.UNKNOWN if subject.cluster_name else Need.NOTHING
    if not is_short_lived:
        return Need.NOTHING
    if secret.source.name in (argo_cd.SOURCE.name, istio.SOURCE.name):
        return Need.GRANT
    reloadable = row.status.condition("Reloadable")
    # Without the operator's report, `Reloadable` is Unknown for a linked Secret.
    is_linked = bool(
        reloadable and (reloadable.status == "True" or (credential.has_link and reloadable.status != "False"))
    )
    if (issued := row.status.condition("Issued")) and issued.reason in _ISSUING_FAILS:
        return Need.ATTENTION  # issuing is on already
    if row.could_be_healed_by("accounts", now):
        return Need.MOVE if is_linked else Need.ISSUED_TOKEN
    if is_linked:
        return Need.ATTENTION if not row.is_ready else Need.LINKED if subject.cluster_name else Need.HEALED
    if not subject.cluster_name:
        return Need.NO_REMEDY
    is_curable = not reloadable or reloadable.reason in _CURABLE
    if opts_out(subject, recall(row.status)) or not (
        is_curable and row.could_be_healed_by("token_file", now)
    ):
        return Need.ATTENTION
    is_contested = reloadable is not None and reloadable.reason == Reason.CONTESTED
    return Need.ATTENTION if credential.has_link and not is_contested else Need.TOKEN_FILE


def providers_life(row: Row, now: float) -> float | None:
    """Returns how many seconds the provider's token lasts, as the operator will judge it."""
    return freshness.providers_life(row.subject, advance(recall(row.status), row.subject, now))


def needs_webhook_for_a_link(row: Row) -> bool:
    """Returns whether the Secret's producer would undo, or conflict with, a separate write by credhealer."""
    secret = row.subject.secret
    return bool(
        (secret and secret.applied_by)
        or secrets_producer(row.subject).watches_its_secret
        or any(condition.reason == Reason.CONTESTED for condition in row.status.conditions)
    )


def _is_short_lived(row: Row, now: float) -> bool | None:
    """Returns whether the credential is a token that rotates or lasts a day at most. None means unknown."""
    credential, producer = row.subject.credential, secrets_producer(row.subject)
    if not (credential and credential.has_inline_token):
        return False
    if credential.auth_type is AuthType.CLIENT_CERTIFICATE:
        return False
    start, end = lifetime(row.subject, recall(row.status))
    if life := end - (start or now) if end else producer.token_life:
        return life <= SHORT_LIFE
    return True if row.status.rotates or producer.period else None
