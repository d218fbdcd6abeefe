"""Judges from a Secret alone whether self-renewal or a grant could take care of its credential.

Nothing here contacts a server, so whether the credential has the rights that it takes is not known.
"""

from enum import Enum, auto

from credhealer.core.api.reasons import Reason
from credhealer.core.extension.reader import Trait
from credhealer.core.extension.source import Maker
from credhealer.core.facts import AuthType, Subject, TokenType
from credhealer.core.unstated_ends import BY_BOUND_OBJECT

# credhealer connects with no kubeconfig that has one of these.
_UNSUPPORTED = (
    Trait.TOKEN_FILE
    | Trait.KEY_FILE
    | Trait.CA_FILE
    | Trait.EXEC
    | Trait.AUTH_PROVIDER
    | Trait.NO_VERIFICATION
    | Trait.PASSWORD
    | Trait.PROXY
    | Trait.IMPERSONATION
)
# The field manager of `kubectl apply --server-side`, which is more often a person than a loop.
_KUBECTL = "kubectl"


class Upkeep(Enum):
    """What could take care of a credential."""

    SELF_RENEWAL = auto()  # it gets its own successor, as long as it has not expired
    SIGNING = auto()  # self-renewal of a Cluster's own certificate, with the key of that Cluster's CA
    OTHER_CREDENTIAL = auto()  # self-renewal, once the Secret holds a ServiceAccount's token instead
    GRANT = auto()  # something else writes the Secret, or nothing may
    NONE = auto()


def upkeep_of(subject: Subject) -> Upkeep:
    secret, credential = subject.secret, subject.credential
    if not (secret and credential and _can_connect(subject)):
        return Upkeep.NONE
    if secret.source.maker is Maker.CLOSED or secret.granted or credential.issued_to:
        return Upkeep.NONE
    is_certificate = credential.auth_type is AuthType.CLIENT_CERTIFICATE
    if writer_of(subject) or secret.immutable:
        return Upkeep.GRANT
    if is_certificate and subject.cluster_name:
        has_other_ca = subject.authorities and set(subject.authorities).isdisjoint(credential.authorities)
        return Upkeep.NONE if has_other_ca else Upkeep.SIGNING
    return Upkeep.SELF_RENEWAL if is_certificate or credential.token_type else Upkeep.OTHER_CREDENTIAL


def writer_of(subject: Subject) -> str | None:
    """Returns what would put its own credential back after self-renewal, as far as the Secret shows."""
    if not (secret := subject.secret):
        return None
    source = secret.source
    if secret.owner and not (source.passive_owner and secret.owner_group == source.passive_owner):
        return secret.owner
    if secret.applied_by not in (None, _KUBECTL):
        return secret.applied_by
    # A Secret is also read by a tool's rules if one of that tool's objects merely names it.
    is_only_named = not source.margin and any(use.reader.name == source.name for use in subject.uses)
    return source.name if source.maker is not Maker.PERSON and not is_only_named else None


def never_expires(subject: Subject) -> bool:
    """Returns whether it holds a Secret-based token that credhealer is not replacing on a schedule."""
    credential = subject.credential
    if not credential or credential.auth_type is AuthType.CLIENT_CERTIFICATE:
        return False
    is_scheduled = credential.planned and (subject.grant or (subject.secret and subject.secret.renews))
    return credential.token_type is TokenType.SECRET_BASED and not (is_scheduled or credential.issued_to)


def is_bound(subject: Subject) -> bool:
    """Returns whether its token ends with a pod or a node, as a self-renewed successor would too."""
    return subject.credential is not None and subject.credential.unstated_end in BY_BOUND_OBJECT.values()


def renews_own_token(subject: Subject) -> bool:
    """Returns whether the Secret is labelled for self-renewal, and holds a token that can renew itself."""
    secret, credential = subject.secret, subject.credential
    is_labelled_token = secret and secret.renews and credential and credential.token_type
    return bool(is_labelled_token) and upkeep_of(subject) is Upkeep.SELF_RENEWAL


def _can_connect(subject: Subject) -> bool:
    credential = subject.credential
    if not credential or credential.traits & _UNSUPPORTED or credential.auth_type is AuthType.NONE:
        return False
    faults = {
        one.reason for _, part in subject.parts() if part.inspection for one in part.inspection.findings
    }
    if Reason.LOOPBACK_SERVER in faults and not subject.management_on_loopback:
        return False
    # Karmada keeps the address in another object, which a file may lack.
    return not credential.server or credential.server.startswith("https://")
