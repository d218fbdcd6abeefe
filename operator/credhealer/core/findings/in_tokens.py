"""The finding about a token that will end at a time that it does not state."""

from collections.abc import Iterator

from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Finding, Severity, Subject
from credhealer.core.producers import producer_of
from credhealer.core.unstated_ends import UnstatedEnd
from credhealer.core.upkeep import is_bound, writer_of

# Controllers get these from a cloud's API and keep replacing them, so they are a fault only if none does.
_ALSO_FROM_CONTROLLERS = (UnstatedEnd.GOOGLE, UnstatedEnd.DIGITALOCEAN)


def token_states_its_end(subject: Subject, now: float) -> Iterator[Finding]:
    kind = subject.credential and subject.credential.unstated_end
    if not kind or _is_replaced_in_time(subject, kind):
        return
    if is_bound(subject):
        remedy = (
            "Store a token that is bound to nothing, as `kubectl create token` gives, and have it renewed."
        )
        yield Finding(Reason.BOUND_TOKEN, Severity.WARNING, f"{kind.value} {remedy}")
    else:
        yield Finding(Reason.LOGIN_TOKEN, Severity.WARNING, f"{kind.value} {kind.remedy}")


def _is_replaced_in_time(subject: Subject, kind: UnstatedEnd) -> bool:
    if kind in _ALSO_FROM_CONTROLLERS:
        is_said_to_rotate = subject.secret and subject.secret.link_annotation == "always"
        return bool(is_said_to_rotate or subject.cluster_name or subject.producer or writer_of(subject))
    return kind is UnstatedEnd.OPENSHIFT and producer_of(subject.producer).renews_login_tokens
