"""Certificate authorities and the certificates that they sign, as PEM."""

import ipaddress
import subprocess
import tempfile
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

DAY = 86400
YEAR = 365 * DAY
_BACKDATED = 300  # as kubeadm does, for clocks that disagree

Key = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey


class KeyPair(NamedTuple):
    certificate: bytes
    key: bytes


def key_pem(key: Key | None = None) -> bytes:
    """That key, or a new one."""
    return (key or ec.generate_private_key(ec.SECP256R1())).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )


class Authority:
    """A self-signed CA, of the size of an EKS cluster's. Times are seconds since the epoch."""

    def __init__(
        self, name: str = "kubernetes", start: float | None = None, end: float | None = None
    ) -> None:
        self._key = rsa.generate_private_key(65537, 2048)
        self._name = _name(name)
        usage = x509.KeyUsage(True, False, True, False, False, True, False, False, False)
        self.certificate = self._sign(
            _draft(self._name, self._key, start, end or time.time() + 10 * YEAR)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(usage, critical=True)
        )

    @property
    def key(self) -> bytes:
        return key_pem(self._key)

    def client(
        self,
        user: str = "kubernetes-admin",
        groups: Sequence[str] = ("system:masters",),
        start: float | None = None,
        end: float | None = None,
        usages: Sequence[x509.ObjectIdentifier] = (ExtendedKeyUsageOID.CLIENT_AUTH,),
    ) -> KeyPair:
        limits = [x509.ExtendedKeyUsage(usages)] if usages else []
        return self._issue(_name(user, groups), start, end, *limits)

    def odd_client(self, *options: str, key_bits: int = 2048) -> KeyPair:
        """Has `openssl req` sign with those options, for certificates that `cryptography` refuses to make."""
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "ca.pem").write_bytes(self.certificate + key_pem(self._key))
            command = ["openssl", "req", "-x509", "-CA", "ca.pem", "-newkey", f"rsa:{key_bits}", "-nodes"]
            command += ["-subj", "/O=system:masters/CN=admin", "-days", "365", "-keyout", "key.pem", *options]
            made = subprocess.run(command, cwd=folder, capture_output=True, check=True)
            return KeyPair(made.stdout, (Path(folder) / "key.pem").read_bytes())

    def server(self, *hosts: str, start: float | None = None, end: float | None = None) -> KeyPair:
        names = x509.SubjectAlternativeName([_alternative_name(host) for host in hosts])
        return self._issue(_name("server"), start, end, x509.ExtendedKeyUsage([_SERVER]), names)

    def _issue(
        self, name: x509.Name, start: float | None, end: float | None, *extensions: x509.ExtensionType
    ) -> KeyPair:
        key = ec.generate_private_key(ec.SECP256R1())
        draft = _draft(name, key, start, end or time.time() + YEAR)
        for extension in (*extensions, x509.AuthorityKeyIdentifier.from_issuer_public_key(self._public)):
            draft = draft.add_extension(extension, critical=False)
        return KeyPair(self._sign(draft), key_pem(key))

    @property
    def _public(self) -> rsa.RSAPublicKey:
        return self._key.public_key()

    def _sign(self, draft: x509.CertificateBuilder) -> bytes:
        signed = draft.issuer_name(self._name).sign(self._key, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM)


_SERVER = ExtendedKeyUsageOID.SERVER_AUTH


def _name(common_name: str, groups: Sequence[str] = ()) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    own = [x509.NameAttribute(NameOID.COMMON_NAME, common_name)] if common_name else []
    return x509.Name([*organizations, *own])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _draft(name: x509.Name, key: Key, start: float | None, end: float) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.fromtimestamp(start or time.time() - _BACKDATED, UTC))
        .not_valid_after(datetime.fromtimestamp(end, UTC))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
