"""Signs a Cluster's own client certificate again, with the key of its CA."""

import base64
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from credhealer.core.api.metadata import Manifest
from credhealer.core.kubeconfig.certificates import client_certificate
from credhealer.remedies.accounts.self_renewal import messages
from credhealer.workload.login import Login

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.types import CertificateIssuerPrivateKeyTypes
    from cryptography.x509 import Certificate

# Seconds, as kubeadm allows for clocks that disagree.
_BACKDATED = 300


class Signer(NamedTuple):
    present: "Certificate"
    key: "CertificateIssuerPrivateKeyTypes"

    def __repr__(self) -> str:
        return "a CA's key"


def signer_for(login: Login, authority: Manifest | None, name: str) -> Signer:
    """Raises Obstacle unless `authority`, the Secret called `name`, has the key that signed it."""
    from cryptography import x509
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    data = (authority or {}).get("data") or {}
    ca_pem, key_pem = (base64.b64decode(data.get(key, "")) for key in ("tls.crt", "tls.key"))
    advice = "Have the certificate's issuer renew it."
    if not (ca_pem and key_pem):
        raise messages.cannot_renew(f"There is no Secret {name} with the CA's certificate and key.", advice)
    # A certificate is public, so only its key shows that the Secret's owner was ever given it.
    if not ((own := client_certificate(login.certificate, login.key)) and own.key == "matches"):
        raise messages.cannot_renew("The Secret does not have its certificate's key: see Ready.", "")
    not_its_signer = messages.cannot_renew(
        f"The key in the Secret {name} did not sign this certificate.", advice
    )
    if not ((pair := client_certificate(ca_pem, key_pem)) and pair.key == "matches"):
        raise not_its_signer
    try:
        present = x509.load_pem_x509_certificate(login.certificate)
        present.verify_directly_issued_by(x509.load_pem_x509_certificate(ca_pem))
        # Proving an RSA key's primes would hold the event loop for tens of milliseconds.
        key = load_pem_private_key(key_pem, None, unsafe_skip_rsa_key_validation=True)
        list(present.extensions)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm, x509.DuplicateExtension):
        raise not_its_signer from None
    if not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey):
        raise not_its_signer
    return Signer(present, key)


def signed_again(signer: Signer, life: float, now: float) -> bytes:
    """Returns a certificate that differs from the present one only in its dates and its serial number."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    present, start = signer.present, int(now - min(_BACKDATED, life / 10))
    draft = x509.CertificateBuilder(
        present.issuer,
        present.subject,
        present.public_key(),
        x509.random_serial_number(),
        datetime.fromtimestamp(start, UTC).replace(tzinfo=None),
        datetime.fromtimestamp(start + life, UTC).replace(tzinfo=None),
        list(present.extensions),
    )
    digest = None if isinstance(signer.key, Ed25519PrivateKey) else hashes.SHA256()
    return draft.sign(signer.key, digest).public_bytes(serialization.Encoding.PEM)
