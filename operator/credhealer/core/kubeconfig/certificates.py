"""Reads the dates of PEM certificates, and whether a private key belongs to one.

`cryptography` is imported on first use, so that commands which meet no certificate start faster.
"""

import binascii
import hashlib
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

from credhealer.core.api.times import bounded
from credhealer.core.facts import Validity

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

KeyVerdict = Literal["matches", "differs", "unreadable", "encrypted"]

_PEM = re.compile(rb"^-----BEGIN ([A-Z0-9 ]{1,40})-----([^-]*+)-----END \1-----", re.MULTILINE)
# More than a system's whole trust store has.
_MOST_DIGESTS = 200
_RSA = "1.2.840.113549.1.1.1"
# MD5 with RSA, and SHA-1 with RSA, DSA or ECDSA.
_WEAK_SIGNATURES = (
    *("1.2.840.113549.1.1.4", "1.2.840.113549.1.1.5", "1.3.14.3.2.29"),
    *("1.2.840.10040.4.3", "1.2.840.10045.4.1"),
)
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
    has_weak_signature: bool = False  # so the server does not trust it
    flaw: str = ""  # why Go cannot use it at all

    @property
    def is_accepted(self) -> bool:
        return self.is_for_clients and self.names_a_user and not self.has_weak_signature


class Authority(NamedTuple):
    validity: Validity
    flaw: str  # why Go can use none of its certificates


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


def read_authority(pem: bytes) -> Authority | None:
    """Describes the usable certificate that lasts longest, since a bundle may hold an old and a new CA."""
    loaded = filter(None, (_load(der) for der in _blocks(pem, b"CERTIFICATE")))
    found = (Authority(validity, _flaw(certificate)) for certificate, validity in loaded)
    return max(found, key=lambda one: (not one.flaw, one.validity.end or 0), default=None)


def subject_of(pem: bytes) -> str:
    """Returns the first certificate's subject, as in `CN=admin,O=system:masters`, or "" if it has none."""
    for certificate, _ in filter(None, map(_load, _blocks(pem, b"CERTIFICATE"))):
        with warnings.catch_warnings(action="ignore"), suppress(ValueError, TypeError, KeyError):
            return certificate.subject.rfc4514_string()
    return ""


def _flaw(certificate: "Certificate") -> str:
    """Returns what Go refuses in any certificate: a negative serial from 1.23, and a tiny key from 1.24."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey

    with warnings.catch_warnings(action="ignore"), suppress(ValueError, UnsupportedAlgorithm):
        if certificate.serial_number < 0:
            return "a negative serial number"
        is_rsa = certificate.public_key_algorithm_oid.dotted_string == _RSA
        if is_rsa and isinstance(key := certificate.public_key(), RSAPublicKey) and key.key_size < 1024:
            return "an RSA key of under 1,024 bits"
    return ""


def digests(pem: bytes) -> tuple[bytes, ...]:
    """Returns a short digest of each certificate, to find out whether two CA bundles overlap."""
    return tuple({hashlib.sha256(der).digest()[:8]: None for der in _blocks(pem, b"CERTIFICATE")})[
        :_MOST_DIGESTS
    ]


def client_certificate(pem: bytes, key_pem: bytes) -> ClientCertificate | None:
    """Describes the first certificate in `pem`, or returns None if it is unreadable. Others are its chain."""
    loaded = next((_load(der) for der in _blocks(pem, b"CERTIFICATE")), None)
    if not loaded:
        return None
    certificate, validity = loaded
    is_weak = certificate.signature_algorithm_oid.dotted_string in _WEAK_SIGNATURES
    key = _judge_key(certificate, key_pem)
    return ClientCertificate(validity, key, *_purpose(certificate), is_weak, _flaw(certificate))


def _purpose(certificate: "Certificate") -> tuple[bool, bool]:
    """Returns whether the certificate allows client authentication, and whether it has a common name.

    The API server takes the common name as the user name.
    """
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
