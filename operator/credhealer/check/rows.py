"""Judges what was found, as the operator would."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from credhealer.check.mirrors import mirror_findings
from credhealer.check.progress import progress
from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.consumers.providers import managers_of
from credhealer.core.consumers.versions import Managers
from credhealer.core.extension.reader import State
from credhealer.core.facts import Finding, Severity, Subject
from credhealer.core.health import copies, duplicates, mirror_rules, verdict
from credhealer.core.health.inventory import Ending, endings
from credhealer.core.link import is_our_link
from credhealer.core.models import Status, Verdict
from credhealer.core.subjects.census import Census
from credhealer.display import Note


class Row(NamedTuple):
    subject: Subject
    status: Status
    endings: Sequence[Ending]
    is_reported: bool  # an operator has written a CredentialHealth for it
    refusal: str = ""  # why one of Cluster API's controllers must not meet a link in it

    @property
    def title(self) -> str:
        place = "/".join(filter(None, (self.subject.namespace, self.subject.name))) or "-"
        return f"{place}, context {self.subject.context}" if self.subject.context else place

    @property
    def is_ready(self) -> bool:
        ready = self.status.condition("Ready")
        return ready is not None and ready.status == "True"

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
        for use in (use for use in self.subject.uses if use.state is State.FAILING and self.is_ready):
            message = f"{use.by} has failed on this kubeconfig: see its status, or try --probe."
            yield Note("Warning", "ReaderFailing", message)

    def fails(self, on_warning: bool) -> bool:
        subject = self.subject
        # A repository's Flux objects usually name Secrets that a controller writes.
        may_be_elsewhere = (
            subject.is_from_files and subject.is_named and not (subject.secret or subject.cluster)
        )
        tones = {note.tone for note in self.notes()}
        is_excused = may_be_elsewhere or subject.is_hibernated
        return not (self.is_ready or is_excused) or "Error" in tones or (on_warning and "Warning" in tones)


def _refused_link(refusal: str) -> Finding:
    message = (
        f"The kubeconfig names credhealer's token file, which can lock Cluster API out. {refusal} To "
        "remove the tokenFile, upgrade credhealer's operator, or run `credhealer revert`."
    )
    return Finding(Reason.LINK_REFUSED, Severity.ERROR, printable(message))


def judged(census: Census, reported: Mapping[str, Status], probe: bool, within: float | None) -> list[Row]:
    found = sorted(census.found(), key=lambda each: (each.subject.namespace, each.subject.name))
    subjects = duplicates.matched(copies.matched([each.subject for each in found]))
    reachable: Sequence[Verdict | None] = [None] * len(found)
    if probe:
        from credhealer.check.probing import probe_all

        reachable = asyncio.run(probe_all([each.kubeconfig for each in found]))
    rows: list[Row] = []
    now = time.time()
    unusable: set[str] = set()  # a source sorts before its mirror, whose name is longer
    with progress() as show:
        for subject, (_, _, pair), probed in zip(subjects, found, reachable, strict=True):
            key = f"{subject.namespace}/{subject.name}"
            assessment = verdict.assess(subject, now, reported.get(key))
            if mirror_rules.fatal_errors(subject, assessment.findings):
                unusable.add(key)
            refusal = Managers(managers_of(subject.namespace, census.providers)).refusal(subject)
            if refusal and subject.credential and is_our_link(subject.credential.token_file):
                assessment.findings.insert(0, _refused_link(refusal))
            if pair:
                findings = mirror_findings(
                    subject, pair, assessment.findings, pair.source_key not in unusable
                )
                assessment = assessment._replace(findings=findings)
            ending = [] if within is None else list(endings(subject, assessment.history, now + within))
            ahead = [one for one in ending if one.moment > now]
            census.passed_over["short-lived token{s} in --expires-within, since Fresh judges renewal"] += sum(
                one.is_routine for one in ahead
            )
            census.passed_over["credential{s} in --expires-within, for stating no end"] += sum(
                within is not None and part.credential is not None and part.credential.validity.end is None
                for _, part in subject.parts()
            )
            is_warned = any(one.reason is Reason.CA_EXPIRES_SOON for one in assessment.findings)
            assessment.findings.extend(
                one.finding() for one in ahead if not (one.is_routine or (is_warned and one.is_of_authority))
            )
            status = verdict.judge(subject, assessment, probed)
            status.fingerprints = (
                None  # a file has no UID to key them with, so a weak password could be guessed
            )
            shown = [one for one in ending if one.moment <= now or not one.is_routine]
            rows.append(Row(subject, status, shown, key in reported, refusal))
            show(f"Judged {len(rows):,} of {len(found):,}")
    return rows
