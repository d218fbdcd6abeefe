"""Lists what expires before a given time, for `credhealer check --expires-within`."""

from collections.abc import Iterator
from typing import NamedTuple

from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339
from credhealer.core.facts import AuthType, Finding, Severity, Subject
from credhealer.core.health.freshness import lifetime
from credhealer.core.health.history import SHORT_LIFE, History
from credhealer.core.upkeep import renews_own_token

_AUTHORITY = "certificate authority"


class Ending(NamedTuple):
    moment: float
    what: str
    which: str  # of a Secret's credentials
    is_routine: bool = (
        False  # a token that is short-lived or ours, and that something renews: Fresh judges it
    )

    @property
    def is_of_authority(self) -> bool:
        return self.what == _AUTHORITY

    def finding(self) -> Finding:
        message = f"{self.which}The {self.what} ends at {rfc3339(self.moment)}. Renew it before that."
        return Finding(Reason.EXPIRES_SOON, Severity.WARNING, message)


def endings(subject: Subject, history: History, until: float) -> Iterator[Ending]:
    """Yields each token, certificate and CA that expires by `until`, including those already expired."""
    if subject.has_lost_its_grant:
        return
    has_habits = subject.secret and subject.secret.source.margin
    is_renewed = bool(
        subject.producer or subject.cluster_name or subject.grant or history.rotates or has_habits
    )
    for which, part in subject.parts():
        if not (credential := part.credential):
            continue
        kinds, (start, end) = ["token", "client certificate"], lifetime(part, history)
        is_certificate = credential.auth_type is AuthType.CLIENT_CERTIFICATE
        is_short = bool(start and end and end - start <= SHORT_LIFE)
        # In a Cluster's Secret, these are the dates of the provider's token, and not of the issued one.
        is_ours = bool(credential.issued_to) and not part.holds_issued_token
        is_kept_fresh = ((is_short or is_ours) and is_renewed) or renews_own_token(part)
        for moment, what, is_routine in (
            (end, kinds[is_certificate], is_kept_fresh and not is_certificate),
            (credential.spare and credential.spare.end, kinds[not is_certificate], False),
            (credential.ca_validity.end, _AUTHORITY, False),
        ):
            if moment is not None and moment <= until:
                yield Ending(moment, what, which, is_routine)
