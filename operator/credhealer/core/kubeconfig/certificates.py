"""Reads the dates of PEM certificates, and whether a private key belongs to one.

`cryptography` is imported on first use, so that commands which meet no certificate start faster.
"""

import binascii
import hashlib
import re
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from credhealer.core.api.times import bounded
from credhealer.core.facts import Validity

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

KeyVerdict = Literal["matches", "differs", "unreadable", "encrypted"]

_PEM = re.compile(rb"^-----BEGIN ([A-Z0-9 ]{1,40})-----([^-]*+)-----END \1-----", re.MULTILINE)
# More than a system's whole trust store has.
_MOST_DIGESTS = 200
# Room for an RSA key of 16,384 bits.
_LONGEST_KEY = 10_000
# RSA, elliptic curves and Ed25519: all that Go's TLS takes. Loading a crafted key of another kind
# can take seconds, so the algorithm is looked for first.
_PKCS8_ALGORITHM = re.compile(
    rb"\x30(?:[\0-\x7f]|\x81.|\x82..)\x02\x01[\0\x01]\x30.\x06"
    rb"(?:\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01|\x07\x2a\x86\x48\xce\x3d\x02\x01|\x03\x2b\x65\x70)",
    re.DOTALL,
)


class ClientCertificate(NamedTuple):
    validity: Validity
    key: KeyVerdict
    is_for_clients: bool = True
    names_a_user: bool = True


def _blocks(pem: bytes, label_suffix: bytes) -> Iterator[bytes]:
    for label, body in _PEM.findall(pem):
        if label.endswith(label_suffix):
            try:
                yield binascii.a2b_base64(b"".join(body.split()), strict_mode=True)
            except binascii.Error:
                continue


def _load(der: bytes) -> "tuple[Certificate, Validity] | None":
    from cryptography import x509

    try:
        # The library warns of oddities such as a negative serial number, on standard error.
        with warnings.catch_warnings(action="ignore"):
            certificate = x509.load_der_x509_certificate(der)
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    except (ValueError, x509.InvalidVersion):
        return None
    return certificate, Validity(bounded(start.timestamp()), bounded(end.timestamp()))


def authority_validity(pem: bytes) -> Validity | None:
    """Of the certificate that lasts longest: while a CA is replaced, a bundle holds the old and the new."""
    loaded = filter(None, (_load(der) for der in _blocks(pem, b"CERTIFICATE")))
    return max((validity for _, validity in loaded), key=lambda validity: validity.end or 0, default=None)


def digests(pem: bytes) -> tuple[bytes, ...]:
    """By which two bundles can be seen to share a certificate."""
    return tuple({hashlib.sha256(der).digest()[:8]: None for der in _blocks(pem, b"CERTIFICATE")})[
        :_MOST_DIGESTS
    ]


def client_certificate(pem: bytes, key_pem: bytes) -> ClientCertificate | None:
    """Of the first certificate: any others are its chain."""
    loaded = next((_load(der) for der in _blocks(pem, b"CERTIFICATE")), None)
    return loaded and ClientCertificate(loaded[1], _judge_key(loaded[0], key_pem), *_purpose(loaded[0]))


def _purpose(certificate: "Certificate") -> tuple[bool, bool]:
    """Whether its usages let a client show it, and whether it has the common name that becomes the user's."""
    from cryptography import x509
    from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

    allowed = {ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}
    try:
        with warnings.catch_warnings(action="ignore"):
            usages = [
                one.value for one in certificate.extensions if isinstance(one.value, x509.ExtendedKeyUsage)
            ]
            common_names = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    except (ValueError, TypeError, KeyError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        return True, True  # Go is less strict, and may read it
    return all(allowed & set(usage) for usage in usages), any(name.value for name in common_names)


def _judge_key(certificate: "Certificate", key_pem: bytes) -> KeyVerdict:
    from cryptography.exceptions import InternalError, UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_der_private_key

    if b"ENCRYPTED PRIVATE KEY" in key_pem or b"Proc-Type: 4,ENCRYPTED" in key_pem:
        return "encrypted"
    der = next(_blocks(key_pem, b"PRIVATE KEY"), b"")
    if len(der) > _LONGEST_KEY or not _is_usable_kind(der):
        return "unreadable"
    try:
        # The key signs nothing here, and proving its primes takes tens of milliseconds.
        with warnings.catch_warnings(action="ignore"):
            key = load_der_private_key(der, None, unsafe_skip_rsa_key_validation=True)
            return "matches" if key.public_key() == certificate.public_key() else "differs"
    except (ValueError, TypeError, UnsupportedAlgorithm, InternalError):
        return "unreadable"


def _is_usable_kind(der: bytes) -> bool:
    is_pkcs8 = re.match(rb"\x30(?:[\0-\x7f]|\x81.|\x82..)\x02\x01.\x30", der, re.DOTALL)
    return bool(_PKCS8_ALGORITHM.match(der) if is_pkcs8 else der)
