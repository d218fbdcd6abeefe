"""`Connected`: what Cluster API says of its own connection, and whether the credential is to blame."""

from credhealer.core.advice import kubectl
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import AuthType, Finding, Severity, Subject
from credhealer.core.models import Verdict

_LOST = "Cluster API cannot connect to the cluster."
_BLAME_THE_CREDENTIAL = (Reason.UNAUTHORIZED, Reason.TLS_FAILURE, Reason.NO_RIGHTS)
_CONNECTED = Verdict(True, Reason.PROBE_SUCCEEDED, "Cluster API's health probe reaches the cluster.")


def has_lost_connection(subject: Subject) -> bool:
    """Returns whether Cluster API should be connected, and says that it is not."""
    cluster = subject.cluster
    return bool(
        cluster
        and cluster.cannot_connect
        and cluster.provisioned
        and not (cluster.paused or cluster.deleting)
    )


def connected(subject: Subject, findings: list[Finding], probed: Verdict | None) -> Verdict | None:
    """Returns the `Connected` condition, or None if there is no Cluster.

    `probed` must come from a probe that was made after any loss of the connection.
    """
    cluster = subject.cluster
    if cluster is None:
        return None
    if has_lost_connection(subject):
        return _explain_loss(subject, findings, probed)
    if cluster.deleting:
        return Verdict(None, Reason.DELETING, "The Cluster is being deleted.")
    if cluster.paused:
        return Verdict(
            None, Reason.PAUSED, "The Cluster is paused, so Cluster API does not update its conditions."
        )
    if cluster.is_assumed:
        return Verdict(None, Reason.NOT_REPORTED, "The operator cannot list Clusters. Its log has the cause.")
    if cluster.is_connected:
        return _CONNECTED
    if not cluster.provisioned:
        return Verdict(None, Reason.PROVISIONING, "The Cluster's control plane is not up yet.")
    return Verdict(
        None, Reason.NOT_REPORTED, "The Cluster's RemoteConnectionProbe condition is absent or Unknown."
    )


def _explain_loss(subject: Subject, findings: list[Finding], probed: Verdict | None) -> Verdict:
    describe = kubectl("describe", "clusters.cluster.x-k8s.io", subject.cluster_name or "", subject.namespace)
    if findings and findings[0].severity is Severity.ERROR:
        message = f"{_LOST} The credential is the likely cause: see Ready ({findings[0].reason})."
        return Verdict(False, Reason.CREDENTIAL_SUSPECTED, message)
    if probed and probed.status is False and probed.reason in _BLAME_THE_CREDENTIAL:
        message = f"{_LOST} The credential is the likely cause: see Reachable ({probed.reason})."
        return Verdict(False, Reason.CREDENTIAL_SUSPECTED, message)
    if probed and probed.status is not None:
        evidence = (
            "the server accepts it. If it was only just replaced, Cluster API reconnects within a minute. "
            "Otherwise check the network path from Cluster API's pod."
            if probed.status
            else f"the server does not answer. See Reachable ({probed.reason})."
        )
        return Verdict(
            False, Reason.OTHER_CAUSE, f"{_LOST} The credential is not the cause: {evidence}{describe}"
        )
    is_eks = subject.credential and subject.credential.auth_type is AuthType.EKS_TOKEN
    hint = " An EKS token also stops working when the AWS role session that signed it ends." if is_eks else ""
    message = (
        f"{_LOST} The credential looks valid, but only a probe can tell whether the server accepts it.{hint} "
        f"To find out, use `credhealer check --probe`.{describe}"
    )
    return Verdict(False, Reason.CAUSE_UNKNOWN, message)
