"""When a Secret gets a mirror, and the `Mirrored` condition that reports on it."""

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.extension.reader import Reader, Trait
from credhealer.core.facts import AuthType, Finding, Severity, Subject
from credhealer.core.models import Verdict

# The Errors that make the credential useless to every client. After any other, some client may still work.
_FATAL = {
    Reason.MALFORMED,
    Reason.CONTEXT_MISSING,
    Reason.NO_CREDENTIALS,
    Reason.TOKEN_MALFORMED,
    Reason.TOKEN_EXPIRED,
    Reason.TOKEN_NOT_YET_VALID,
    Reason.CERTIFICATE_EXPIRED,
    Reason.CERTIFICATE_NOT_YET_VALID,
    Reason.CERTIFICATE_UNUSABLE,
    Reason.KEY_MISMATCH,
}


def is_requested(subject: Subject) -> bool:
    """Returns whether a reader names the mirror, or an annotation asks for one.

    The Secret's annotation takes precedence over its Cluster's.
    """
    if any(use.is_of_mirror for use in subject.uses):
        return True
    own = subject.secret and subject.secret.mirror_annotation
    asked = own or (subject.cluster and subject.cluster.mirror_annotation)
    return asked is not None and asked.strip().lower() == "true"


def fatal_errors(subject: Subject, findings: list[Finding]) -> set[Reason]:
    """Returns the reasons why the source's credential must not replace the one in its mirror."""
    errors = {found.reason for found in findings if found.severity is Severity.ERROR}
    credential = subject.credential
    is_inline = credential and (
        credential.has_inline_token
        or (credential.auth_type is AuthType.CLIENT_CERTIFICATE and Trait.KEY_FILE not in credential.traits)
    )
    return errors & _FATAL if is_inline else errors


def only_looks_expired(subject: Subject, findings: list[Finding], mirrors_end: float | None) -> bool:
    """Whether the source's token has expired by our clock, and yet outlasts the mirror's.

    Copying such a token can do no harm, and it keeps the mirror alive while our clock is ahead.
    """
    end = subject.credential.validity.end if subject.credential else None
    outlasts = end is not None and mirrors_end is not None and end > mirrors_end
    return outlasts and fatal_errors(subject, findings) == {Reason.TOKEN_EXPIRED}


def obstacle(subject: Subject, findings: list[Finding], exists: bool) -> Verdict | None:
    """Returns the `Mirrored` condition that says why a mirror must not be written, or None if it may be."""
    name = subject.name + names.MIRROR_SUFFIX
    if len(name) > names.LONGEST_NAME:
        return Verdict(
            False, Reason.NAME_TOO_LONG, "The mirror's name would be too long. Shorten the Secret's."
        )
    if fatal_errors(subject, findings):
        state = "keeps its last good content" if exists else "is created once that is fixed"
        return Verdict(
            False, Reason.SOURCE_NOT_READY, f"The source is not usable (see Ready). {name} {state}."
        )
    if subject.credential is None:
        return Verdict(
            None, Reason.SOURCE_NOT_READY, f"There is no source yet (see Ready). {name} follows it."
        )
    return None


def only_observed(subject: Subject) -> Verdict:
    message = f"The operator only observes. Set its mode to heal to get {subject.name}{names.MIRROR_SUFFIX}."
    return Verdict(False, Reason.OBSERVE_ONLY, message)


def why_it_stays(subject: Subject, is_inherited: bool, unlisted: Reader | None) -> str:
    """Explains why a mirror that nothing asks for is kept. Returns "" if it should be deleted."""
    if is_inherited:
        return (
            "Nothing asks for it, but an earlier release made it and a pod may mount it. "
            "If none does, delete it."
        )
    if subject.cluster and subject.cluster.is_assumed:
        return "It is kept while Clusters cannot be listed, since this one's Cluster may ask for it."
    if unlisted:
        return f"It is kept while {unlisted.name}'s objects cannot be listed, since one of them may name it."
    return ""


def kept(name: str, is_contested: bool, remark: str = "") -> Verdict:
    if is_contested:
        message = (
            f"Something changes {name} as fast as credhealer restores it. Exempt it from that controller."
        )
        return Verdict(False, Reason.CONTESTED, message)
    message = f"{name} is current. Its readers depend on the operator being up. {remark}"
    return Verdict(True, Reason.CURRENT, message.rstrip())


def name_taken(name: str) -> Verdict:
    message = f"A Secret {name} exists that credhealer did not make. Rename or delete it."
    return Verdict(False, Reason.NAME_TAKEN, message)
