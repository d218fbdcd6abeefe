"""Turns what a server says in a probe into the `Reachable` condition."""

import re
import ssl
import time

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339
from credhealer.core.expiry import read_token
from credhealer.core.health.probes import Expectation
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.kubeconfig.certificates import read_authority
from credhealer.core.models import Verdict
from credhealer.probe import refusals, rights
from credhealer.probe.outcome import Failed
from credhealer.probe.rights import Rights
from credhealer.probe.session import Answer, Session
from credhealer.probe.target import Endpoint

_PLAIN_NAME = re.compile(r"[\w:@./+=,|#-]{1,200}", re.ASCII)
# A user's name is not shown if so many of its characters in a row are also in the credential.
_LONGEST_OVERLAP = 12
_DROPPED = "Look for a proxy that drops the credential"


def check_is_signed_in(server: Endpoint, kubeconfig: Kubeconfig, answer: Answer) -> None:
    """Raises Failed unless the answer to `GET /api` is a Kubernetes API's."""
    status = answer.status
    if status == 200 and b'"APIVersions"' in answer.body:
        return
    if status == 401:
        cause = refusals.explain(server, kubeconfig.user, answer)
        raise Failed(Reason.UNAUTHORIZED, f"{server} rejects the credential (401). {cause}")
    if status == 403:
        remedy = f"{_DROPPED}, or a missing system:discovery binding."
        if "as" in kubeconfig.user:
            remedy = "The kubeconfig impersonates another user, so check that it has the right to do that."
        raise Failed(
            Reason.UNAUTHORIZED, f"{server} forbids what any signed-in user may read (403). {remedy}"
        )
    if status >= 500 or status == 429:
        detail = "Check the server's health, and any proxy or mesh before it."
    elif 300 <= status < 400:
        detail = "Redirects are not followed: give the API server's own address."
    else:
        detail = "That is not a Kubernetes API's answer: check the server's address and path."
    raise Failed(Reason.UNAVAILABLE, f"{server} answered {status}. {detail}")


def accepted(server: Endpoint, certificate: bytes | None, expected: Expectation) -> Verdict:
    """Returns the verdict on a server that has signed the user in. `certificate` is the server's, in DER."""
    found = read_authority(ssl.DER_cert_to_PEM_cert(certificate).encode()) if certificate else None
    start, end = found.validity if found else (None, None)
    if start is not None and end is not None and end - time.time() < expected.margin(end - start):
        message = (
            f"{server} accepts the credential, but the server's own certificate ends at {rfc3339(end)}. "
            "After that no client can verify it. Renew it there, as `kubeadm certs renew apiserver` does."
        )
        return Verdict(True, Reason.SERVER_CERTIFICATE_EXPIRING, message)
    return Verdict(True, Reason.ACCEPTED, f"{server} accepts the credential.")


async def check_rights(
    session: Session, server: Endpoint, kubeconfig: Kubeconfig, expected: Expectation
) -> None:
    """Raises Failed if the server says that the user is anonymous, or may do nothing."""
    name = await rights.user_name(session)
    if name == "system:anonymous":
        raise Failed(Reason.UNAUTHORIZED, f"{server} takes the request for an anonymous one. {_DROPPED}.")
    asked = _namespaces(kubeconfig, expected)
    found = await rights.rights_in(session, asked) if expected.asks_for_rights else Rights.SOME
    if found is Rights.SOME:
        return
    who = f" as {name}" if _is_safe_to_show(name, kubeconfig) else ""
    message = (
        f"{server} signs the credential in{who}, but gives it no rights in the whole cluster, nor in the "
        f"namespace {' or '.join(asked)}. Bind a role to that user, or on EKS associate an access policy."
    )
    if found is Rights.NONE_LISTED:
        message += (
            " The server does not list the rights that a cloud's IAM gives, so only listing pods was tried."
        )
    if expected.namespaces is not None:
        raise Failed(Reason.NO_RIGHTS, message)
    elsewhere = "If it is meant for another namespace, name that one in its context."
    raise Failed(Reason.NO_RIGHTS, f"{message} {elsewhere}", status=None)


def _namespaces(kubeconfig: Kubeconfig, expected: Expectation) -> list[str]:
    """Returns the namespaces to ask about. A server lists a user's rights for only one at a time."""
    named = list(expected.namespaces or ())
    if expected.namespaces is None:
        claims = read_token(kubeconfig.user.get("token", "")).claims
        named = [kubeconfig.context.get("namespace") or "default", *([claims.namespace] if claims else [])]
    return list(dict.fromkeys(filter(names.DNS_NAME.fullmatch, named))) or ["default"]


def _is_safe_to_show(name: str, kubeconfig: Kubeconfig) -> bool:
    secrets = [kubeconfig.user[field] for field in ("token", "password") if kubeconfig.user.get(field)]
    starts = range(max(len(name) - _LONGEST_OVERLAP, 0) + 1)
    return bool(_PLAIN_NAME.fullmatch(name)) and not any(
        secret in name or any(name[start : start + _LONGEST_OVERLAP] in secret for start in starts)
        for secret in secrets
    )
