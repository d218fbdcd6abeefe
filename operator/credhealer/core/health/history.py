"""What a credential has done so far. All of it is kept in the status, and so survives a restart."""

import json
from typing import NamedTuple

from credhealer.core.api.times import bounded, seconds
from credhealer.core.classify import classify
from credhealer.core.facts import (
    ChangeType,
    CredentialFacts,
    Fingerprints,
    Inspection,
    Subject,
    Validity,
)
from credhealer.core.link import is_our_link
from credhealer.core.models import Status

INTERVALS_KEPT = 5
# A token that lasts no longer than this is one that a controller rotates: a day, and what Entra backdates.
SHORT_LIFE = 24 * 3600 + 30 * 60
# A misspelt "never" must not be taken for consent. Clusters may still carry "trial" from 0.3.0 and earlier.
_CONSENT = (None, "always", "auto", "trial")


class Requests(NamedTuple):
    """The renewal requests that were sent since the token became late."""

    made: int
    last: float
    failure: str = ""


class History(NamedTuple):
    fingerprints: Fingerprints | None = None
    last_change: ChangeType | None = None
    changed: float | None = None
    rotated: float | None = None
    rotations: int = 0
    intervals: tuple[int, ...] = ()
    rotates: bool = False
    requests: Requests | None = None
    opted_out_by_cluster: bool = False
    is_locked_out: bool = False  # Cluster API has lost its connection, or a probe was refused
    provided: Validity | None = None  # of the provider's latest token, which an issued one may have replaced
    needs_provider_token: bool = False  # a remedy is waiting for the provider to write one
    expiries_survived: int = 0

    def with_survived_expiry(self) -> "History":
        return self._replace(expiries_survived=self.expiries_survived + 1)


def _spelt(policy: str | None) -> str | None:
    return policy.strip().lower() if policy else None


def link_policy(subject: Subject, history: History) -> str | None:
    """The link annotation of the Secret, or else of its Cluster, whose refusal outlives it."""
    own = subject.secret and subject.secret.link_annotation
    if not (own or subject.cluster) and history.opted_out_by_cluster:
        return "never"
    return _spelt(own or (subject.cluster and subject.cluster.link_annotation))


def opts_out(subject: Subject, history: History) -> bool:
    return link_policy(subject, history) not in _CONSENT


def recall(status: Status | None) -> History:
    if status is None:
        return History()
    change, asked, issued = status.last_change, status.renewal_requests, status.issued_token
    return History(
        fingerprints=Fingerprints(**vars(status.fingerprints)) if status.fingerprints else None,
        last_change=change.type if change else None,
        changed=seconds(change.time) if change else None,
        rotated=seconds(status.last_rotation_time),
        rotations=status.token_rotations,
        intervals=tuple(status.rotation_intervals or ()),
        rotates=bool(status.rotates),
        requests=Requests(max(asked.count, 1), seconds(asked.last_time) or 0, asked.failure or "")
        if asked
        else None,
        opted_out_by_cluster=bool(status.opted_out_by_cluster),
        provided=Validity(seconds(issued.provider_issue_time), seconds(issued.provider_expiration_time))
        if issued
        else None,
        needs_provider_token=bool(issued and issued.needs_provider_token),
        expiries_survived=status.expiries_survived or 0,
    )


def advance(past: History, subject: Subject, now: float) -> History:
    """Returns the history, updated for the Secret's current version if that can be read."""
    if subject.cluster:
        past = past._replace(opted_out_by_cluster=_spelt(subject.cluster.link_annotation) not in _CONSENT)
    credential = subject.credential
    if not credential:
        return past
    if not subject.holds_issued_token:
        past = past if past.provided is credential.validity else past._replace(provided=credential.validity)
    elif past.fingerprints:  # the history is the provider's, so a token of ours is no rotation
        credential = credential._replace(
            fingerprints=credential.fingerprints._replace(token=past.fingerprints.token)
        )
    if credential.fingerprints == past.fingerprints:
        return past._replace(fingerprints=credential.fingerprints)  # so that memory holds one copy
    if past.fingerprints is None:
        # A link that came with the Secret, as after clusterctl move, was earned where it came from.
        inherited = is_our_link(credential.token_file) and link_policy(subject, past) != "always"
        return past._replace(fingerprints=credential.fingerprints, rotates=past.rotates or inherited)
    change = classify(past.fingerprints, credential.fingerprints)
    present = past._replace(fingerprints=credential.fingerprints)
    if change is None and past.fingerprints.secret == credential.fingerprints.secret:
        return present  # an earlier release stored the same kubeconfig's fingerprints in another form
    # The server's record of the write is right even if we were down, but its clock may be ahead of ours.
    written = subject.secret and subject.secret.written
    when = written if written and (past.changed or 0) <= written <= now else int(now)
    if change is None:  # it was recreated: its token may be new, and its token file is another
        present = present._replace(rotated=when if past.rotated else None)
        has_file = credential.token_file_name is not None
        return present._replace(last_change=ChangeType.IDENTITY, changed=when) if has_file else present
    present = present._replace(last_change=change, changed=when)
    if change is not ChangeType.TOKEN_ONLY:
        return present
    interval = (max(round(when - past.rotated), 1),) if past.rotated else ()
    intervals = (past.intervals + interval)[-INTERVALS_KEPT:]
    return present._replace(rotated=when, rotations=past.rotations + 1, intervals=intervals, rotates=True)


def describe_swapped(provided: CredentialFacts, now: float) -> str:
    """Returns a note on a provider's token that the webhook has replaced. It holds no credential."""
    return json.dumps([provided.fingerprints.token, *provided.validity, now])


def count_swapped(past: History, subject: Subject, note: str, now: float) -> History:
    """Returns the history with that token's rotation, which no revision of the Secret has shown."""
    try:
        digest, *times = json.loads(note)
        start, end, seen = (moment and bounded(float(moment)) for moment in times)
    except (ValueError, TypeError, OverflowError):  # anybody may have edited the annotation
        return past
    secret, credential = subject.secret, subject.credential
    if not (secret and credential and subject.holds_issued_token and (seen or 0) > (past.rotated or 0)):
        return past
    fingerprints = credential.fingerprints._replace(token=str(digest)[:16])
    provided = credential._replace(issued_to="", validity=Validity(start, end), fingerprints=fingerprints)
    return advance(
        past,
        subject._replace(secret=secret._replace(written=int(seen or 0)), inspection=Inspection(provided)),
        now,
    )
