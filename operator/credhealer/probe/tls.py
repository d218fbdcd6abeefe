"""TLS that trusts what client-go would, set up from bytes alone."""

import functools
import ssl

from credhealer.core.api.reasons import Reason
from credhealer.pem import in_memory
from credhealer.probe.outcome import Failed
from credhealer.probe.target import Target

# OpenSSL's X509_V_ERR codes. Its own text can quote the certificate.
_VERIFY_ERRORS = {
    9: "its certificate is not valid yet. Check the clocks.",
    10: "its certificate, or the CA, has expired. Renew it.",
    **dict.fromkeys(
        (62, 64), "its certificate is for other names. Add this one to it, or set tls-server-name."
    ),
}
_UNTRUSTED = "its certificate is not signed by a CA that the kubeconfig trusts. Get a new kubeconfig."


def context(target: Target) -> ssl.SSLContext:
    if not (target.ca or target.certificate or target.insecure):
        return _public_context()
    made = _bare_context()
    try:
        if target.insecure:
            made.check_hostname, made.verify_mode = False, ssl.CERT_NONE
        elif target.ca:
            made.load_verify_locations(cadata=target.ca.decode("ascii", "ignore"))
        else:
            made.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise Failed(Reason.TLS_FAILURE, "certificate-authority-data holds no usable certificate.") from None
    if target.certificate:
        with in_memory(target.certificate) as certificate, in_memory(target.key) as key:
            try:
                # Without a password, OpenSSL would ask for one on the terminal.
                made.load_cert_chain(certificate, key, password=b"")
            except OSError:
                message = "client-certificate-data and client-key-data are not a usable pair."
                raise Failed(Reason.TLS_FAILURE, message) from None
    return made


def explain(error: OSError) -> str:
    """Why a handshake failed, as the end of a sentence."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return _VERIFY_ERRORS.get(error.verify_code, _UNTRUSTED)
    reason = getattr(error, "reason", None) or ""
    if "ALERT" in reason and ("CERTIFICATE" in reason or "UNKNOWN_CA" in reason):
        return "it wants a client certificate that it trusts. Get a new kubeconfig."
    return "it broke off the handshake, or does not speak TLS. Check the port, and any proxy or mesh."


def _bare_context() -> ssl.SSLContext:
    # Not create_default_context(), which loads every public CA and obeys SSLKEYLOGFILE.
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in Go: any certificate in the bundle is a root, and a common name is not a host name.
    made.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    made.hostname_checks_common_name = False
    return made


@functools.cache
def _public_context() -> ssl.SSLContext:
    made = _bare_context()
    made.load_default_certs()
    return made
