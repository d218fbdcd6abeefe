"""Assesses one credential and builds its status, for both `check` and the operator."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339
from credhealer.core.extension.reader import State
from credhealer.core.facts import AuthType, CredentialFacts, Finding, Part, Severity, Subject
from credhealer.core.findings import in_context
from credhealer.core.health.connection import connected, has_lost_connection
from credhealer.core.health.freshness import HIBERNATED, freshness, lifetime, renewal_schedule
from credhealer.core.health.history import SHORT_LIFE, History, advance, recall
from credhealer.core.health.lateness import forget_answered_requests
from credhealer.core.health.probes import probe_findings
from credhealer.core.health.readers import reported
from credhealer.core.limits import MOST_LISTED
from credhealer.core.models import TRUTHS, GrantedBy, ReportedReader, Status, Verdict
from credhealer.core.upkeep import is_bound

_MOST_READERS = 20
_ENDED = (Reason.TOKEN_EXPIRED, Reason.CERTIFICATE_EXPIRED)
# Conditions that are not named here come after these.
_ORDER = ("Ready", "Fresh", "Reloadable", "InUse", "Connected", "Reachable")


class StatusPart(NamedTuple):
    """What one remedy adds to a status."""

    conditions: Mapping[str, Verdict | None] = {}
    fields: Mapping[str, object] = {}  # by their names in the API
    consumers: Sequence[ReportedReader] = ()
    counts_expiries: bool = False  # so `expiriesSurvived` is reported even while it is 0


class Assessment(NamedTuple):
    """What is wrong with a credential and what it has done so far, before any remedy has acted."""

    findings: list[Finding]
    history: History
    previous: Status | None
    now: float

    def previous_condition(self, condition_type: str) -> Verdict | None:
        """Returns that condition of the previous status, if it had one."""
        condition = self.previous and self.previous.condition(condition_type)
        return condition.verdict if condition else None


def assess(
    subject: Subject,
    now: float,
    previous: Status | None,
    past: History | None = None,
    reachable: Verdict | None = None,
) -> Assessment:
    """Finds what is wrong, and brings the history up to date.

    The last two arguments are for a caller that knows more than `previous` holds yet.
    """
    probed = reachable or (previous and previous.condition("Reachable"))
    is_locked_out = has_lost_connection(subject) or bool(probed and probed.reason == Reason.UNAUTHORIZED)
    history = advance(past or recall(previous), subject, now)._replace(is_locked_out=is_locked_out)
    history = forget_answered_requests(subject, history, now)
    return Assessment(in_context.findings(subject, now), history, previous, now)


def build_status(
    subject: Subject,
    assessment: Assessment,
    remedy_parts: Sequence[StatusPart],
    reachable: Verdict | None = None,
    is_probe_outdated: bool = False,
) -> Status:
    """Returns the whole status, which equals the previous one unless something has changed.

    A probe is outdated if Cluster API has lost its connection since it was made.
    """
    findings, history, previous, now = assessment
    findings = [*findings, *probe_findings(reachable)]
    fresh = freshness(subject, history, now)
    verdicts: dict[str, Verdict | None] = dict.fromkeys(_ORDER)
    verdicts |= {
        "Ready": _not_ready(subject, findings) or _ready(subject, findings, fresh, reachable),
        "Fresh": fresh,
        "Connected": connected(subject, findings, None if is_probe_outdated else reachable),
        "Reachable": reachable,
    }
    verdicts |= {type_: verdict for part in remedy_parts for type_, verdict in part.conditions.items()}
    consumers = [consumer for part in remedy_parts for consumer in part.consumers]
    parts = subject.inspection.parts if subject.inspection else ()
    start, end = lifetime(subject, history)
    is_short_lived = bool(end - start <= SHORT_LIFE if start and end else history.rotates)
    is_short_lived &= not subject.grant
    readers = [*consumers, *(reported(use, consumers, is_short_lived) for use in subject.readers)]
    change = {"type": history.last_change, "time": rfc3339(history.changed or now)}
    asked = history.requests
    return Status.model_validate(
        {
            **{name: value for part in remedy_parts for name, value in part.fields.items()},
            "source": subject.source_name,
            **_described(subject.credential),
            "credentials": [
                {"key": key, "context": context or None, **_described(inspection.credential)}
                for key, context, inspection in _first_to_expire(parts)
            ]
            or None,
            "credentialsOmitted": len(parts[MOST_LISTED:]) or None,
            "registeredAs": (subject.secret and subject.secret.registered_as) or None,
            "grantedBy": _granted_by(subject),
            "lastChange": history.last_change and change,
            "lastRotationTime": rfc3339(history.rotated) if history.rotated else None,
            "tokenRotations": history.rotations,
            "expiriesSurvived": history.expiries_survived
            or (0 if any(part.counts_expiries for part in remedy_parts) else None),
            "readers": _bounded(readers) or None,
            "readersOmitted": max(len(readers) - _MOST_READERS, 0) or None,
            "rotationIntervals": history.intervals or None,
            "rotates": history.rotates or None,
            "renewalRequests": asked
            and {"count": asked.made, "lastTime": rfc3339(asked.last), "failure": asked.failure or None},
            "optedOutByCluster": history.opted_out_by_cluster or None,
            "findings": [finding._asdict() for finding in findings],
            "conditions": [
                _condition(type_, said, previous, now) for type_, said in verdicts.items() if said
            ],
            "fingerprints": history.fingerprints and history.fingerprints._asdict(),
        }
    )


def next_change(subject: Subject, assessment: Assessment) -> float | None:
    """Returns when the status will next change only because time has passed."""
    now = assessment.now
    moments = (in_context.next_change(subject, now), *(renewal_schedule(subject, assessment.history) or ()))
    return min((moment for moment in moments if moment is not None and moment > now), default=None)


def comparable(status: Status | None) -> object:
    """Returns the part of a status on which any two installs agree, whatever their settings."""
    alike = ("Ready", "Fresh")
    return status and (
        status.fingerprints,
        [(c.type, c.status) for c in status.conditions if c.type in alike],
    )


def _described(credential: CredentialFacts | None) -> dict[str, str | None]:
    if credential is None:
        return {}
    end, ca_end = credential.validity.end, credential.ca_validity.end
    return {
        "authType": credential.auth_type,
        "server": credential.server or None,
        "expirationTime": None if end is None else rfc3339(end),
        "caExpirationTime": None if ca_end is None else rfc3339(ca_end),
    }


def _granted_by(subject: Subject) -> GrantedBy | None:
    if not (subject.grant and (cluster := subject.grant.cluster)):
        return None
    (namespace, name), marks = cluster, subject.grant
    secret = marks.source.partition("/")[2] if marks.cluster_name else None
    return GrantedBy(grant=marks.grant, cluster_namespace=namespace, cluster_name=name, secret_name=secret)


def _first_to_expire(parts: Sequence[Part]) -> Sequence[Part]:
    """Returns as many as a status lists. Those that cannot be read come first."""

    def end(part: Part) -> float:
        return (part.inspection.credential.validity.end or math.inf) if part.inspection.credential else 0

    return sorted(parts, key=end)[:MOST_LISTED] if len(parts) > MOST_LISTED else parts


def _bounded(readers: list[ReportedReader]) -> list[ReportedReader]:
    def rank(position: int) -> tuple[bool, bool]:
        return readers[position].via != "Link", readers[position].state != State.FAILING

    return [readers[position] for position in sorted(sorted(range(len(readers)), key=rank)[:_MOST_READERS])]


def _not_ready(subject: Subject, findings: list[Finding]) -> Verdict | None:
    """Returns `Ready` if that is False or Unknown, and otherwise None."""
    if findings and findings[0].severity is Severity.ERROR:
        return Verdict(False, findings[0].reason, findings[0].message)
    if subject.is_hibernated:
        return HIBERNATED
    credential = subject.credential
    is_certificate = credential and credential.auth_type is AuthType.CLIENT_CERTIFICATE
    if credential and is_certificate and credential.validity.end is None and not subject.secret:
        message = (
            "The client certificate is in a file that was not opened, so its expiry is unknown. To check "
            "it too, embed it. Run: kubectl config view --raw --flatten | credhealer check -"
        )
        return Verdict(None, Reason.CERTIFICATE_NOT_READ, message)
    if subject.inspection is None and (cluster := subject.cluster):
        if cluster.deleting:
            return Verdict(None, Reason.DELETING, "The Cluster is being deleted, and its Secret is gone.")
        if cluster.paused:
            return Verdict(None, Reason.PAUSED, "The Cluster is paused, so nothing writes its Secret.")
        if findings:
            return Verdict(None, findings[0].reason, findings[0].message)
        return Verdict(None, Reason.PROVISIONING, "The Cluster is not up yet, so it has no Secret.")
    if subject.inspection is None and findings:
        return Verdict(None, findings[0].reason, findings[0].message)
    if subject.inspection is None and not subject.uses:
        message = "The Secret is gone. This report lists what credhealer has left in its cluster."
        return Verdict(None, Reason.SECRET_MISSING, message)
    return None


def _ready(subject: Subject, findings: list[Finding], fresh: Verdict, reachable: Verdict | None) -> Verdict:
    end = subject.credential.validity.end if subject.credential else None
    at_most = " at the latest" if is_bound(subject) else ""
    said = [f"It is valid until {rfc3339(end)}{at_most}." if end else "The kubeconfig is valid."]
    if subject.holds_issued_token:
        said.append("Its token was issued by credhealer: see Issued.")
    said *= all(found.reason not in _ENDED for found in findings)  # what is left of it may still work
    if fresh.status is False:
        said.append("Its renewal is late: see Fresh.")
    if reachable and reachable.status is False:
        said.append("Its probe has failed: see Reachable.")
    if findings:
        said.append(f"There is a warning. {findings[0].message}")
    return Verdict(True, Reason.VALID, " ".join(said))


def _condition(type_: str, verdict: Verdict, previous: Status | None, now: float) -> dict[str, str]:
    truth, before = TRUTHS[verdict.status], previous and previous.condition(type_)
    return {
        "type": type_,
        "status": truth,
        "reason": verdict.reason,
        "message": verdict.message,
        "lastTransitionTime": before.last_transition_time
        if before and before.status == truth
        else rfc3339(now),
    }
