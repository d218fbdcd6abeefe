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
from credhealer.core.upkeep import Upkeep, never_expires, upkeep_of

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
    GRANT_FROM_SECRET = auto()  # another writer's token is short-lived, or never expires
    SELF_RENEWAL = auto()
    NOT_RENEWING = auto()  # it is labelled for self-renewal, which cannot renew it
    ATTENTION = auto()  # its token is short-lived, and no Helm value alone heals it
    NO_REMEDY = auto()  # its token is short-lived, and neither self-renewal nor a grant could help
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
    if subject.holds_issued_token and row.reported is None:
        return Need.ISSUED_TOKEN  # an uninstall left it there, and nothing renews it
    if subject.holds_issued_token or secret.granted:
        return Need.HEALED if row.is_ready else Need.ATTENTION
    is_short_lived = _is_short_lived(row, now)
    # Cluster API reconnects at each expiry, however the token is renewed.
    if not (is_short_lived and subject.cluster_name) and (need := _need_of_upkeep(row, is_short_lived)):
        return need
    if is_short_lived is None:
        return Need.UNKNOWN if subject.cluster_name else Need.NOTHING
    if not is_short_lived:
        return Need.NOTHING
    if _rebuilds_caches(row):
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


def _need_of_upkeep(row: Row, is_short_lived: bool | None) -> Need | None:
    """Returns the need that concerns self-renewal or a grant from this Secret, or None if there is none."""
    subject, upkeep = row.subject, upkeep_of(row.subject)
    if subject.secret and subject.secret.renews:
        renewed = row.reported and row.reported.condition("Renewed")
        if renewed and renewed.reason not in (Reason.NOT_ENABLED, Reason.OBSERVE_ONLY):
            return Need.NOT_RENEWING if renewed.status == "False" else Need.HEALED
        return Need.SELF_RENEWAL if upkeep in (Upkeep.SELF_RENEWAL, Upkeep.SIGNING) else Need.NOT_RENEWING
    if upkeep is Upkeep.SIGNING:
        fresh = row.status.condition("Fresh")
        return Need.SELF_RENEWAL if fresh and fresh.reason == Reason.RENEWAL_OVERDUE else None
    is_rotated = freshness.is_rotated_by_another(subject, recall(row.status))
    if upkeep is Upkeep.SELF_RENEWAL and not is_rotated:
        return Need.SELF_RENEWAL if never_expires(subject) or not subject.cluster_name else None
    if upkeep is Upkeep.NONE or subject.cluster_name or (is_short_lived and _rebuilds_caches(row)):
        return None
    if not (is_short_lived or never_expires(subject)):
        return None
    if not (grants := row.reported and row.reported.grants):
        return Need.GRANT_FROM_SECRET
    return Need.HEALED if all(one.reason == Reason.GRANTED for one in grants) else Need.ATTENTION


def _rebuilds_caches(row: Row) -> bool:
    return row.subject.source_name in (argo_cd.SOURCE.name, istio.SOURCE.name)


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
    if credential.auth_type is AuthType.CLIENT_CERTIFICATE or credential.planned:
        return False
    start, end = lifetime(row.subject, recall(row.status))
    if life := end - (start or now) if end else producer.token_life:
        return life <= SHORT_LIFE
    return True if row.status.rotates or producer.period else None
