"""Words how a grant stands in one Cluster, and the `Granted` condition."""

from collections.abc import Mapping, Sequence

from credhealer.core.api.reasons import Reason
from credhealer.core.models import Verdict

GRANTED = Verdict(True, Reason.GRANTED, "Its Secret is current.")
PROVISIONING = Verdict(None, Reason.PROVISIONING, "The Cluster's control plane is not up yet.")
SOURCE_NOT_READY = Verdict(
    False, Reason.SOURCE_NOT_READY, "The Cluster's own kubeconfig cannot be used: see its condition Ready."
)
BAD_NAME = Verdict(
    False, Reason.CANNOT_ISSUE, "With this Cluster's name filled in, secret.name is not a valid Secret name."
)
CONTESTED = Verdict(
    False,
    Reason.CONTESTED,
    "Something keeps changing its Secret, so credhealer restores it only now and then.",
)
BLIND = Verdict(
    False,
    Reason.NOT_OBSERVED,
    "The operator cannot watch or read all grants, so it renews and revokes none. Read its log.",
)
_ISSUING = Verdict(
    None,
    Reason.ISSUING,
    "A token is being requested from the workload cluster. If the Cluster's Secret holds an issued token, "
    "the provider is first asked to write its own.",
)
NO_PROVIDER = Verdict(
    False, Reason.RENEWAL_FAILING, "The provider has written no token with which to request one: see Fresh."
)


def issuing(is_renewal: bool, is_late: bool, obstacle: Verdict | None) -> Verdict:
    """Returns the verdict while a token is due, and no request has failed."""
    return obstacle or (NO_PROVIDER if is_late else GRANTED if is_renewal else _ISSUING)


def granted_without(missing_namespaces: Sequence[str]) -> Verdict:
    """Returns the verdict on a current Secret, whose account could not be bound in those namespaces."""
    if not missing_namespaces:
        return GRANTED
    more = f" It lacks {len(missing_namespaces) - 1} more of that list too." if missing_namespaces[1:] else ""
    return Verdict(
        False,
        Reason.ISSUE_FAILED,
        f"The workload cluster has no namespace {missing_namespaces[0]}, so the token has no rights "
        f"there. Create it, or take it out of access.namespaces.{more}",
    )


def changing_rights(failure: str, obstacle: Verdict | None) -> Verdict:
    if cause := failure or (obstacle and obstacle.message):
        return Verdict(False, Reason.REVOKE_FAILED, f"Its rights have not been brought up to date. {cause}")
    return Verdict(None, Reason.ISSUING, "Its rights are being brought up to date.")


def revoking(failure: str, command: str, obstacle: Verdict | None) -> Verdict:
    if cause := failure or (obstacle and obstacle.message):
        message = f"Its token is not yet revoked. {cause} To do that by hand, run in that cluster: {command}"
        return Verdict(False, Reason.REVOKE_FAILED, message)
    return Verdict(None, Reason.WITHDRAWING, "Its token is being revoked.")


def granted(by_grant: Mapping[str, Verdict]) -> Verdict | None:
    """Returns one Cluster's condition, which tells of the grant that stands worst."""
    if not by_grant:
        return None
    name, worst = min(by_grant.items(), key=lambda one: (one[1].status is not False, one[1].status is True))
    if worst.status:
        return worst._replace(message="The Secret of each grant is current.")
    return worst._replace(message=f"CredentialGrant {name}: {worst.message}")


def ready(matched: int, ready_clusters: int, failures: list[Verdict]) -> Verdict:
    """Returns a grant's own condition."""
    count = f"{ready_clusters} of {matched} Clusters are ready."
    if failures:
        return Verdict(False, failures[0].reason, f"{count} See status.failures.")
    if not matched:
        return Verdict(
            False, Reason.NO_CLUSTERS, "No Cluster matches. Check clusters.namespaces and the selector."
        )
    return (
        Verdict(True, Reason.GRANTED, count)
        if ready_clusters == matched
        else _ISSUING._replace(message=count)
    )
