"""All the findings for one credential: those in its text, and those that need the clock or its Cluster."""

import shlex
from collections.abc import Callable, Iterator

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339
from credhealer.core.facts import AuthType, ClusterFacts, Finding, Severity, Subject, Validity
from credhealer.core.kubeconfig.address import host_and_port, parse_address
from credhealer.core.producers import producer_of

Findings = Iterator[Finding]

_LONGEST_LABEL = 63
# As in the alert CredhealerCAExpiring: replacing a CA takes planning.
_CA_WARNING_SHARE, _LONGEST_CA_WARNING = 0.1, 180 * 86400
# These trouble a controller, but not a person at a workstation.
_CONTROLLER_ONLY = (
    Reason.FILE_REFERENCE,
    Reason.EXEC_PLUGIN,
    Reason.AUTH_PROVIDER,
    Reason.INTERACTIVE_LOGIN,
    Reason.LOOPBACK_SERVER,
)


def _is_plain_file(subject: Subject) -> bool:
    return subject.secret is None and subject.cluster is None


def _renewal(subject: Subject) -> str:
    if subject.cluster and subject.cluster.paused:
        return "Its Cluster is paused, which stops renewal: unpause it."
    if subject.producer:
        return f"Look at why the controller of {subject.producer} has not renewed it."
    return "Get a new one from its issuer."


def _name_is_too_long(cluster: ClusterFacts) -> str | None:
    if len(cluster.name) <= _LONGEST_LABEL:
        return None
    return (
        f"Cluster API finds a Cluster's Secret by a label, which holds {_LONGEST_LABEL} characters, and "
        f"this Cluster's name has {len(cluster.name)}. Create the Cluster again with a shorter name."
    )


def secret_exists(subject: Subject, now: float) -> Findings:
    cluster = subject.cluster
    if subject.secret or not cluster or cluster.paused or cluster.deleting:
        return
    if too_long := _name_is_too_long(cluster):
        yield Finding(
            Reason.SECRET_MISSING, Severity.ERROR, f"The Cluster can have no usable Secret. {too_long}"
        )
    elif cluster.provisioned and producer_of(cluster.control_plane).may_write_no_secret:
        message = (
            f"There is no Secret {subject.name}. With external authentication {cluster.control_plane} gets "
            "none from its provider: if Cluster API is to reach the cluster, write one."
        )
        yield Finding(Reason.SECRET_MISSING, Severity.WARNING, message)
    elif cluster.provisioned:
        producer = f"the controller of {cluster.control_plane}" if cluster.control_plane else "its provider"
        message = (
            f"The Cluster's control plane is up, but there is no Secret {subject.name}. "
            f"Look at why {producer} has not written it, or restore it from a backup."
        )
        yield Finding(Reason.SECRET_MISSING, Severity.ERROR, message)


def secret_has_the_cluster_label(subject: Subject, now: float) -> Findings:
    secret, cluster = subject.secret, subject.cluster
    if not (secret and cluster) or secret.cluster_label == cluster.name:
        return
    place = ["-n", subject.namespace] if subject.namespace else []
    label = f"{names.CLUSTER_NAME_LABEL}={cluster.name}"
    overwrite = [] if secret.cluster_label is None else ["--overwrite"]
    command = shlex.join(["kubectl", "label", "secret", secret.name, *place, label, *overwrite])
    state = "lacks its" if secret.cluster_label is None else "has another Cluster's name in its"
    message = f"The Secret {state} cluster-name label, by which Cluster API finds it. Run: {command}"
    yield Finding(Reason.MISSING_CLUSTER_LABEL, Severity.ERROR, _name_is_too_long(cluster) or message)


def text_is_sound(subject: Subject, now: float) -> Findings:
    for finding in subject.inspection.findings if subject.inspection else ():
        is_harmless_here = (_is_plain_file(subject) and finding.reason in _CONTROLLER_ONLY) or (
            subject.management_on_loopback and finding.reason == Reason.LOOPBACK_SERVER
        )
        yield finding._replace(severity=Severity.WARNING) if is_harmless_here else finding


def credential_is_in_date(subject: Subject, now: float) -> Findings:
    if (credential := subject.credential) is None:
        return
    start, end = credential.validity
    is_certificate = credential.auth_type is AuthType.CLIENT_CERTIFICATE
    if end is not None and now >= end:
        reason, what = (
            (Reason.CERTIFICATE_EXPIRED, "client certificate")
            if is_certificate
            else (Reason.TOKEN_EXPIRED, "token")
        )
        # kubectl lets an auth-provider renew its token and save it to the file.
        may_renew = credential.auth_type is AuthType.AUTH_PROVIDER and _is_plain_file(subject)
        severity = Severity.WARNING if may_renew else Severity.ERROR
        yield Finding(reason, severity, f"The {what} expired at {rfc3339(end)}. {_renewal(subject)}")
    elif is_certificate and start is not None and now < start:
        message = (
            f"The client certificate is not valid until {rfc3339(start)}. "
            "Check the clocks of its issuer and of this machine."
        )
        yield Finding(Reason.CERTIFICATE_NOT_YET_VALID, Severity.ERROR, message)


def _warned_from(authority: Validity) -> float | None:
    start, end = authority
    return end and end - min((end - (start or 0)) * _CA_WARNING_SHARE, _LONGEST_CA_WARNING)


def authority_is_in_date(subject: Subject, now: float) -> Findings:
    credential = subject.credential
    if not credential or (end := credential.ca_validity.end) is None:
        return
    if now >= end:
        message = (
            f"The certificate authority expired at {rfc3339(end)}, so the server cannot be verified. "
            "Renew the cluster's CA, and put the new one in certificate-authority-data."
        )
        yield Finding(Reason.CA_EXPIRED, Severity.ERROR, message)
    elif now >= (_warned_from(credential.ca_validity) or end):
        message = (
            f"The certificate authority ends at {rfc3339(end)}, and then the server cannot be verified. "
            "Renew the cluster's CA before that, and put the new one in certificate-authority-data."
        )
        yield Finding(Reason.CA_EXPIRES_SOON, Severity.WARNING, message)


def server_is_the_clusters(subject: Subject, now: float) -> Findings:
    credential, endpoint = subject.credential, subject.cluster and subject.cluster.endpoint
    server = parse_address(credential.server) if credential and endpoint else None
    if server and (dialled := host_and_port(server.host, server.port)) != endpoint:
        message = (
            f"The server is {dialled}, but the Cluster's controlPlaneEndpoint is {endpoint}. Unless it is "
            "a proxy or a private address of that cluster, have the provider write the Secret again."
        )
        yield Finding(Reason.ENDPOINT_MISMATCH, Severity.WARNING, message)


_CHECKS: tuple[Callable[[Subject, float], Findings], ...] = (
    secret_exists,
    secret_has_the_cluster_label,
    text_is_sound,
    credential_is_in_date,
    authority_is_in_date,
    server_is_the_clusters,
)


def findings(subject: Subject, now: float) -> list[Finding]:
    """Errors first. Messages give times, never countdowns, so that they change only when the facts do."""
    found = [finding for check in _CHECKS for finding in check(subject, now)]
    return sorted(found, key=lambda finding: finding.severity is not Severity.ERROR)


def next_change(subject: Subject, now: float) -> float | None:
    """When the clock alone next changes the findings."""
    if (credential := subject.credential) is None:
        return None
    moments = [credential.validity.end, credential.ca_validity.end, _warned_from(credential.ca_validity)]
    if credential.auth_type is AuthType.CLIENT_CERTIFICATE:
        moments.append(credential.validity.start)
    return min((moment for moment in moments if moment is not None and moment > now), default=None)
