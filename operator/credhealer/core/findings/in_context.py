"""All the findings for one credential: those in its text, and those that need the clock or its Cluster."""

import math
import posixpath
import shlex
from collections.abc import Callable, Iterator

from credhealer.core import names
from credhealer.core.advice import renewal_advice
from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.api.times import rfc3339
from credhealer.core.extension.reader import State
from credhealer.core.facts import AuthType, Finding, Severity, Subject, Validity
from credhealer.core.findings.for_readers import for_readers, in_its_words
from credhealer.core.findings.in_tokens import token_states_its_end
from credhealer.core.kubeconfig.address import host_and_port, parse_address
from credhealer.core.limits import LONGEST_TOKEN, MOST_LISTED
from credhealer.core.producers import producer_of

Findings = Iterator[Finding]

_LONGEST_LABEL = 63
# As in the alert CredhealerCAExpiring: replacing a CA takes planning.
_CA_WARNING_SHARE, _LONGEST_CA_WARNING = 0.1, 180 * 86400
# Servers allow a token's issuer a minute, or for EKS a few.
_CLOCK_ALLOWANCE = 300
_CHECK_CLOCKS = "Check the clocks of its issuer and of this machine."


def _name_is_too_long(cluster: str) -> str | None:
    if len(cluster) <= _LONGEST_LABEL:
        return None
    return (
        f"Cluster API finds a Cluster's Secret by a label, which holds {_LONGEST_LABEL} characters, and "
        f"this Cluster's name has {len(cluster)}. Create the Cluster again with a shorter name."
    )


def secret_exists(subject: Subject, now: float) -> Findings:
    cluster = subject.cluster
    if subject.secret or not cluster or cluster.paused or cluster.deleting:
        return
    if too_long := _name_is_too_long(cluster.name):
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


def named_secret_exists(subject: Subject, now: float) -> Findings:
    if subject.secret or subject.cluster or not subject.is_named:
        return
    active = [use for use in subject.uses if use.state is not State.SUSPENDED and not use.is_of_mirror]
    use = (active or subject.uses)[0]
    if subject.is_from_files:
        message = f"{use.by} names this Secret, which is not in these files. Add it, or pass --no-discover."
    else:
        message = (
            f"{use.by} names this Secret, which does not exist. Create it, or correct {use.reader.field}."
        )
    is_sure = active and not subject.is_from_files
    yield Finding(Reason.SECRET_MISSING, Severity.ERROR if is_sure else Severity.WARNING, printable(message))


def secret_has_the_cluster_label(subject: Subject, now: float) -> Findings:
    secret, cluster = subject.secret, subject.cluster_name
    if not (secret and cluster) or secret.cluster_label == cluster:
        return
    place = ["-n", subject.namespace] if subject.namespace else []
    label = f"{names.CLUSTER_NAME_LABEL}={cluster}"
    overwrite = [] if secret.cluster_label is None else ["--overwrite"]
    command = shlex.join(["kubectl", "label", "secret", secret.name, *place, label, *overwrite])
    state = "lacks its" if secret.cluster_label is None else "has another name than its Cluster's in its"
    message = f"The Secret {state} cluster-name label, by which Cluster API finds it. Run: {command}"
    yield Finding(Reason.MISSING_CLUSTER_LABEL, Severity.ERROR, _name_is_too_long(cluster) or message)


def link_is_not_redirected(subject: Subject, now: float) -> Findings:
    if subject.redirects:
        message = (
            f"This Secret was copied from {subject.redirects} together with its tokenFile, but names another "
            "server, proxy or certificate authority. A consumer that has credhealer's agent would send that "
            "Secret's tokens there. Delete this Secret. If it is needed, create it again without the "
            "tokenFile."
        )
        yield Finding(Reason.COPIED_LINK, Severity.ERROR, message)


def link_is_its_own(subject: Subject, now: float) -> Findings:
    secret, credential = subject.secret, subject.credential
    if not (secret and credential and credential.has_link) or secret.source.allows_links or subject.redirects:
        return
    if posixpath.basename(credential.token_file or "") != credential.token_file_name:
        message = (
            "credhealer never links this kind of Secret, so its tokenFile was copied from another Secret. "
            "A consumer that has credhealer's agent uses that other Secret's token. Unless that is meant, "
            "remove the tokenFile, or make the copy from the other Secret's mirror."
        )
        yield Finding(Reason.COPIED_LINK, Severity.WARNING, message)


def server_is_registered_once(subject: Subject, now: float) -> Findings:
    if subject.same_server_as:
        message = (
            f"The Secret {subject.same_server_as} names the same server. Argo CD uses one of the two for all "
            "Applications, with that one's credential and namespaces. Merge them, or delete one."
        )
        yield Finding(Reason.DUPLICATE_SERVER, Severity.WARNING, printable(message))


def grant_is_in_force(subject: Subject, now: float) -> Findings:
    if not ((marks := subject.grant) and subject.has_lost_its_grant):
        return
    consequence = (
        "revoked or no longer renewed. Restore the grant, or delete the Secret. If an ApplicationSet "
        "selects the Secret, deleting it also deletes that cluster's Applications."
        if marks.has_ended
        else "no longer renewed. The token has not been revoked yet, and deleting the Secret would not "
        f"revoke it. The condition Granted of the CredentialHealth {marks.source} says why."
    )
    message = f"The CredentialGrant {marks.grant} no longer covers this Secret's Cluster, so its token is "
    yield Finding(Reason.GRANT_ENDED, Severity.ERROR, printable(message + consequence))


def token_fits_an_agent(subject: Subject, now: float) -> Findings:
    if subject.credential and subject.credential.is_token_too_long:
        message = (
            f"The token is longer than {LONGEST_TOKEN // 1024} KiB. Many proxies refuse such a header, and "
            "credhealer keeps no token file for it. Check that the field holds only the token."
        )
        yield Finding(Reason.TOO_LARGE, Severity.WARNING, message)


def text_is_sound(subject: Subject, now: float) -> Findings:
    yield from for_readers(subject)


def credential_is_in_date(subject: Subject, now: float) -> Findings:
    if (credential := subject.credential) is None or subject.is_hibernated or subject.has_lost_its_grant:
        return
    start, end = credential.validity
    is_certificate = credential.auth_type is AuthType.CLIENT_CERTIFICATE
    # The server takes either of a token and a certificate.
    has_spare = credential.spare is not None and now < (credential.spare.end or math.inf)
    severity = Severity.WARNING if has_spare else Severity.ERROR
    spare = f" Only the {'token' if is_certificate else 'client certificate'} beside it may work." * has_spare
    if end is not None and now >= end:
        reason, what = (
            (Reason.CERTIFICATE_EXPIRED, "client certificate")
            if is_certificate
            else (Reason.TOKEN_EXPIRED, "token")
        )
        # kubectl lets an auth-provider renew its token and save it to the file.
        may_renew = credential.auth_type is AuthType.AUTH_PROVIDER and subject.secret is None
        severity = Severity.WARNING if may_renew else severity
        advice = renewal_advice(subject, has_expired=not has_spare)
        yield Finding(reason, severity, f"The {what} expired at {rfc3339(end)}.{spare} {advice}")
    elif is_certificate and start is not None and now < start:
        message = f"The client certificate is not valid until {rfc3339(start)}.{spare} {_CHECK_CLOCKS}"
        yield Finding(Reason.CERTIFICATE_NOT_YET_VALID, severity, message)
    elif not is_certificate and credential.not_before and now < credential.not_before - _CLOCK_ALLOWANCE:
        message = (
            f"The server refuses the token until {rfc3339(credential.not_before)}.{spare} {_CHECK_CLOCKS}"
        )
        yield Finding(Reason.TOKEN_NOT_YET_VALID, severity, message)
    elif start is not None and now < start - _CLOCK_ALLOWANCE:
        message = f"The token is dated {rfc3339(start)}, and may be refused until then. {_CHECK_CLOCKS}"
        yield Finding(Reason.TOKEN_NOT_YET_VALID, Severity.WARNING, message)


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
    elif len(credential.authorities) == 1 and now < (start := credential.ca_validity.start or 0):
        message = f"The certificate authority is not valid until {rfc3339(start)}. {_CHECK_CLOCKS}"
        yield Finding(Reason.CERTIFICATE_NOT_YET_VALID, Severity.ERROR, message)
    elif now >= (_warned_from(credential.ca_validity) or end):
        message = (
            f"The certificate authority ends at {rfc3339(end)}, and then the server cannot be verified. "
            "Renew the cluster's CA before that, and put the new one in certificate-authority-data."
        )
        yield Finding(Reason.CA_EXPIRES_SOON, Severity.WARNING, message)


def authority_is_the_clusters(subject: Subject, now: float) -> Findings:
    own = subject.credential.authorities if subject.credential else ()
    if own and subject.authorities and subject.cluster_name and set(own).isdisjoint(subject.authorities):
        message = (
            f"Its certificate authority is not the one in the Secret {subject.cluster_name}-ca. "
            "Unless a proxy stands before the server, the cluster's CA was replaced: have the provider write "
            "this Secret again."
        )
        yield Finding(Reason.CA_MISMATCH, Severity.WARNING, message)


def server_is_the_clusters(subject: Subject, now: float) -> Findings:
    credential, endpoint = subject.credential, subject.cluster and subject.cluster.endpoint
    server = parse_address(credential.server) if credential and endpoint else None
    if server and (dialled := host_and_port(server.host, server.port)) != endpoint:
        message = (
            f"The server is {dialled}, but the Cluster's controlPlaneEndpoint is {endpoint}. Unless it is "
            "a proxy or a private address of that cluster, have the provider write the Secret again."
        )
        yield Finding(Reason.ENDPOINT_MISMATCH, Severity.WARNING, message)


Check = Callable[[Subject, float], Findings]
_OF_THE_SECRET: tuple[Check, ...] = (
    link_is_not_redirected,
    secret_exists,
    named_secret_exists,
    secret_has_the_cluster_label,
    server_is_registered_once,
    grant_is_in_force,
)
_OF_EACH_CREDENTIAL: tuple[Check, ...] = (
    text_is_sound,
    link_is_its_own,
    token_states_its_end,
    token_fits_an_agent,
    credential_is_in_date,
    authority_is_in_date,
    authority_is_the_clusters,
    server_is_the_clusters,
)


def findings(subject: Subject, now: float) -> list[Finding]:
    """Returns all the findings for a subject, Errors first.

    Messages give absolute times, never countdowns, so that they change only when the facts do.
    """
    found = [finding for check in _OF_THE_SECRET for finding in check(subject, now)]
    if subject.inspection and subject.inspection.parts:
        found += subject.inspection.findings
    found += [
        in_its_words(finding, subject, which)
        for which, part in subject.parts()
        for check in _OF_EACH_CREDENTIAL
        for finding in check(part, now)
    ]
    # A token that is out of date must be replaced whatever its form, so its dates come first.
    is_out_of_date = any(one.reason in (Reason.TOKEN_EXPIRED, Reason.TOKEN_NOT_YET_VALID) for one in found)
    found.sort(
        key=lambda one: (
            one.severity is not Severity.ERROR,
            is_out_of_date and one.reason is Reason.TOKEN_MALFORMED,
        )
    )
    if left_out := len(found[MOST_LISTED:]):
        message = f"{left_out:,} more findings are not listed. Fix these, and look again."
        found[MOST_LISTED:] = [Finding(Reason.TOO_LARGE, Severity.WARNING, message)]
    return found


def next_change(subject: Subject, now: float) -> float | None:
    """Returns the next time at which the findings change by time passing alone, or None."""
    moments: list[float | None] = []
    for credential in filter(None, (part.credential for _, part in subject.parts())):
        start, end = credential.validity
        allowance = 0 if credential.auth_type is AuthType.CLIENT_CERTIFICATE else _CLOCK_ALLOWANCE
        moments += [start and start - allowance, end, credential.spare and credential.spare.end]
        moments += [credential.not_before and credential.not_before - _CLOCK_ALLOWANCE]
        moments += [*credential.ca_validity, _warned_from(credential.ca_validity)]
    return min((moment for moment in moments if moment is not None and moment > now), default=None)
