"""What a probe should expect of a credential's server, and the findings that follow from its result."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Finding, Severity, Subject
from credhealer.core.models import Verdict
from credhealer.core.producers import producer_of

# The reasons of `Reachable` that are a Warning, while that condition is not False.
PROBE_WARNINGS = (Reason.SERVER_CERTIFICATE_EXPIRING, Reason.NO_RIGHTS)
# Tools that renew a serving certificate by themselves do so with a fifth of its life or more left.
_WARNING_SHARE, _LONGEST_WARNING = 0.1, 30 * 86400
# Nobody renews a certificate with so short a life by hand, as OpenShift's 30 days or Let's Encrypt's 90.
_LONGEST_AUTOMATIC = 100 * 86400


def _usual_margin(life: float) -> float:
    return min(life * _WARNING_SHARE, _LONGEST_WARNING)


class Expectation(NamedTuple):
    asks_for_rights: bool = True
    # Where its reader works: in these namespaces, or with none in the whole cluster. None if that is unknown.
    namespaces: tuple[str, ...] | None = None
    # From the life of the server's certificate, how much of it should be left.
    margin: Callable[[float], float] = _usual_margin


def expectation_of(subject: Subject, within: float = 0) -> Expectation:
    """Returns what a probe of this credential should expect.

    `within` is the seconds of `--expires-within`. It applies only to a certificate that is renewed by hand.
    """
    secret, credential = subject.secret, subject.credential

    def margin(life: float) -> float:
        # Kamaji, for one, renews all its certificates on their last day.
        of_its_source = secret and secret.source.margin and secret.source.margin(life)
        when_overdue = of_its_source or producer_of(subject.producer).margin or math.inf
        return max(min(_usual_margin(life), when_overdue), within if life > _LONGEST_AUTOMATIC else 0)

    return Expectation(
        # A grant may give rights in any namespace, and its own condition reports on them.
        asks_for_rights=not (credential and credential.issued_to and not subject.cluster),
        namespaces=() if subject.cluster_name else secret.reader_namespaces if secret else None,
        margin=margin,
    )


def probe_findings(reachable: Verdict | None) -> Iterator[Finding]:
    if reachable and reachable.status is not False and reachable.reason in PROBE_WARNINGS:
        yield Finding(Reason(reachable.reason), Severity.WARNING, reachable.message)
