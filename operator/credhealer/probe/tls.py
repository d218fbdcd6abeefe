"""Builds a probe's TLS context, and explains a failed handshake."""

import functools
import ssl

from credhealer.access import tls
from credhealer.core.api.reasons import Reason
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
_public_context = functools.cache(tls.context)


def context(target: Target) -> ssl.SSLContext:
    if not (target.ca or target.certificate or target.insecure):
        return _public_context()
    try:
        return tls.context(target.ca, target.certificate, target.key, target.insecure)
    except tls.Unusable as error:
        raise Failed(Reason.TLS_FAILURE, error.args[0]) from None


def explain(error: OSError) -> str:
    """Why a handshake failed, as the end of a sentence."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return _VERIFY_ERRORS.get(error.verify_code, _UNTRUSTED)
    reason = getattr(error, "reason", None) or ""
    if "ALERT" in reason and ("CERTIFICATE" in reason or "UNKNOWN_CA" in reason):
        return "it wants a client certificate that it trusts. Get a new kubeconfig."
    return "it broke off the handshake, or does not speak TLS. Check the port, and any proxy or mesh."
