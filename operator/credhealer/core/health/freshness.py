"""Whether a credential's producer renews it on time. Fresh turns False while there is still time to act."""

import statistics
from typing import NamedTuple

from credhealer.core.advice import renewal_advice, standing_advice
from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339
from credhealer.core.facts import AuthType, CredentialFacts, Subject, Validity
from credhealer.core.health.history import INTERVALS_KEPT, SHORT_LIFE, History
from credhealer.core.limits import REREAD
from credhealer.core.models import Verdict
from credhealer.core.producers import Producer, producer_of, secrets_producer
from credhealer.core.upkeep import is_bound, never_expires, renews_own_token

_YEAR = 365 * 24 * 3600
# What is left of an EKS token when it is due.
_USUAL_MARGIN = 180
# 12 of an EKS token's 15 minutes: the AWS provider takes 11 at worst.
_TOKEN_SHARE = 0.8
# credhealer renews at half of a token's life.
_OUR_TOKENS_SHARE = 0.6
# A producer that always renews late is given at least this share of a token's life.
_LATEST_TOKEN_SHARE = 0.95
# A month after kubeadm should have renewed a one-year certificate.
_CERTIFICATE_SHARE = 7 / 12
# Nothing says that other tools renew at half a life, as kubeadm does.
_UNKNOWN_ISSUERS_SHARE = 0.9
# Two rotations have been missed.
_PERIODS_OF_PATIENCE = 2.5
# Many providers rotate at each reconcile: seconds apart while busy, and then ten minutes apart.
_SLOWEST_RECONCILE = 12 * 60
# Rotations that are closer than this are a busy spell, however steady, and say nothing of the next one.
_SHORTEST_PERIOD = 60
# Azure's library gives out one token until this long before its end. The next reconcile then replaces it.
_CACHE_MARGIN = 5 * 60
# Fewer late rotations than this may be as many outages.
_LATE_BY_HABIT = 3

HIBERNATED = Verdict(
    None, Reason.HIBERNATED, "Its shoot is hibernated. Gardener renews the token when the shoot wakes up."
)


class Schedule(NamedTuple):
    due: float  # until then, the producer is on time
    overdue: float  # from then on it is at fault; in between, it is behaving as it is known to


def lifetime(subject: Subject, history: History) -> Validity:
    """Returns when the producer's credential was issued, as best we know, and when it ends."""
    credential = subject.credential
    if not credential:
        return Validity()
    start, end = (history.provided or Validity()) if subject.holds_issued_token else credential.validity
    if start is None:
        is_renewed = end or secrets_producer(subject).period
        first_seen = subject.secret.written if subject.secret and is_renewed else None
        start = max(history.changed or 0, history.rotated or 0) or first_seen
    elif (
        end and credential.auth_type is AuthType.CLIENT_CERTIFICATE and start == credential.ca_validity.start
    ):
        # kubeadm and Cluster API date each one-year certificate from the day that its CA began.
        start = max(start, end - _YEAR)
    return Validity(start, end)


def providers_life(subject: Subject, history: History) -> float | None:
    """Returns how many seconds the provider's token lasts, or None if that cannot be told."""
    start, end = history.provided or (None, None)
    if end is None:
        return secrets_producer(subject).token_life or None
    return end - (start or history.rotated or (subject.secret and subject.secret.written) or 0)


def renewal_schedule(subject: Subject, history: History) -> Schedule | None:
    """When the producer is late, if a renewal is expected and that can be known."""
    if subject.has_lost_its_grant:
        return None
    credential = subject.credential
    if credential and credential.planned and (subject.grant or (subject.secret and subject.secret.renews)):
        made, last = (moment or 0 for moment in credential.planned)
        due = made + (last - made) * _OUR_TOKENS_SHARE
        return Schedule(due, due)
    start, end = lifetime(subject, history)
    if not credential or start is None:
        return None if end is None else Schedule(end - _USUAL_MARGIN, end - _USUAL_MARGIN)
    producer = secrets_producer(subject)
    if end is None:
        return _without_an_end(start, history, producer) if credential.has_inline_token else None
    life = max(end - start, 0)
    if (credential.issued_to and not subject.cluster) or renews_own_token(subject):
        due = start + life * _OUR_TOKENS_SHARE
    elif margin := subject.secret and subject.secret.source.margin:
        due = end - margin(life)
    elif own_margin := producer_of(subject.producer).margin:
        due = end - min(life / 10, own_margin)
    elif credential.auth_type is AuthType.CLIENT_CERTIFICATE:
        is_another_tools = subject.secret and not subject.secret.source.allows_links
        due = end - life * (1 - (_UNKNOWN_ISSUERS_SHARE if is_another_tools else _CERTIFICATE_SHARE))
    elif life > SHORT_LIFE or not credential.has_inline_token:
        # A token that lasts for days is replaced by people, whose habits say nothing of the next time.
        due = end - life * (1 - _TOKEN_SHARE)
    elif producer.renews_late or (not producer.asked_in and _renews_late(credential, history, life)):
        return Schedule(
            end - min(REREAD, life * (1 - _TOKEN_SHARE)), end - _CACHE_MARGIN + _SLOWEST_RECONCILE
        )
    else:
        due = _due_by_life_and_habit(end, life, history)
    return Schedule(due, due)


def renewal_due(subject: Subject, history: History) -> float | None:
    schedule = renewal_schedule(subject, history)
    return schedule.due if schedule else None


def _renews_late(credential: CredentialFacts, history: History, life: float) -> bool:
    """An Entra token is presumed to come from Azure's library, until its producer shows a better habit."""
    if len(history.intervals) < _LATE_BY_HABIT:
        return credential.is_entra_token
    if credential.is_entra_token:
        return max(history.intervals) > life * _TOKEN_SHARE
    return statistics.median(history.intervals) > life - REREAD


def _last_change(history: History) -> float:
    return max(history.rotated or 0, history.changed or 0)


def _due_by_life_and_habit(end: float, life: float, history: History) -> float:
    usual = life * _TOKEN_SHARE
    if len(history.intervals) < 2 or not history.rotated:
        return end - life + usual
    latest = max(life * _LATEST_TOKEN_SHARE, life - REREAD)
    age = min(max(statistics.median(history.intervals) * 1.05, usual), latest)
    # This comes first only where the token's end is hours away.
    by_habit = _last_change(history) + max(max(history.intervals) * _PERIODS_OF_PATIENCE, _SLOWEST_RECONCILE)
    return min(end - life + age, by_habit)


def _without_an_end(start: float, history: History, producer: Producer) -> Schedule | None:
    intervals = history.intervals if history.rotated else ()
    longest = max((*intervals, producer.period))
    is_steady = len(intervals) >= 2 and longest <= 2 * min(intervals)
    if not (producer.period or is_steady or len(intervals) >= INTERVALS_KEPT):
        return None  # a static token that was replaced a few times by hand
    patience = longest * _PERIODS_OF_PATIENCE
    if not (producer.period or (is_steady and longest >= _SHORTEST_PERIOD)):
        patience = max(patience, _SLOWEST_RECONCILE)
    overdue = producer.longest_pause or patience
    renewed = _last_change(history) or start
    return Schedule(renewed + min(patience, overdue), renewed + overdue)


def unrenewed_advice(subject: Subject, history: History) -> str:
    """Returns how to get the credential renewed, or "" if something seems to rotate it or nothing could."""
    return "" if is_rotated_by_another(subject, history) else standing_advice(subject)


def is_rotated_by_another(subject: Subject, history: History) -> bool:
    """Returns whether the token has changed too often to be replaced by hand, and is not credhealer's."""
    return len(history.intervals) >= 2 and not (subject.credential and subject.credential.planned)


def freshness(subject: Subject, history: History, now: float) -> Verdict:
    credential, cluster = subject.credential, subject.cluster
    if not credential:
        return Verdict(None, Reason.NOT_READY, "There is no credential to judge: see Ready.")
    if subject.has_lost_its_grant:
        return Verdict(None, Reason.NOT_READY, "Its grant has ended, so no renewal is due: see Ready.")
    schedule = renewal_schedule(subject, history)
    offer = unrenewed_advice(subject, history)
    if schedule is None and never_expires(subject):
        return Verdict(None, Reason.NO_EXPIRY, f"The token never expires. {offer}".rstrip())
    if schedule is None:
        return Verdict(
            None,
            Reason.NO_EXPIRY,
            "The credential does not say when it expires, and how often it rotates is not yet known.",
        )
    due, end, asked = rfc3339(schedule.due), lifetime(subject, history).end, _requests_made(subject, history)
    it = "The provider's own token, which the issued one replaces," if subject.holds_issued_token else "It"
    if now < schedule.due and is_bound(subject):
        message = "The token ends with a pod or a node, so when it must be renewed is not known: see Ready."
        return Verdict(None, Reason.NO_EXPIRY, message)
    if now < schedule.due:
        return Verdict(True, Reason.ON_TIME, f"{it} should be renewed by {due}.{asked} {offer}".rstrip())
    late = f"{it} should have been renewed by {due}" + (f", and ends at {rfc3339(end)}." if end else ".")
    if cluster and cluster.deleting:
        return Verdict(None, Reason.DELETING, "Its Cluster is being deleted, so nothing renews it.")
    if subject.is_hibernated:
        return HIBERNATED
    advice = renewal_advice(subject, has_expired=end is not None and now >= end)
    if subject.is_paused:
        return Verdict(False, Reason.PAUSED, f"{late} {advice}")
    if credential.auth_type is AuthType.CLIENT_CERTIFICATE:
        return Verdict(False, Reason.RENEWAL_OVERDUE, f"{late} {advice}")
    if now >= schedule.overdue:
        return Verdict(False, Reason.ROTATION_OVERDUE, f"{late}{asked} {advice}")
    deadline = f"It is overdue at {rfc3339(schedule.overdue)}."
    if end is None:
        excuse = "Its provider writes no token while the cluster is being updated."
        return Verdict(None, Reason.MAY_BE_UPDATING, f"{late}{asked} {excuse} {deadline}")
    excuse = (
        "Its producer replaces a token only around its end, which is too late for clients that reread it "
        f"every {REREAD} s, so they may have to reconnect. Turn on renewal requests, or if the producer "
        "has a --sync-period, set that to 3m."
    )
    return Verdict(False, Reason.RENEWS_LATE, f"{late} {excuse} {deadline}")


def _requests_made(subject: Subject, history: History) -> str:
    requests, owner = history.requests, subject.secret and subject.secret.owner
    if requests is None:
        return ""
    times = "once, at" if requests.made == 1 else f"{requests.made} times, last at"
    failure = f" That failed. {requests.failure}" if requests.failure else ""
    return f" credhealer asked {owner} for a new one {times} {rfc3339(requests.last)}.{failure}"
