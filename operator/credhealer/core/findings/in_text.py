"""The findings that follow from a kubeconfig's text alone, with no clock and no cluster.

Severities are those for Cluster API. `for_readers` has them for other readers, and for a plain file.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from credhealer.core.api.reasons import Reason
from credhealer.core.expiry import ReadToken
from credhealer.core.facts import Finding, Severity
from credhealer.core.findings.in_plugins import plugin_findings
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.kubeconfig.address import (
    Address,
    has_no_public_certificate,
    is_loopback_host,
    is_workstation_host,
    parse_address,
)
from credhealer.core.kubeconfig.certificates import Authority, ClientCertificate
from credhealer.core.link import is_our_link
from credhealer.core.token_mistakes import MISSING_VALUE

Findings = Iterator[Finding]

_CREDENTIALS = frozenset(
    (
        *("token", "tokenFile", "client-certificate", "client-certificate-data"),
        *("username", "exec", "auth-provider"),
    )
)
_CERTIFICATES = frozenset(("client-certificate", "client-certificate-data"))
_TOKENS = frozenset(("token", "tokenFile", "exec", "auth-provider"))
_TRUST = frozenset(("certificate-authority", "certificate-authority-data", "insecure-skip-tls-verify"))
_MISSING_HOSTS = ("null", "nil", "none", "undefined")
_NULL_TOKEN = re.compile(rb'(?m)^[ {]*"?token"?: ?(null|Null|NULL|~)[,} \r]*$')
_TLS_PORTS = (443, 6443)
_EXEC_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_MODES = ("Never", "IfAvailable", "Always")
_REENCODE = "Encode the PEM text once, in base64; kubectl config view omits it unless given --raw."


class Reading(NamedTuple):
    """A kubeconfig with its parts decoded. A part is None if it is absent or cannot be read."""

    kubeconfig: Kubeconfig
    server: Address | None
    token: ReadToken | None
    certificate: ClientCertificate | None
    authority: Authority | None


def _error(reason: Reason, message: str) -> Finding:
    return Finding(reason, Severity.ERROR, message)


def _refused(cause: str, remedy: str) -> Finding:
    return _error(Reason.MALFORMED, f"{cause}, which client-go refuses. {remedy}.")


def addresses_are_urls(reading: Reading) -> Findings:
    cluster = reading.kubeconfig.cluster
    if "server" not in cluster:
        yield _refused("The current cluster has no server", "Set it to the API server's https:// URL")
    elif reading.server is None or reading.server.scheme not in ("", "http", "https"):
        yield _error(Reason.MALFORMED, "The server is not a valid URL. Write it as https://HOST:PORT.")
    elif reading.server.host in _MISSING_HOSTS:
        message = (
            "The server's host is a word such as null, which a script writes for a value that is missing. "
            "Set it to the API server's https:// URL."
        )
        yield _error(Reason.MALFORMED, message)
    if "proxy-url" in cluster:
        proxy = parse_address(cluster["proxy-url"])
        if proxy is None or proxy.scheme not in ("http", "https", "socks5"):
            yield _refused("The proxy-url is not an http, https or socks5 URL", "Correct or remove it")


def authority_is_usable(reading: Reading) -> Findings:
    cluster = reading.kubeconfig.cluster
    inline, in_file = "certificate-authority-data" in cluster, "certificate-authority" in cluster
    if inline and reading.authority is None:
        yield _error(
            Reason.MALFORMED, f"The certificate-authority-data holds no PEM certificate. {_REENCODE}"
        )
    if reading.authority and reading.authority.flaw:
        message = (
            f"The certificate authority has {reading.authority.flaw}, which Go refuses. Replace that CA."
        )
        yield _error(Reason.CERTIFICATE_UNUSABLE, message)
    if (inline or in_file) and "insecure-skip-tls-verify" in cluster:
        yield _refused("The cluster has both a CA and insecure-skip-tls-verify", "Remove the latter")
    if _TRUST.isdisjoint(cluster) and reading.server and has_no_public_certificate(reading.server.host):
        message = (
            "No CA is given, and such a server seldom has a certificate that the system trusts. "
            "Put the cluster's CA in certificate-authority-data."
        )
        yield Finding(Reason.CA_MISSING, Severity.WARNING, message)


def user_has_a_credential(reading: Reading) -> Findings:
    kubeconfig = reading.kubeconfig
    if not _CREDENTIALS.isdisjoint(kubeconfig.user):
        return
    if "user" in kubeconfig.context and kubeconfig.context["user"] not in kubeconfig.config.get("users", ()):
        message = "The current context names a user that is not listed. Add it to users, or correct the name."
        yield _error(Reason.CONTEXT_MISSING, message)
    elif _NULL_TOKEN.search(kubeconfig.raw):  # client-go reads that as no token at all
        yield _error(Reason.TOKEN_MALFORMED, MISSING_VALUE)
    else:
        yield _error(
            Reason.NO_CREDENTIALS,
            "The current context has no token, client certificate or other credential, so its requests are "
            "anonymous. Add one to its user, and check the spelling and case of the user's fields.",
        )


def password_has_a_taker(reading: Reading) -> Findings:
    if reading.kubeconfig.user.keys() & _CREDENTIALS == {"username"}:
        message = (
            "Its only credential is a password. API servers have taken none since 1.19, though a proxy "
            "may. Unless it has such a proxy, use a token or a client certificate."
        )
        yield Finding(Reason.BASIC_AUTH, Severity.WARNING, message)


def fields_agree(reading: Reading) -> Findings:
    user = reading.kubeconfig.user
    if reading.kubeconfig.cluster.keys() >= {"certificate-authority", "certificate-authority-data"}:
        yield _refused("The CA is given both inline and as a file", "Remove certificate-authority")
    if "token" in user and ("username" in user or "password" in user):
        yield _refused("The user has both a token and a username or password", "Remove one of them")
    if "as" not in user and ("as-uid" in user or "as-groups" in user or "as-user-extra" in user):
        yield _refused("The user impersonates a UID, groups or extras but no user", "Set `as` too")
    if "client-certificate" in user or "client-certificate-data" in user:
        for field in ("client-certificate", "client-key"):
            if field in user and f"{field}-data" in user:
                yield _refused(f"The {field} is given both inline and as a file", f"Remove {field}")
        if user.keys().isdisjoint(("client-key", "client-key-data")):
            yield _error(
                Reason.KEY_MISMATCH, "The client certificate has no private key. Add client-key-data."
            )
    if plugin := user.get("exec"):
        if "auth-provider" in user:
            yield _refused("The user has both an exec plugin and an auth-provider", "Remove one of them")
        if not (plugin["command"] and "apiVersion" in plugin):
            yield _refused("The exec plugin lacks its command or its apiVersion", "Add it")
        elif plugin["apiVersion"] in _EXEC_VERSIONS and plugin.get("interactiveMode") not in _MODES:
            yield _refused("The exec plugin has no valid interactiveMode", "Set Never or IfAvailable")
        if not all("name" in variable for variable in plugin.get("env", ())):
            yield _refused("The exec plugin has a variable with no name", "Name or remove it")


def plugin_has_a_known_version(reading: Reading) -> Findings:
    if reading.kubeconfig.user.get("exec", {}).get("apiVersion", _EXEC_VERSIONS[0]) not in _EXEC_VERSIONS:
        remedy = f"Change it to {_EXEC_VERSIONS[1]}, and upgrade the plugin if it is older than that"
        yield _refused("The exec plugin's apiVersion is a removed or an unknown one", remedy)


def token_is_well_formed(reading: Reading) -> Findings:
    if reading.token and reading.token.defect:
        user = reading.kubeconfig.user
        # The server tries the certificate first, but a control character stops the request itself.
        is_spare = user.keys() & _CERTIFICATES and user["token"].isprintable()
        severity = Severity.WARNING if is_spare else Severity.ERROR
        yield Finding(Reason.TOKEN_MALFORMED, severity, reading.token.defect)


def certificate_is_a_clients(reading: Reading) -> Findings:
    certificate = reading.certificate
    if certificate and certificate.flaw:
        message = f"The client certificate has {certificate.flaw}, which Go refuses. Have a new one issued."
        yield _error(Reason.CERTIFICATE_UNUSABLE, message)
    elif certificate and not certificate.is_accepted:
        lack = "a common name, which is its user's" if certificate.is_for_clients else "the usage clientAuth"
        message = (
            "The client certificate is signed with SHA-1 or MD5, so the server refuses it. Have one signed "
            "with SHA-256."
            if certificate.has_weak_signature
            else f"The client certificate lacks {lack}, so the server refuses it. Have one issued with that."
        )
        is_spare = reading.kubeconfig.user.keys() & _TOKENS and not (reading.token and reading.token.defect)
        yield Finding(Reason.CERTIFICATE_UNUSABLE, Severity.WARNING if is_spare else Severity.ERROR, message)


def certificate_has_its_key(reading: Reading) -> Findings:
    user = reading.kubeconfig.user
    if "client-certificate-data" in user and reading.certificate is None:
        yield _error(Reason.MALFORMED, f"The client-certificate-data holds no PEM certificate. {_REENCODE}")
    match "client-key-data" in user and reading.certificate and reading.certificate.key:
        case "differs":
            message = (
                "The private key is not the client certificate's. Store the pair that was issued together."
            )
            yield _error(Reason.KEY_MISMATCH, message)
        case "encrypted":
            yield _refused("The private key has a passphrase", "Store it without one: openssl pkey -in KEY")
        case "unreadable":
            yield _error(
                Reason.MALFORMED, f"The client-key-data holds no RSA, ECDSA or Ed25519 key. {_REENCODE}"
            )


def needs_no_plugin(reading: Reading) -> Findings:
    user = reading.kubeconfig.user
    if "exec" in user or "auth-provider" in user:
        yield from plugin_findings(user)


def is_self_contained(reading: Reading) -> Findings:
    cluster, user = reading.kubeconfig.cluster, reading.kubeconfig.user
    files: list[str] = [
        key
        for key in ("certificate-authority", "client-certificate", "client-key")
        if key in cluster or (key in user and user.keys() & _CERTIFICATES)
    ]
    remedies = ["embed certificates and keys with kubectl config view --raw --minify --flatten"] * bool(files)
    if "tokenFile" in user and not is_our_link(user["tokenFile"]):
        files.append("tokenFile")
        remedies.append("put the token itself under `token`, in place of tokenFile")
    if files == ["tokenFile"] and "token" in user:
        message = (
            "The user has a tokenFile beside its token. Where that file exists it takes the token's place, "
            "and Flux, Istio and Kueue reject it. Unless it is meant, remove it."
        )
        yield Finding(Reason.FILE_REFERENCE, Severity.WARNING, message)
    elif files:
        yield _error(
            Reason.FILE_REFERENCE,
            f"The kubeconfig refers to a file in {', '.join(files)}, which a controller's pod does not have "
            f"and Flux rejects. To fix it, {' and '.join(remedies)}.",
        )


def server_is_elsewhere(reading: Reading) -> Findings:
    proxy = reading.kubeconfig.cluster.get("proxy-url")
    what, first_hop = ("proxy", parse_address(proxy)) if proxy else ("server", reading.server)
    remedy = "Use an address that the management cluster's pods can reach."
    if first_hop and is_loopback_host(first_hop.host):
        yield _error(
            Reason.LOOPBACK_SERVER, f"The {what} is on loopback, which in a pod is that pod itself. {remedy}"
        )
    elif first_hop and is_workstation_host(first_hop.host):
        message = f"The {what}'s name works only in containers on the same workstation. {remedy}"
        yield Finding(Reason.LOOPBACK_SERVER, Severity.WARNING, message)


def transport_is_secure(reading: Reading) -> Findings:
    server, cluster, user = reading.server, reading.kubeconfig.cluster, reading.kubeconfig.user
    if server and server.scheme in ("", "http"):
        signs = [bool(cluster.keys() & _TRUST or user.keys() & _CERTIFICATES), server.port in _TLS_PORTS]
        speaks_tls = all(signs) if server.scheme else any(signs)
        cause = (
            "The server does not start with https://, so client-go speaks plain HTTP and sends no credential"
        )
        if speaks_tls:
            yield _error(
                Reason.INSECURE_TRANSPORT, f"{cause}, and a TLS server refuses it. Start it with https://."
            )
        elif user.keys() & _CREDENTIALS or not is_loopback_host(server.host):  # as `kubectl proxy` is
            yield Finding(
                Reason.INSECURE_TRANSPORT, Severity.WARNING, f"{cause}. Use the API server's https:// URL."
            )
    elif "insecure-skip-tls-verify" in cluster:
        message = (
            "With insecure-skip-tls-verify, anyone on the path can pose as the server and take the "
            "credential. Replace it with certificate-authority-data."
        )
        yield Finding(Reason.INSECURE_TRANSPORT, Severity.WARNING, message)


def text_is_utf8(reading: Reading) -> Findings:
    if reading.kubeconfig.raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        message = (
            "The text is UTF-16, from line 1. client-go reads it, but tools that expect UTF-8 do not. "
            "Save it as UTF-8."
        )
        yield Finding(Reason.MALFORMED, Severity.WARNING, message)


# In the order of the findings: the first Error is the reason that `Ready` gives.
CHECKS: tuple[Callable[[Reading], Findings], ...] = (
    addresses_are_urls,
    authority_is_usable,
    user_has_a_credential,
    fields_agree,
    plugin_has_a_known_version,
    token_is_well_formed,
    certificate_has_its_key,
    certificate_is_a_clients,
    password_has_a_taker,
    needs_no_plugin,
    is_self_contained,
    server_is_elsewhere,
    transport_is_secure,
    text_is_utf8,
)
# The other checks concern fields that client-go ignores over plain HTTP.
CHECKS_FOR_PLAIN_HTTP = (
    addresses_are_urls,
    fields_agree,
    server_is_elsewhere,
    transport_is_secure,
    text_is_utf8,
)
