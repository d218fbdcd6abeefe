"""One CredentialHealth, and what in it is a problem. The rules follow those of the alerts."""

import shlex
from collections.abc import Collection, Iterator
from typing import NamedTuple

from pydantic import ValidationError

from credhealer.core import names
from credhealer.core.api.metadata import annotation
from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import seconds
from credhealer.core.extension.reader import State
from credhealer.core.facts import Severity
from credhealer.core.health.grants import GrantState, grant_state
from credhealer.core.health.healing import Healing, healing_of
from credhealer.core.health.probes import PROBE_WARNINGS
from credhealer.core.health.readers import reader_failure
from credhealer.core.models import Status
from credhealer.display import Note
from credhealer.kube.resources import Manifest

# Choices, what another condition explains, and what a healthy producer is known to do.
_NO_PROBLEM = (
    Reason.OPTED_OUT,
    Reason.OBSERVE_ONLY,
    Reason.NOT_READY,
    Reason.DISCONNECTED,
    Reason.AWAITING_ROTATION,
    Reason.PROBE_NOT_ALLOWED,
    Reason.RENEWS_LATE,
)
_ENDED = (Reason.TOKEN_EXPIRED, Reason.CERTIFICATE_EXPIRED)
_FAILING_NOW = ("Connected", "Reachable")
# Seconds. An operator says that a credential has ended well within this, and clocks differ by less.
_TIME_TO_REPORT = 60


class Problem(NamedTuple):
    note: Note
    bites_at: float = 0  # when something starts to fail because of it; 0 if that has begun

    def as_json(self) -> dict[str, str]:
        return {"reason": self.note.reason, "message": self.note.message}


class Report(NamedTuple):
    namespace: str
    name: str
    install: str | None
    status: Status
    problems: list[Problem]  # the soonest first
    manifest: Manifest
    healing: Healing | None  # None unless it stands for a cluster

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def cluster_name(self) -> str | None:
        name: str | None = self.manifest.get("spec", {}).get("clusterName")
        return name

    @property
    def is_a_clusters(self) -> bool:
        """Whether the Secret is a Cluster's own kubeconfig."""
        return bool(self.cluster_name) and self.status.source in (None, names.CLUSTER_API_SOURCE)

    @property
    def is_readable(self) -> bool:
        return not any(one.note.reason == "Unreadable" for one in self.problems)

    def as_json(self) -> Manifest:
        healing = {"healing": healing_as_json(self.healing)} if self.healing else {}
        return self.manifest | healing | {"problems": [one.as_json() for one in self.problems]}

    def own_problems(self, common: Collection[Note]) -> list[Problem]:
        return [problem for problem in self.problems if problem.note not in common]

    def rank(self, common: Collection[Note]) -> tuple[int, float, bool, str, str]:
        """Sorts by how soon its own problems bite. Then come reports in doubt, unhealed ones, and the
        rest."""
        status, ready = self.status, self.status.condition("Ready")
        if own := self.own_problems(common):
            return 0, own[0].bites_at, own[0].note.tone != "Error", self.namespace, self.name
        is_late = (fresh := status.condition("Fresh")) and fresh.status == "False"
        is_in_doubt = not ready or ready.status != "True" or is_late or status.findings
        is_unhealed = self.problems or (self.healing and self.healing.is_outstanding)
        return 1 if is_in_doubt else 2 if is_unhealed else 3, 0, False, self.namespace, self.name


def report_of(manifest: Manifest, now: float) -> Report:
    metadata = manifest["metadata"]
    metadata.pop("managedFields", None)
    try:
        status = Status.model_validate(manifest.get("status") or {})
        problems = sorted(_problems(status, now), key=lambda problem: problem.bites_at)
    except ValidationError:
        message = "This report is from a later release, or was edited by hand. Upgrade this command."
        status, problems = Status(), [Problem(Note("Error", "Unreadable", message))]
    if not manifest.get("status") and (seconds(metadata["creationTimestamp"]) or now) < now - _TIME_TO_REPORT:
        message = "This report was never filled in. Read the operator's log."
        problems = [Problem(Note("Error", "OutOfDate", message))]
    install, healing = annotation(manifest, names.INSTALL_ANNOTATION, None), healing_of(status)
    return Report(metadata["namespace"], metadata["name"], install, status, problems, manifest, healing)


def healing_as_json(healing: Healing) -> dict[str, str | None]:
    return {field: value or None for field, value in healing._asdict().items()}


def _problems(status: Status, now: float) -> Iterator[Problem]:
    errors = [found for found in status.findings if found.severity is Severity.ERROR]
    yield from (Problem(Note("Error", found.reason, found.message)) for found in errors)
    ready, expiry = status.condition("Ready"), seconds(status.expiration_time)
    is_told = errors or any(found.reason in _ENDED for found in status.findings)
    is_hibernated = ready and ready.reason == Reason.HIBERNATED
    if not (is_told or is_hibernated) and (expiry or now) < now - _TIME_TO_REPORT:
        message = (
            f"The credential in this report ended at {status.expiration_time}, and the report has not been "
            "written since. Look at the operator, and at the clock of this machine."
        )
        yield Problem(Note("Error", "OutOfDate", message))
    for failure in (reader_failure(one) for one in status.readers or () if one.state == State.FAILING):
        yield Problem(Note("Error", failure.reason, failure.message))
    # A token that states no expiry is one that rotates, and those last about an hour.
    ends_at = expiry or now + 3600
    # Reloadable is last, because consumers that reconnect are still working.
    for condition in sorted(status.conditions, key=lambda one: one.type == "Reloadable"):
        if condition.type != "Ready" and condition.status == "False" and condition.reason not in _NO_PROBLEM:
            tone = "Error" if condition.type == "Connected" else "Warning"
            bites_at = 0 if condition.type in _FAILING_NOW else ends_at
            yield Problem(Note(tone, condition.reason, condition.message), bites_at)
    yield from (Problem(note, ends_at) for note in _further_failing_grants(status))
    for found in (found for found in status.findings if found.reason == Reason.CA_EXPIRES_SOON):
        yield Problem(Note("Warning", found.reason, found.message), seconds(status.ca_expiration_time) or now)
    for found in (found for found in status.findings if found.reason in PROBE_WARNINGS):
        yield Problem(Note("Warning", found.reason, found.message), ends_at)


def _further_failing_grants(status: Status) -> Iterator[Note]:
    """Yields a note for each failing grant except the first, which the condition `Granted` explains."""
    failing = [one for one in status.grants or () if grant_state(one) is GrantState.FAILING]
    granted = status.condition("Granted")
    is_first_explained = bool(failing and granted and granted.reason == failing[0].reason)
    for grant in failing[1:] if is_first_explained else failing:
        command = shlex.join(["kubectl", "describe", "credentialgrant", grant.name])
        message = f"CredentialGrant {grant.name} is failing here. Its status has the cause. Run: {command}"
        yield Note("Warning", grant.reason, message)
