"""Turns a kubeconfig, or the Secret that holds it, into facts and findings that hold no credential."""

import re

from credhealer.core.api.metadata import Manifest
from credhealer.core.api.reasons import Reason
from credhealer.core.classify import fingerprints
from credhealer.core.expiry import UNKNOWN, auth_provider_validity, is_entra_token, read_token
from credhealer.core.facts import AuthType, CredentialFacts, Finding, Inspection, Severity, Validity
from credhealer.core.findings.in_text import CHECKS, Reading
from credhealer.core.goyaml.tree import Limits
from credhealer.core.goyaml.unreadable import SOPS_MARK, encrypted
from credhealer.core.kubeconfig import SECRET_LIMITS, Kubeconfig, UnreadableKubeconfig, parse
from credhealer.core.kubeconfig.address import parse_address
from credhealer.core.kubeconfig.certificates import authority_validity, client_certificate
from credhealer.core.link import has_link, is_linkable, token_file_name
from credhealer.core.sources.opted_in import USUAL_KEYS
from credhealer.core.subjects import secret

_VALID_KEY = re.compile(r"[-._a-zA-Z0-9]{1,253}")
_MOST_KEYS_NAMED = 5
# Linux's longest path. A longer tokenFile cannot be a link that works, and facts stay in memory.
_LONGEST_PATH = 4096


def read_kubeconfig(
    raw: bytes, uid: str = "", limits: Limits = SECRET_LIMITS
) -> tuple[Inspection, Kubeconfig | None]:
    try:
        kubeconfig = parse(raw, limits)
    except UnreadableKubeconfig as error:
        return unreadable(error.reason, error.message), None
    return _inspect(kubeconfig, uid), kubeconfig


def inspect_secret(manifest: Manifest, of_cluster: bool = False) -> tuple[Inspection, Kubeconfig | None]:
    try:
        raw = secret.kubeconfig_bytes(manifest, of_cluster)
    except UnreadableKubeconfig as error:
        return unreadable(error.reason, error.message), None
    if raw is not None:
        (facts, findings), kubeconfig = read_kubeconfig(raw, manifest["metadata"].get("uid", ""))
        normal = secret.layout_of(manifest, of_cluster).normal
        return Inspection(facts, tuple(found for found in findings if found.reason not in normal)), kubeconfig
    key = secret.kubeconfig_key(manifest, of_cluster)
    if key is None:
        return unreadable(Reason.KEY_MISSING, _key_missing(manifest, of_cluster)), None
    if manifest["data"][key].startswith(SOPS_MARK):
        return unreadable(Reason.ENCRYPTED, encrypted("SOPS").message), None
    message = (
        "The Secret's value is not base64 under data, or not text under stringData. "
        "Encode it, or write it as a `|` block under stringData."
    )
    return unreadable(Reason.MALFORMED, message), None


def unreadable(reason: Reason, message: str) -> Inspection:
    return Inspection(None, (Finding(reason, Severity.ERROR, message),))


def _listed(keys: list[str]) -> str:
    shown = [
        f"`{key}`" if _VALID_KEY.fullmatch(key) else "an invalid name" for key in keys[:_MOST_KEYS_NAMED]
    ]
    return ", ".join(shown) + (f" and {len(keys) - len(shown)} more" if len(keys) > len(shown) else "")


def _key_missing(manifest: Manifest, of_cluster: bool) -> str:
    source = secret.layout_of(manifest, of_cluster)
    keys = sorted(manifest.get("data") or (), key=lambda key: (key not in USUAL_KEYS, key))
    found = f"it has {_listed(keys)}" if keys else "it is empty"
    return source.no_key.format(keys=_listed(list(source.keys(manifest))), found=found)


def _inspect(kubeconfig: Kubeconfig, uid: str) -> Inspection:
    cluster, user = kubeconfig.cluster, kubeconfig.user
    authority, certificate = cluster.get("certificate-authority-data"), user.get("client-certificate-data")
    reading = Reading(
        kubeconfig,
        server=parse_address(cluster.get("server", "")),
        token=read_token(user["token"]) if "token" in user else None,
        certificate=certificate and client_certificate(certificate, user.get("client-key-data", b"")),
        authority=authority and authority_validity(authority),
    )
    auth_type, validity = _credential(reading)
    server = reading.server.shown if reading.server else ""
    facts = CredentialFacts(
        auth_type=auth_type,
        server=server,
        validity=validity,
        ca_validity=reading.authority or UNKNOWN,
        has_inline_token="token" in user,
        token_file=user["tokenFile"][-_LONGEST_PATH:] if "tokenFile" in user else None,
        has_link=has_link(kubeconfig),
        token_file_name=token_file_name(uid, kubeconfig) if is_linkable(kubeconfig) else None,
        fingerprints=fingerprints(uid, kubeconfig, server),
        is_entra_token=is_entra_token(user.get("token", "")),
    )
    return Inspection(facts, tuple([finding for check in CHECKS for finding in check(reading)]))


def _credential(reading: Reading) -> tuple[AuthType, Validity]:
    """The credential that counts. Of a token and a certificate, it is the one that is known to end first."""
    user, token = reading.kubeconfig.user, reading.token
    if "client-certificate-data" in user or "client-certificate" in user:
        validity = reading.certificate.validity if reading.certificate else UNKNOWN
        token_end = token.validity.end if token else None
        if token_end is None or (validity.end is not None and validity.end <= token_end):
            return AuthType.CLIENT_CERTIFICATE, validity
    if token:
        return token.auth_type, token.validity
    if "tokenFile" in user:
        return AuthType.OPAQUE_TOKEN, UNKNOWN
    if "username" in user or "password" in user:
        return AuthType.BASIC, UNKNOWN
    if "auth-provider" in user:
        return AuthType.AUTH_PROVIDER, auth_provider_validity(user["auth-provider"].get("config", {}))
    return AuthType.EXEC if "exec" in user else AuthType.NONE, UNKNOWN
