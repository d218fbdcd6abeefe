"""Reports on the readers of a Secret that are not wired consumers, and whether a rotation reaches each."""

from collections.abc import Sequence

from credhealer.core.advice import kubectl
from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.extension.reader import Rotation, State, Use
from credhealer.core.facts import Finding, Severity, Subject
from credhealer.core.models import ReportedReader, Verdict


def _rotation(use: Use, consumers: Sequence[ReportedReader]) -> Rotation:
    is_wired = any(one.name == use.reader.workload and one.state == Reason.RELOADING for one in consumers)
    return Rotation.REREADS if is_wired and not use.is_of_mirror else use.reader.rotation


def reported(use: Use, consumers: Sequence[ReportedReader], is_short_lived: bool) -> ReportedReader:
    """Returns a reader's entry in the status.

    It includes advice only for a short-lived token, since otherwise there is nothing to do.
    """
    rotation = _rotation(use, consumers)
    return ReportedReader(
        kind=use.kind,
        namespace=use.namespace or None,
        name=use.name,
        via="Mirror" if use.is_of_mirror else "Secret",
        state=use.state,
        rotation=rotation,
        advice=use.reader.advice if is_short_lived and rotation is not Rotation.REREADS else None,
        failure=use.failure or None,
    )


def reader_failure(reader: ReportedReader) -> Finding:
    """Returns the finding about a reader that is Failing."""
    cause = f" {reader.failure}" if reader.failure else ""
    message = (
        f"{reader.kind} {reader.name} says that it cannot use this kubeconfig.{cause} If you have "
        f"already fixed this, wait until the {reader.kind} is reconciled again."
        f"{kubectl('describe', reader.kind, reader.name, reader.namespace or '')}"
    )
    return Finding(Reason.READER_FAILING, Severity.ERROR, printable(message))


def for_every_reader(in_use: Verdict, subject: Subject, consumers: Sequence[ReportedReader]) -> Verdict:
    """Returns InUse for a Secret whose consumers are healed. It stays True only if its other readers are."""
    unhealed = [
        use
        for use in subject.readers
        if use.state is not State.SUSPENDED and _rotation(use, consumers) is not Rotation.REREADS
    ]
    if not unhealed:
        return in_use
    failing = [use for use in unhealed if use.reader.rotation is Rotation.KEEPS_FIRST_TOKEN]
    use = (failing or unhealed)[0]
    message = f"The consumers reread the token file, but {use.by} reads this Secret too. {use.reader.advice}"
    return Verdict(False if failing else None, Reason.PARTLY_RELOADING, printable(message))
