"""Words how a grant stands in one Cluster, and the `Granted` condition."""

from collections.abc import Mapping

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.facts import Finding
from credhealer.core.models import Verdict
from credhealer.workload.rights import Shortfall

GRANTED = Verdict(True, Reason.GRANTED, "Its Secret is current.")
PROVISIONING = Verdict(None, Reason.PROVISIONING, "The Cluster's control plane is not up yet.")
SOURCE_NOT_READY = Verdict(
    False,
    Reason.SOURCE_NOT_READY,
    "The kubeconfig that the grant starts from cannot be used: see its condition Ready.",
)
BAD_NAME = Verdict(
    False, Reason.CANNOT_ISSUE, "With this cluster's name filled in, secret.name is not a valid Secret name."
)
BAD_ANNOTATION = Verdict(
    False,
    Reason.CANNOT_ISSUE,
    f"The cluster's name is not valid. Set the Secret's annotation {names.CLUSTER_NAME_ANNOTATION} to "
    "lower-case letters, digits, hyphens and dots.",
)
SEVERAL_CREDENTIALS = Verdict(
    False,
    Reason.CANNOT_ISSUE,
    f"The Secret holds several credentials. Name the key of one in its annotation {names.KEY_ANNOTATION}.",
)
IS_A_COPY = Verdict(
    False,
    Reason.CANNOT_ISSUE,
    "The Secret is a copy of another that credhealer has written to, so it is no source. Select that one.",
)
ON_LOOPBACK = Verdict(
    False,
    Reason.LOOPBACK_SERVER,
    "The Secret's server is on localhost, which in a pod means that pod itself. Select a Secret with an "
    "address that pods can reach. For vcluster, have it export one with exportKubeConfig.additionalSecrets.",
)
REVOKING = Verdict(None, Reason.WITHDRAWING, "Its token is being revoked.")
CHANGING_RIGHTS = Verdict(None, Reason.ISSUING, "Its rights are being brought up to date.")
RIGHTS_NOT_CHECKED = Verdict(
    None,
    Reason.ISSUING,
    "Its token is current, but the operator has not been able to check its rights since it started.",
)
BLIND = Verdict(
    False,
    Reason.NOT_OBSERVED,
    "The operator cannot watch or read all grants, so it renews and revokes none. Read its log.",
)
ISSUING = Verdict(
    None,
    Reason.ISSUING,
    "A token is being requested from the workload cluster. If the Cluster's Secret holds an issued token, "
    "the provider is first asked to write its own.",
)
NOT_RECONCILED = Verdict(None, Reason.ISSUING, "The operator has not yet applied the grant to this cluster.")
NO_PROVIDER = Verdict(
    False,
    Reason.RENEWAL_FAILING,
    "credhealer needs the provider's own token, and the provider has written no token: see Fresh.",
)


def no_credential(finding: Finding) -> Verdict:
    """An empty Secret is usually one whose cluster is still being created, so that is no failure."""
    status = None if finding.reason == Reason.KEY_MISSING else False
    return Verdict(
        status, finding.reason, f"The Secret holds no credential that can be read. {finding.message}"
    )


def token_is_dead(cause: Verdict | None, has_expired: bool) -> Verdict:
    """Returns the verdict on a Secret whose token no longer works. `cause` says why it has no new one."""
    problem = "Its token has expired." if has_expired else "The workload cluster refuses its token."
    cause = cause or Verdict(False, Reason.RENEWAL_FAILING, "A new one is being requested.")
    return Verdict(False, cause.reason, f"{problem} {cause.message}")


def rights_are_outdated(cause: str) -> Verdict:
    return Verdict(False, Reason.REVOKE_FAILED, f"Its rights have not been brought up to date. {cause}")


def lacks_rights(cause: Verdict) -> Verdict:
    return Verdict(False, Reason.ISSUE_FAILED, f"Its token lacks some of the grant's rights. {cause.message}")


def falls_short(shortfall: Shortfall) -> Verdict | None:
    """Returns the verdict on a current Secret whose account could not be given all its rights."""
    missing, message = shortfall.missing_namespaces, shortfall.refusal
    if shortfall.missing_role:
        message = (
            f"The workload cluster has no ClusterRole {printable(shortfall.missing_role)}, so the token "
            "has no rights. Correct access.clusterRole, or create that role."
        )
    elif missing and not message:
        more = f" It lacks {len(missing) - 1} more of that list too." if missing[1:] else ""
        message = (
            f"The workload cluster has no namespace {missing[0]}, so the token has no rights there. "
            f"Create it, or take it out of access.namespaces.{more}"
        )
    return Verdict(False, Reason.ISSUE_FAILED, message) if message else None


def granted(by_grant: Mapping[str, Verdict]) -> Verdict | None:
    """Returns one Cluster's condition, which tells of the grant that stands worst."""
    if not by_grant:
        return None
    name, worst = min(by_grant.items(), key=lambda one: (one[1].status is not False, one[1].status is True))
    if worst.status:
        return worst._replace(message="The Secret of each grant is current.")
    return worst._replace(message=f"CredentialGrant {name}: {worst.message}")


def ready(matched: int, ready_clusters: int, failures: list[str], is_waiting: bool, kind: str) -> Verdict:
    """Returns a grant's own condition. `failures` has the reason for each cluster that has failed."""
    count = f"{ready_clusters} of {matched} {kind}s are ready."
    if failures:
        also = " and status.waiting" if is_waiting else ""
        return Verdict(False, failures[0], f"{count} See status.failures{also}.")
    if not matched:
        fields = "namespaces, names and selector" if kind == "Cluster" else "namespaces and selector"
        return Verdict(
            False, Reason.NO_CLUSTERS, f"No {kind} matches. Check the {fields} in spec.{kind.lower()}s."
        )
    if is_waiting:
        return Verdict(None, Reason.ISSUING, f"{count} See status.waiting.")
    return Verdict(True, Reason.GRANTED, count)
