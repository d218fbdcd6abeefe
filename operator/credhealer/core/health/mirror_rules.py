"""When a Secret gets a mirror, and the `Mirrored` condition that reports on it."""

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Finding, Severity, Subject
from credhealer.core.models import Verdict


def is_requested(subject: Subject) -> bool:
    """By the annotation on the Secret, or else on its Cluster."""
    own = subject.secret and subject.secret.mirror_annotation
    asked = own or (subject.cluster and subject.cluster.mirror_annotation)
    return asked is not None and asked.strip().lower() == "true"


def obstacle(subject: Subject, findings: list[Finding], observe: bool, exists: bool) -> Verdict | None:
    """Why a mirror that is wanted must not be written."""
    name = subject.name + names.MIRROR_SUFFIX
    if observe:
        message = f"The operator only observes. Set its mode to heal to get {name}."
        return Verdict(False, Reason.OBSERVE_ONLY, message)
    if len(name) > names.LONGEST_NAME:
        return Verdict(
            False, Reason.NAME_TOO_LONG, "The mirror's name would be too long. Shorten the Secret's."
        )
    if any(found.severity is Severity.ERROR for found in findings):
        state = "keeps its last good content" if exists else "is made once that is mended"
        return Verdict(
            False, Reason.SOURCE_NOT_READY, f"The source is not usable (see Ready). {name} {state}."
        )
    if subject.credential is None:
        return Verdict(
            None, Reason.SOURCE_NOT_READY, f"There is no source yet (see Ready). {name} follows it."
        )
    return None


def kept(name: str, is_contested: bool) -> Verdict:
    if is_contested:
        message = f"Something changes {name} as fast as it is put right. Exempt it from that controller."
        return Verdict(False, Reason.CONTESTED, message)
    return Verdict(True, Reason.CURRENT, f"{name} is current. Its readers depend on the operator being up.")


def name_taken(name: str) -> Verdict:
    message = f"A Secret {name} exists that credhealer did not make. Rename or delete it."
    return Verdict(False, Reason.NAME_TAKEN, message)
