"""Turns one kubeconfig into facts and findings that hold no credential."""

from credhealer.core.api.reasons import Reason
from credhealer.core.classify import fingerprints
from credhealer.core.expiry import UNKNOWN, auth_provider_validity, is_entra_token, read_token
from credhealer.core.extension.reader import NO_TRAITS, Trait
from credhealer.core.facts import AuthType, CredentialFacts, Finding, Inspection, Severity, Validity
from credhealer.core.findings.in_plugins import plugin_name
from credhealer.core.findings.in_text import CHECKS, CHECKS_FOR_PLAIN_HTTP, Reading
from credhealer.core.goyaml.tree import Limits
from credhealer.core.kubeconfig import (
    SECRET_LIMITS,
    Fields,
    Kubeconfig,
    Loaded,
    UnreadableKubeconfig,
    follow,
    load,
)
from credhealer.core.kubeconfig.address import NO_SERVER, parse_address, server_digest
from credhealer.core.kubeconfig.certificates import client_certificate, digests, read_authority
from credhealer.core.limits import LONGEST_TOKEN
from credhealer.core.link import destination, has_link, is_linkable, is_our_link, token_file_name

Read = tuple[Inspection, Kubeconfig | None]

# Linux's longest path. A longer tokenFile cannot be a link that works, and facts stay in memory.
_LONGEST_PATH = 4096
_OWN_CREDENTIALS = ("token", "client-certificate-data")


def unreadable(reason: Reason, message: str) -> Inspection:
    return Inspection(None, (Finding(reason, Severity.ERROR, message),))


def read_kubeconfig(raw: bytes, uid: str = "", limits: Limits = SECRET_LIMITS) -> Read:
    try:
        return read_context(load(raw, limits), uid)
    except UnreadableKubeconfig as error:
        return unreadable(error.reason, error.message), None


def read_context(loaded: Loaded, uid: str = "") -> Read:
    """Inspects the current context. The returned kubeconfig is None if that context cannot be resolved."""
    try:
        kubeconfig = follow(loaded)
    except UnreadableKubeconfig as error:
        return unreadable(error.reason, error.message), None
    return _inspect(kubeconfig, uid), kubeconfig


def every_context(loaded: Loaded) -> list[str]:
    """Returns the names of all contexts, including an undefined current one so that it gets reported."""
    return list(dict.fromkeys([*loaded.contexts, *filter(None, [loaded.current])])) or [""]


def _inspect(kubeconfig: Kubeconfig, uid: str) -> Inspection:
    cluster, user, is_plain_http = kubeconfig.cluster, kubeconfig.user, kubeconfig.is_plain_http
    authority = None if is_plain_http else cluster.get("certificate-authority-data")
    certificate = user.get("client-certificate-data")
    reading = Reading(
        kubeconfig,
        server=parse_address(cluster.get("server", "")),
        token=read_token(user["token"]) if "token" in user else None,
        certificate=certificate and client_certificate(certificate, user.get("client-key-data", b"")),
        authority=read_authority(authority) if authority else None,
    )
    auth_type, validity, spare = _credential(reading)
    server = reading.server.shown if reading.server and reading.server.shown != NO_SERVER else ""
    is_linked = has_link(kubeconfig)
    facts = CredentialFacts(
        auth_type=auth_type,
        server=server,
        validity=UNKNOWN if is_plain_http else validity,
        ca_validity=reading.authority.validity if reading.authority else UNKNOWN,
        has_inline_token="token" in user,
        token_file=user["tokenFile"][-_LONGEST_PATH:] if "tokenFile" in user else None,
        has_link=is_linked,
        token_file_name=token_file_name(uid, kubeconfig) if is_linkable(kubeconfig) else None,
        fingerprints=fingerprints(uid, kubeconfig, server),
        is_entra_token=is_entra_token(user.get("token", "")),
        traits=_traits(kubeconfig, is_linked),
        authorities=digests(authority) if authority else (),
        spare=spare,
        destination=destination(kubeconfig),
        is_token_too_long=len(user.get("token", "").encode()) > LONGEST_TOKEN,
        not_before=reading.token.not_before if reading.token and not is_plain_http else None,
        unstated_end=reading.token.unstated_end if reading.token else None,
        unused_traits=_unused_traits(kubeconfig),
        server_digest=server_digest(cluster.get("server", "")),
        issued_to=reading.token.account if reading.token else "",
        token_type=reading.token.claims.token_type if reading.token and reading.token.claims else None,
        planned=reading.token.planned if reading.token else None,
        plugin=plugin_name(user["exec"]) if auth_type is AuthType.EXEC else "",
    )
    checks = CHECKS_FOR_PLAIN_HTTP if is_plain_http else CHECKS
    return Inspection(facts, tuple([finding for check in checks for finding in check(reading)]))


def _traits(kubeconfig: Kubeconfig, is_linked: bool) -> Trait:
    """Returns the traits of the current context, and any user's tokenFile."""
    user = kubeconfig.user
    files = [one["tokenFile"] for one in kubeconfig.config.get("users", {}).values() if "tokenFile" in one]
    traits = _traits_of(kubeconfig.cluster, user)
    if is_linked:
        traits |= Trait.LINK
    if not all(map(is_our_link, files)):
        traits |= Trait.TOKEN_FILE
    if ("exec" in user or "auth-provider" in user) and user.keys().isdisjoint(_OWN_CREDENTIALS):
        traits |= Trait.ONLY_A_PLUGIN
    return traits


def _unused_traits(kubeconfig: Kubeconfig) -> Trait:
    traits = NO_TRAITS
    for cluster in kubeconfig.config.get("clusters", {}).values():
        if cluster is not kubeconfig.cluster:
            traits |= _traits_of(cluster, {})
    for user in kubeconfig.config.get("users", {}).values():
        if user is not kubeconfig.user:
            traits |= _traits_of({}, user)
    return traits


def _traits_of(cluster: Fields, user: Fields) -> Trait:
    traits = NO_TRAITS
    for trait, has_it in (
        (Trait.KEY_FILE, "client-certificate" in user or "client-key" in user),
        (Trait.CA_FILE, "certificate-authority" in cluster),
        (Trait.EXEC, "exec" in user),
        (Trait.AUTH_PROVIDER, "auth-provider" in user),
        (Trait.REMOVED_PLUGIN, "auth-provider" in user and user["auth-provider"]["name"] != "oidc"),
        (Trait.NO_VERIFICATION, "insecure-skip-tls-verify" in cluster),
        (Trait.PASSWORD, "username" in user or "password" in user),
        (Trait.PROXY, "proxy-url" in cluster),
        (Trait.IMPERSONATION, "as" in user),
    ):
        if has_it:
            traits |= trait
    return traits


def _credential(reading: Reading) -> tuple[AuthType, Validity, Validity | None]:
    """Returns the type and validity of the main credential, and the validity of a second one or None.

    If the user has both a token and a certificate, the one that expires first is the main one.
    """
    user, token, certificate = reading.kubeconfig.user, reading.token, reading.certificate
    if "client-certificate-data" in user or "client-certificate" in user:
        validity = certificate.validity if certificate else UNKNOWN
        is_usable = not certificate or certificate.is_accepted
        token_end = token.validity.end if token else None
        if token and is_usable is False and not token.defect:
            return token.auth_type, token.validity, None
        if not token or token_end is None or (validity.end is not None and validity.end <= token_end):
            return (
                AuthType.CLIENT_CERTIFICATE,
                validity,
                token.validity if token and not token.defect else None,
            )
        return token.auth_type, token.validity, validity
    if token:
        return token.auth_type, token.validity, None
    if "tokenFile" in user:
        return AuthType.OPAQUE_TOKEN, UNKNOWN, None
    if "username" in user:
        return AuthType.BASIC, UNKNOWN, None
    if "auth-provider" in user:
        return AuthType.AUTH_PROVIDER, auth_provider_validity(user["auth-provider"].get("config", {})), None
    return AuthType.EXEC if "exec" in user else AuthType.NONE, UNKNOWN, None
