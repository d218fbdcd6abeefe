"""Says what kind of change lies between two kubeconfigs, from fingerprints that hold no credential."""

import hashlib
from collections.abc import Sequence

from credhealer.core.facts import ChangeType, Fingerprints
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.kubeconfig.address import parse_address
from credhealer.core.link import canonical, identity

_UNKEYED = (
    ("certificate_authority", ChangeType.CERTIFICATE_AUTHORITY),
    ("client_certificate", ChangeType.CLIENT_CERTIFICATE),
)
_KEYED = (("identity", ChangeType.IDENTITY), ("token", ChangeType.TOKEN_ONLY))
# An endpoint's digest is not keyed, so that it compares between Secrets. A private path could be guessed
# from such a digest, so it has a keyed one of its own, which follows this separator.
_KEYED_PART = "."


def _digest(purpose: str, *parts: object, data: bytes = b"") -> str:
    return hashlib.sha256(ascii((purpose, *parts)).encode() + data).hexdigest()[:16]


_NO_CERTIFICATE = _digest("certificate", None)
_NO_ENDPOINT = _digest("endpoint", "", None, None, None)


def secret_fingerprint(uid: str) -> str:
    return _digest("secret", uid)


def token_fingerprint(uid: str, token: bytes) -> str:
    return _digest("token", uid, data=token)


def fingerprints(uid: str, kubeconfig: Kubeconfig, shown_server: str) -> Fingerprints:
    cluster, user = kubeconfig.cluster.get, identity(kubeconfig)
    server, proxy = parse_address(cluster("server", "")), parse_address(cluster("proxy-url", ""))
    paths = [address.private_path if address else "" for address in (server, proxy)]
    certificate = _NO_CERTIFICATE
    if "client-certificate" in user or "client-certificate-data" in user:
        path, data = user.get("client-certificate"), user.get("client-certificate-data", b"")
        certificate = _digest("certificate", path, data=data)
    return Fingerprints(
        secret=secret_fingerprint(uid),
        endpoint=_digest(
            "endpoint",
            shown_server,
            proxy and proxy.shown,
            cluster("tls-server-name"),
            cluster("disable-compression"),
        )
        + (_KEYED_PART + _digest("path", uid, paths) if any(paths) else ""),
        certificate_authority=_digest(
            "authority",
            cluster("certificate-authority"),
            cluster("insecure-skip-tls-verify"),
            data=cluster("certificate-authority-data", b""),
        ),
        client_certificate=certificate,
        # The whole URLs are here, where they are keyed, because they may hold a password.
        identity=_digest(
            "identity",
            uid,
            user and canonical(user),
            cluster("server"),
            cluster("proxy-url"),
            bool(kubeconfig.token),
        ),
        token=token_fingerprint(uid, (kubeconfig.token or "").encode()),
    )


def combined(every: Sequence[Fingerprints]) -> Fingerprints:
    """Returns fingerprints that cover all the credentials of one Secret."""

    def merged(digests: Sequence[str]) -> str:
        unkeyed, _, keyed = zip(*(digest.partition(_KEYED_PART) for digest in digests), strict=True)
        parts = (unkeyed, keyed) if any(keyed) else (unkeyed,)
        return _KEYED_PART.join(hashlib.sha256("".join(part).encode()).hexdigest()[:16] for part in parts)

    return Fingerprints(*map(merged, zip(*every, strict=True)))._replace(secret=every[0].secret)


def _is_same_endpoint(before: Fingerprints, after: Fingerprints) -> bool:
    if before.secret != after.secret:
        return before.endpoint.partition(_KEYED_PART)[0] == after.endpoint.partition(_KEYED_PART)[0]
    if _KEYED_PART in after.endpoint and _KEYED_PART not in before.endpoint:
        # Releases up to 0.2.0 stored one digest of the address with its path. `identity` covers both URLs.
        return before.identity == after.identity
    return before.endpoint == after.endpoint


def classify(before: Fingerprints, after: Fingerprints) -> ChangeType | None:
    """Returns the most significant change between two sets of fingerprints, or None if there is none.

    If they come from different Secrets, only the digests that are not keyed by the UID are compared.
    """
    if (before.endpoint == _NO_ENDPOINT) != (after.endpoint == _NO_ENDPOINT):
        return None  # another object holds the address, as for Karmada, and has only now come or gone
    if not _is_same_endpoint(before, after):
        return ChangeType.ENDPOINT
    for part, change in _UNKEYED + _KEYED if before.secret == after.secret else _UNKEYED:
        if getattr(before, part) != getattr(after, part):
            return change
    return None
