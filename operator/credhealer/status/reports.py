"""One CredentialHealth, and what in it is a problem. The rules follow those of the alerts."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import ValidationError

from credhealer.core import names
from credhealer.core.api.metadata import annotation
from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import seconds
from credhealer.core.extension.reader import State
from credhealer.core.facts import Severity
from credhealer.core.models import ReportedReader, Status
from credhealer.display import Note
from credhealer.kube.resources import Manifest

# Choices, what another condition explains, and what a healthy producer is known to do.
_NO_PROBLEM = (
    Reason.OPTED_OUT,
    Reason.OBSERVE_ONLY,
    Reason.NOT_READY,
    Reason.AWAITING_ROTATION,
    Reason.PROBE_NOT_ALLOWED,
    Reason.RENEWS_LATE,
)
_ENDED = (Reason.TOKEN_EXPIRED, Reason.CERTIFICATE_EXPIRED)
_GRAVEST_FIRST = ("Fresh", "Reachable", "Mirrored", "InUse", "Reloadable")
# Seconds. An operator says that a credential has ended well within this, and clocks differ by less.
_TIME_TO_REPORT = 60


class Report(NamedTuple):
    namespace: str
    name: str
    install: str | None
    status: Status
    problems: list[Note]  # the gravest first
    manifest: Manifest

    @property
    def is_healed(self) -> bool:
        in_use = self.status.condition("InUse")
        return in_use is not None and in_use.status == "True"

    @property
    def rank(self) -> tuple[object, ...]:
        """Failing now, about to fail, in doubt, with a warning, and then well."""
        status, ready = self.status, self.status.condition("Ready")
        if self.problems:
            return (
                self.problems[0].tone != "Error",
                status.expiration_time or "9",
                self.namespace,
                self.name,
            )
        is_late = (fresh := status.condition("Fresh")) and fresh.status == "False"
        is_in_doubt = not ready or ready.status != "True" or is_late or status.findings
        is_unhealed = not self.is_healed and status.condition("InUse") is not None
        return (2 if is_in_doubt else 3 if is_unhealed else 4, "", self.namespace, self.name)


def report_of(manifest: Manifest, now: float) -> Report:
    metadata = manifest["metadata"]
    metadata.pop("managedFields", None)
    try:
        status = Status.model_validate(manifest.get("status") or {})
        problems = list(_problems(status, now))
    except ValidationError:
        message = "This report is from a later release, or was edited by hand. Upgrade this command."
        status, problems = Status(), [Note("Error", "Unreadable", message)]
    if not manifest.get("status") and (seconds(metadata["creationTimestamp"]) or now) < now - _TIME_TO_REPORT:
        problems = [Note("Error", "OutOfDate", "This report was never filled in. Read the operator's log.")]
    install = annotation(manifest, names.INSTALL_ANNOTATION, None)
    return Report(metadata["namespace"], metadata["name"], install, status, problems, manifest)


def _problems(status: Status, now: float) -> Iterator[Note]:
    errors = [found for found in status.findings if found.severity is Severity.ERROR]
    yield from (Note("Error", found.reason, found.message) for found in errors)
    is_told = errors or any(found.reason in _ENDED for found in status.findings)
    if not is_told and (seconds(status.expiration_time) or now) < now - _TIME_TO_REPORT:
        message = (
            f"The credential in this report ended at {status.expiration_time}, and the report has not been "
            "written since. Look at the operator, and at the clock of this machine."
        )
        yield Note("Error", "OutOfDate", message)
    yield from (_failing(reader) for reader in status.readers or () if reader.state == State.FAILING)
    for type_ in _GRAVEST_FIRST:
        condition = status.condition(type_)
        if condition and condition.status == "False" and condition.reason not in _NO_PROBLEM:
            yield Note("Warning", condition.reason, condition.message)
    soon = (found for found in status.findings if found.reason == Reason.CA_EXPIRES_SOON)
    yield from (Note("Warning", found.reason, found.message) for found in soon)


def _failing(reader: ReportedReader) -> Note:
    place = ["-n", reader.namespace] if reader.namespace else []
    command = shlex.join(["kubectl", "describe", reader.kind.lower(), reader.name, *place])
    message = (
        f"{reader.kind} {reader.name} says that it cannot use this kubeconfig. If that has been mended, it "
        f"is waiting for its next try. Run: {command}"
    )
    return Note("Error", "ReaderFailing", message)
