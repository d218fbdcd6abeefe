"""Says what kind of change lies between two kubeconfigs, from fingerprints that hold no credential."""

import hashlib

from credhealer.core.facts import ChangeType, Fingerprints
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.kubeconfig.address import parse_address
from credhealer.core.link import canonical, identity

_UNKEYED = (
    ("endpoint", ChangeType.ENDPOINT),
    ("certificate_authority", ChangeType.CERTIFICATE_AUTHORITY),
    ("client_certificate", ChangeType.CLIENT_CERTIFICATE),
)
_KEYED = (("identity", ChangeType.IDENTITY), ("token", ChangeType.TOKEN_ONLY))


def _digest(purpose: str, *parts: object, data: bytes = b"") -> str:
    return hashlib.sha256(ascii((purpose, *parts)).encode() + data).hexdigest()[:16]


_NO_CERTIFICATE = _digest("certificate", None)


def secret_fingerprint(uid: str) -> str:
    return _digest("secret", uid)


def token_fingerprint(uid: str, token: bytes) -> str:
    return _digest("token", uid, data=token)


def fingerprints(uid: str, kubeconfig: Kubeconfig, shown_server: str) -> Fingerprints:
    cluster, user = kubeconfig.cluster.get, identity(kubeconfig)
    proxy = parse_address(cluster("proxy-url", "")) if "proxy-url" in kubeconfig.cluster else None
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
        ),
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


def classify(before: Fingerprints, after: Fingerprints) -> ChangeType | None:
    """The gravest change, or None. Between two Secrets only the unkeyed parts can be compared."""
    for part, change in _UNKEYED + _KEYED if before.secret == after.secret else _UNKEYED:
        if getattr(before, part) != getattr(after, part):
            return change
    return None
