"""Whether a credential's producer renews it on time. Fresh turns False while there is still time to act."""

import statistics

from credhealer.core.facts import AuthType, CredentialFacts, Subject, Validity
from credhealer.core.history import INTERVALS_KEPT, SHORT_LIFE, History
from credhealer.core.models import Verdict
from credhealer.core.times import rfc3339

_YEAR = 365 * 24 * 3600
# 12 of an EKS token's 15 minutes: the AWS provider takes 11 at worst.
_TOKEN_SHARE = 0.8
# A producer that always renews late is given up to this share of a token's life.
_LATEST_TOKEN_SHARE = 0.95
# A month after kubeadm should have renewed a one-year certificate.
_CERTIFICATE_SHARE = 7 / 12
# Two rotations have been missed.
_PERIODS_OF_PATIENCE = 2.5
# Many providers rotate at each reconcile: seconds apart while busy, and then ten minutes apart.
_SLOWEST_RECONCILE = 12 * 60
# A steady producer is not called late over a delay that a busy API server explains.
_LEAST_PATIENCE = 30


def lifetime(subject: Subject, history: History) -> Validity:
    """When the credential was issued, as best we know, and when it ends."""
    credential = subject.inspection and subject.inspection.credential
    if not credential:
        return Validity()
    start, end = credential.validity
    if start is None:
        first_seen = subject.secret.written if subject.secret and end else None
        start = max(history.changed or 0, history.rotated or 0) or first_seen
    elif (
        end and credential.auth_type is AuthType.CLIENT_CERTIFICATE and start == credential.ca_validity.start
    ):
        # kubeadm and Cluster API date each one-year certificate from the day that its CA began.
        start = max(start, end - _YEAR)
    return Validity(start, end)


def renewal_due(subject: Subject, history: History) -> float | None:
    """When the producer is late, if that can be known."""
    credential = subject.inspection and subject.inspection.credential
    start, end = lifetime(subject, history)
    if not credential or start is None:
        return end
    is_certificate = credential.auth_type is AuthType.CLIENT_CERTIFICATE
    # A token that lasts for days is replaced by people, whose habits say nothing of the next time.
    is_long_lived = end is not None and end - start > SHORT_LIFE
    learned = None if is_certificate or is_long_lived else _due_by_habit(history, credential)
    if end is None:
        return learned
    life = max(end - start, 0)
    if is_certificate:
        return end - life * (1 - _CERTIFICATE_SHARE)
    habit = statistics.median(history.intervals) * 1.05 if learned else 0
    share = min(max(habit / life, _TOKEN_SHARE), _LATEST_TOKEN_SHARE) if life else 1
    by_life = end - life * (1 - share)
    return min(by_life, learned) if learned else by_life


def _due_by_habit(history: History, credential: CredentialFacts) -> float | None:
    if len(history.intervals) < 2 or not history.rotated or not credential.has_inline_token:
        return None
    longest = max(history.intervals)
    # Where the token states its end, its habit only matters if that is hours away.
    is_steady = longest <= 2 * min(history.intervals) and credential.validity.end is None
    if len(history.intervals) < INTERVALS_KEPT and not is_steady and credential.validity.end is None:
        return None  # a static token that was replaced a few times by hand
    patience = max(longest * _PERIODS_OF_PATIENCE, _LEAST_PATIENCE if is_steady else _SLOWEST_RECONCILE)
    return max(history.rotated, history.changed or 0) + patience


def freshness(subject: Subject, history: History, now: float) -> Verdict:
    credential, cluster = subject.inspection and subject.inspection.credential, subject.cluster
    if not credential:
        return Verdict(None, "NotReady", "There is no credential to judge: see Ready.")
    due = renewal_due(subject, history)
    if due is None:
        return Verdict(
            None, "NoExpiry", "The credential does not say when it ends, and no period is learned."
        )
    if now < due:
        return Verdict(True, "OnTime", f"It should be renewed by {rfc3339(due)}.")
    end = credential.validity.end
    late = f"It should have been renewed by {rfc3339(due)}" + (
        f", and ends at {rfc3339(end)}." if end else "."
    )
    if cluster and cluster.deleting:
        return Verdict(None, "Deleting", "Its Cluster is being deleted, so nothing renews it.")
    if cluster and cluster.paused:
        return Verdict(False, "Paused", f"{late} Its Cluster is paused, which stops renewal: unpause it.")
    is_certificate = credential.auth_type is AuthType.CLIENT_CERTIFICATE
    return Verdict(
        False, "RenewalOverdue" if is_certificate else "RotationOverdue", f"{late} {_remedy(subject)}"
    )


def _remedy(subject: Subject) -> str:
    owner, control_plane = (
        subject.secret and subject.secret.owner,
        subject.cluster and subject.cluster.control_plane,
    )
    if owner:
        return f"Look at the Secret's owner, {owner}, and at the logs of its controller."
    if control_plane:
        return f"The Secret has no owner, and a provider renews only what it owns: look at {control_plane}."
    return "Get a new one from its issuer."
