"""Decides whether a cluster is healed. `status`, the metrics and the dashboard all go by this.

A cluster is healed when its kubeconfig is valid, a remedy is in effect, and Cluster API says that it is
connected. A remedy alone is not enough, because nobody benefits from it in a cluster that is not connected.
"""

from enum import StrEnum
from typing import NamedTuple

from credhealer.core.api.reasons import Reason
from credhealer.core.facts import AuthType
from credhealer.core.models import Status, Verdict

_TOKENS = (AuthType.EKS_TOKEN, AuthType.JWT, AuthType.OKE_TOKEN, AuthType.OPAQUE_TOKEN)
_UNSEEN = Verdict(None, Reason.NOT_OBSERVED, "The report does not say whether a remedy is in effect.")


class HealingState(StrEnum):
    HEALED = "Healed"
    UNHEALED = "Unhealed"
    UNKNOWN = "Unknown"
    NOT_NEEDED = "NotNeeded"  # its credential is no short-lived token
    NO_CREDENTIAL = "NoCredential"  # so nobody can tell yet whether it needs healing


class HealingRemedy(StrEnum):
    ISSUED_TOKEN = "IssuedToken"
    TOKEN_FILE = "TokenFile"


class Healing(NamedTuple):
    state: HealingState
    remedy: HealingRemedy | None = None  # which may be in effect although the cluster is not healed
    reason: str = ""  # why a cluster that needs healing is not healed
    message: str = ""

    @property
    def is_healed(self) -> bool:
        return self.state is HealingState.HEALED

    @property
    def is_outstanding(self) -> bool:
        """Whether the cluster needs healing, and is not known to be healed."""
        return self.state in (HealingState.UNHEALED, HealingState.UNKNOWN)


def healing_of(status: Status) -> Healing | None:
    """Returns how a cluster stands, or None if the report is of another Secret, such as a grant's."""
    if not _stands_for_a_cluster(status):
        return None
    remedy = _remedy_in_effect(status)
    if not (remedy or _has_short_lived_token(status)):
        return Healing(HealingState.NOT_NEEDED if status.auth_type else HealingState.NO_CREDENTIAL)
    if not (obstacles := _obstacles(status, remedy)):
        return Healing(HealingState.HEALED, remedy)
    is_certain = any(one.status is False for one in obstacles)
    state = HealingState.UNHEALED if is_certain else HealingState.UNKNOWN
    return Healing(state, remedy, obstacles[0].reason, obstacles[0].message)


def _stands_for_a_cluster(status: Status) -> bool:
    """Returns whether the Secret is a Cluster's, or one without a Cluster that has a token file."""
    # Before 0.3.0, no Secret was discovered.
    is_older = status.source is None and status.conditions and status.accounts is None
    return bool(status.condition("Connected") or status.condition("InUse") or is_older)


def _remedy_in_effect(status: Status) -> HealingRemedy | None:
    issued, token, in_use = status.condition("Issued"), status.issued_token, status.condition("InUse")
    if issued and issued.reason in (Reason.TOKEN_ISSUED, Reason.RENEWAL_FAILING):
        return HealingRemedy.ISSUED_TOKEN
    # The failure may be about a former account, while the present one's token is in the Secret.
    is_in_secret = token and token.fingerprint and token.expiration_time == status.expiration_time
    if issued and issued.reason == Reason.REVOKE_FAILED and is_in_secret:
        return HealingRemedy.ISSUED_TOKEN
    return HealingRemedy.TOKEN_FILE if in_use and in_use.status == "True" else None


def _has_short_lived_token(status: Status) -> bool:
    if status.auth_type is None:  # the Secret is missing or unreadable, so only its past tells
        return bool(status.rotates or status.issued_token)
    reloadable = status.condition("Reloadable")
    # A token that is being withdrawn needs no link either, but the provider's will.
    is_long_lived = reloadable and reloadable.reason == Reason.NOT_NEEDED and not status.issued_token
    return status.auth_type in _TOKENS and not is_long_lived


def _obstacles(status: Status, remedy: HealingRemedy | None) -> list[Verdict]:
    """Returns what keeps the cluster from being healed, starting with what to attend to first."""
    unmet = {one.type: one.verdict for one in status.conditions if one.status != "True"}
    ready, connected = unmet.get("Ready"), unmet.get("Connected")
    if connected and connected.status is False:
        return [ready or connected._replace(reason=Reason.DISCONNECTED), connected]
    if ready or remedy:
        return [one for one in (ready, connected) if one]
    causes = [unmet[type_] for type_ in ("Issued", "Reloadable", "InUse") if type_ in unmet]
    return sorted(causes, key=lambda one: one.reason != Reason.OPTED_OUT) or [_UNSEEN]
