"""Judges a mirror against its source. What is wrong with its own content is found as for any Secret."""

from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.facts import Finding, Severity, Subject
from credhealer.core.subjects.mirror import ASK_THE_OPERATOR, Pair
from credhealer.remedies.inspector import Inspector
from credhealer.remedies.mirror.rules import fatal_errors


class MirrorInspector(Inspector):
    def __init__(self) -> None:
        self._unusable: set[str] = set()  # a source is judged before its mirror, whose name is longer

    def findings(self, subject: Subject, pair: Pair | None, findings: list[Finding]) -> list[Finding]:
        if fatal_errors(subject, findings):
            self._unusable.add(f"{subject.namespace}/{subject.name}")
        if not pair:
            return findings
        return _mirror_findings(subject, pair, findings, pair.source_key not in self._unusable)


INSPECTOR = MirrorInspector


def _mirror_findings(
    mirror: Subject, pair: Pair, own: list[Finding], is_source_usable: bool
) -> list[Finding]:
    """Returns all the findings of a mirror, Errors first, given those that it has as a Secret."""
    source = printable(pair.source_key.partition("/")[2])
    found = [_with_remedy(finding, mirror, source) for finding in own]
    if pair.is_orphaned:
        found.append(_orphaned(mirror, source))
    elif pair.is_behind and is_source_usable:  # otherwise it is right to keep its last good content
        message = f"This mirror does not hold what {source} holds now. {ASK_THE_OPERATOR}"
        found.append(Finding(Reason.MIRROR_OUTDATED, Severity.ERROR, message))
    return sorted(found, key=lambda finding: finding.severity is not Severity.ERROR)


def _with_remedy(finding: Finding, mirror: Subject, source: str) -> Finding:
    """Rewords a SecretMissing finding for a mirror, because only the operator can create one."""
    if finding.reason is Reason.SECRET_MISSING:
        absent = "is not in these files" if mirror.is_from_files else "does not exist"
        message = f"{mirror.uses[0].by} names this mirror of {source}, which {absent}. {ASK_THE_OPERATOR}"
        return finding._replace(message=printable(message))
    return finding


def _orphaned(mirror: Subject, source: str) -> Finding:
    if mirror.is_from_files:
        message = f"The source of this mirror, {source}, is not in these files. Add it to have them compared."
        return Finding(Reason.MIRROR_ORPHANED, Severity.WARNING, message)
    message = (
        f"Nothing keeps this mirror current, because {source} is gone or is no longer a Secret that "
        "credhealer mirrors. Restore that Secret, or move the mirror's readers and delete it."
    )
    return Finding(Reason.MIRROR_ORPHANED, Severity.ERROR if mirror.uses else Severity.WARNING, message)
