"""Judges what was found, as the operator would."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from credhealer.check.progress import progress
from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339
from credhealer.core.extension.reader import State
from credhealer.core.facts import Severity, Subject
from credhealer.core.health import duplicates, verdict
from credhealer.core.health.freshness import unrenewed_advice
from credhealer.core.health.history import recall
from credhealer.core.health.inventory import Ending, endings
from credhealer.core.health.probes import expectation_of
from credhealer.core.health.readers import reader_failure
from credhealer.core.models import ReportedFinding, Status, Verdict
from credhealer.core.subjects.census import Census
from credhealer.display import Note
from credhealer.remedies.inspector import Inspector, judge


class Row(NamedTuple):
    subject: Subject
    status: Status
    endings: Sequence[Ending]
    reported: Status | None  # what an operator has written in its CredentialHealth
    inspectors: Mapping[str, Inspector]

    def could_be_healed_by(self, remedy: str, now: float) -> bool:
        return self.inspectors[remedy].could_heal(self.subject, self.status, now)

    @property
    def title(self) -> str:
        place = "/".join(filter(None, (self.subject.namespace, self.subject.name))) or "-"
        return f"{place}, context {self.subject.context}" if self.subject.context else place

    @property
    def is_ready(self) -> bool:
        ready = self.status.condition("Ready")
        return ready is not None and ready.status == "True"

    @property
    def hint(self) -> Note | None:
        """How to get a sound credential renewed that nothing renews. It is no fault, so it fails no gate."""
        fresh = self.status.condition("Fresh")
        if (
            not (fresh and self.is_ready)
            or fresh.status == "False"
            or (self.reported and self.reported.grants)
        ):
            return None
        has_advice = unrenewed_advice(self.subject, recall(self.status))
        reason = "NeverExpires" if fresh.reason == Reason.NO_EXPIRY else "NotRenewed"
        return Note("Hint", reason, fresh.message) if has_advice else None

    def notes(self) -> Iterator[Note]:
        findings = self.status.findings
        yield from (Note(found.severity.value, found.reason, found.message) for found in findings)
        explained = (Reason.NOT_READY, *(found.reason for found in findings))
        for condition in self.status.conditions:
            is_in_doubt = condition.type in ("Ready", "Reachable") and condition.status == "Unknown"
            is_trouble = condition.type in ("Fresh", "Connected", "Reachable") and condition.status == "False"
            if is_trouble:
                tone = "Error" if condition.type == "Reachable" else "Warning"
                yield Note(tone, condition.reason, condition.message)
            elif is_in_doubt and condition.reason not in explained:
                yield Note("Unknown", condition.reason, condition.message)
        if hint := self.hint:
            yield hint

    def fails(self, on_warning: bool) -> bool:
        subject = self.subject
        # A repository's Flux objects usually name Secrets that a controller writes.
        may_be_elsewhere = (
            subject.is_from_files and subject.is_named and not (subject.secret or subject.cluster)
        )
        tones = {note.tone for note in self.notes()}
        is_excused = may_be_elsewhere or subject.is_hibernated
        return not (self.is_ready or is_excused) or "Error" in tones or (on_warning and "Warning" in tones)


def judged(
    inspectors: Mapping[str, Inspector],
    census: Census,
    reported: Mapping[str, Status],
    probe: bool,
    within: float | None,
) -> list[Row]:
    found = sorted(census.found(), key=lambda each: (each.subject.namespace, each.subject.name))
    subjects: Sequence[Subject] = duplicates.matched([each.subject for each in found])
    for inspector in inspectors.values():
        subjects = inspector.relate(census, subjects)
    reachable: Sequence[Verdict | None] = [None] * len(found)
    if probe:
        from credhealer.check.probing import probe_all

        asked = [(each.kubeconfig, expectation_of(each.subject, within or 0)) for each in found]
        reachable = asyncio.run(probe_all(asked))
    rows: list[Row] = []
    now = time.time()
    with progress() as show:
        for subject, (_, _, pair), probed in zip(subjects, found, reachable, strict=True):
            key = f"{subject.namespace}/{subject.name}"
            assessment = verdict.assess(subject, now, reported.get(key))
            for inspector in inspectors.values():
                assessment = assessment._replace(
                    findings=inspector.findings(subject, pair, assessment.findings)
                )
            ending = [] if within is None else list(endings(subject, assessment.history, now + within))
            ahead = [one for one in ending if one.moment > now]
            routine = "self-renewed" if subject.secret and subject.secret.renews else "short-lived"
            census.passed_over[f"{routine} token{{s}} in --expires-within, since Fresh judges renewal"] += (
                sum(one.is_routine for one in ahead)
            )
            census.passed_over["credential{s} in --expires-within, for stating no end"] += sum(
                within is not None and part.credential is not None and part.credential.validity.end is None
                for _, part in subject.parts()
            )
            is_warned = any(one.reason is Reason.CA_EXPIRES_SOON for one in assessment.findings)
            assessment.findings.extend(
                one.finding() for one in ahead if not (one.is_routine or (is_warned and one.is_of_authority))
            )
            status = judge(inspectors.values(), subject, assessment, probed)
            _believe_readers(status, now)
            status.fingerprints = (
                None  # a file has no UID to key them with, so a weak password could be guessed
            )
            shown = [one for one in ending if one.moment <= now or not one.is_routine]
            rows.append(Row(subject, status, shown, reported.get(key), inspectors))
            show(f"Judged {len(rows):,} of {len(found):,}")
    return rows


def _believe_readers(status: Status, now: float) -> None:
    """Makes a credential not Ready if a reader blames it, and no other Error explains that.

    The operator does not do this, since there an Error stops the remedies that could mend the reader.
    """
    failures = [reader_failure(one) for one in status.readers or () if one.state == State.FAILING]
    if not failures or any(found.severity is Severity.ERROR for found in status.findings):
        return
    status.findings[:0] = [ReportedFinding(**one._asdict()) for one in failures]
    if ready := status.condition("Ready"):
        ready.status, ready.reason, ready.message = "False", failures[0].reason, failures[0].message
        ready.last_transition_time = rfc3339(now)
