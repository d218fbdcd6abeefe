"""The token file as `credhealer check` sees it: copies, refusing versions and `Reloadable`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.facts import Finding, Severity, Subject
from credhealer.core.health.verdict import Assessment, StatusPart
from credhealer.core.link import is_our_link
from credhealer.core.models import Status
from credhealer.core.subjects.census import Census
from credhealer.core.subjects.mirror import Pair
from credhealer.remedies.inspector import Inspector
from credhealer.remedies.token_file.consumers.providers import Provider, managers_of, provider_of
from credhealer.remedies.token_file.consumers.versions import CLUSTER_API, Managers
from credhealer.remedies.token_file.copies import rules as copies
from credhealer.remedies.token_file.link.history import updated_history
from credhealer.remedies.token_file.link.outside_view import reloadable_from_outside
from credhealer.remedies.token_file.status import beside_issued_token, stored_fields

if TYPE_CHECKING:
    from credhealer.kube.client import Api

_MANAGERS_UNSEEN = (
    "You may not list Deployments in all namespaces, so a Cluster API that refuses these Secrets' token "
    "files goes unseen: ask for that right."
)


class TokenFileInspector(Inspector):
    chart_value = CLUSTER_API.preset
    caveat = (
        f"Token files work only with Cluster API {CLUSTER_API.known_versions}, so an upgrade can end them, "
        "even to a patch release."
    )

    def __init__(self) -> None:
        self._providers: list[Provider] = []  # those whose version decides whether a Secret may be linked

    async def look_in_cluster(self, api: "Api", census: Census) -> None:
        """Finds out Cluster API's version, if there is a Cluster whose Secret has a link or could get one."""
        # Imported here, so that a check of files does not wait for the API client.
        from credhealer.remedies.token_file.sidecars.managers import find_managers

        credentials = [one.subject.credential for one in census.found() if one.subject.cluster_name]
        if not any(one and one.token_file_name for one in credentials):
            return
        if (found := await find_managers(api, census.notes)) is not None:
            self._providers = found
        elif any(one and one.has_link for one in credentials):
            census.notes.append(_MANAGERS_UNSEEN)

    def relate(self, census: Census, subjects: Sequence[Subject]) -> Sequence[Subject]:
        in_files = list(filter(None, map(provider_of, census.deployments)))
        census.passed_over["Deployment object{s}"] += len(census.deployments) - len(in_files)
        self._providers += in_files
        return copies.matched(subjects)

    def findings(self, subject: Subject, pair: Pair | None, findings: list[Finding]) -> list[Finding]:
        is_linked = subject.credential and is_our_link(subject.credential.token_file)
        if not (is_linked and (refusal := self._refusal(subject))):
            return findings
        message = (
            f"The kubeconfig names credhealer's token file, which can lock Cluster API out. {refusal} To "
            "remove the tokenFile, upgrade credhealer's operator, or run `credhealer revert`."
        )
        return [Finding(Reason.LINK_REFUSED, Severity.ERROR, printable(message)), *findings]

    def status(self, subject: Subject, assessment: Assessment) -> StatusPart:
        history = updated_history(None, subject, assessment, core_image="")
        reloadable = beside_issued_token(subject, reloadable_from_outside(subject, assessment, history))
        return StatusPart({"Reloadable": reloadable}, stored_fields(subject, history))

    def could_heal(self, subject: Subject, status: Status, now: float) -> bool:
        return not (self._refusal(subject) or subject.strict_readers)

    def _refusal(self, subject: Subject) -> str:
        """Returns why one of Cluster API's controllers must not meet a link in that Secret, or ""."""
        return Managers(managers_of(subject.namespace, self._providers)).refusal(subject)


INSPECTOR = TokenFileInspector
