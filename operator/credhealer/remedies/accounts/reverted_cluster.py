"""One workload cluster in a revert, and the lines that name what it keeps."""

from dataclasses import dataclass, field

from credhealer.core.facts import ClusterFacts, GrantMarks
from credhealer.core.health import clean_up
from credhealer.remedies.accounts import status_record
from credhealer.remedies.accounts.reports import Remains
from credhealer.remedies.accounts.source import AccountSource
from credhealer.remedies.accounts.state import Account
from credhealer.remedies.accounts.survey import NotDeleted
from credhealer.workload.client import WorkloadError
from credhealer.workload.service_accounts import Found

NO_CLUSTER = "There is no such Cluster here. If it was moved, leave the account to its new install."


@dataclass(eq=False)
class RevertedCluster:
    """One workload cluster that has, or may have, an account of ours."""

    source: AccountSource
    facts: ClusterFacts | None
    secrets: dict[str, GrantMarks] = field(default_factory=dict)  # that its grants keep
    survey_error: WorkloadError | None = None
    of_lost_clusters: list[Found] = field(default_factory=list)  # made here, for a Cluster that is gone
    is_waiting: bool = False  # for the provider's token

    @property
    def may_sign_in(self) -> bool:
        """False if its Secret is a copy, or its Cluster has been moved and may be using the tokens."""
        return bool(self.facts or self.source.cluster_name)

    @property
    def unfinished(self) -> list[Account]:
        return [account for _, account in sorted(self.source.accounts.items()) if account.tracked]

    @property
    def has_providers_token(self) -> bool:
        """Whether the Secret holds a credential of the provider's that has not been refused."""
        subject, provider = self.source.subject, self.source.provider
        is_provided = subject and subject.credential and not subject.credential.issued_to
        return bool(is_provided and not (provider and provider.is_refused))


def remains_of(clusters: list[RevertedCluster]) -> dict[str, Remains]:
    found = {one.source.key: Remains(status_record.reported(one.source), _describe(one)) for one in clusters}
    return {key: remains for key, remains in found.items() if remains.lines}


def _describe(cluster: RevertedCluster) -> list[str]:
    """Returns a line for each account that the cluster keeps."""

    def line(server: str, name: str, grant: str, cause: str) -> str:
        purpose = f"the grant {grant}" if grant else "the issued token"
        return (
            f"{cluster.source.key}: the cluster at {server} keeps the ServiceAccount {name} of {purpose}. "
            f"{cause} To delete it, run in that cluster: {clean_up.of_account(name)}"
        )

    not_reached, here = "The revert did not get that far.", cluster.source.address.server
    strays = [(one, NO_CLUSTER) for one in cluster.of_lost_clusters]
    if isinstance(error := cluster.survey_error, NotDeleted):
        strays += [(one, str(error)) for one in error.found]
    return [
        line(
            one.address.server,
            one.service_account.name,
            account.grant,
            account.removing.failure or not_reached,
        )
        for account in cluster.unfinished
        for one in account.tracked
    ] + [line(here, one.service_account.name, one.marks.grant, cause) for one, cause in strays]
