"""Finds the cause in the error that a reader reports, if that error blames the kubeconfig.

A reader's own text may quote a credential, so only these fixed sentences are ever shown.
"""

import re

# Servers other than the workload cluster's fail with the same words.
_OF_ANOTHER_SERVER = re.compile(
    r"calling webhook|conversion webhook|denied the request|error trying to reach service"
    r"|decryption failed|failed to decrypt|^HealthCheckFailed: .*x509: ",
    re.DOTALL,
)
# The first that matches counts. Most are the words of client-go or of Go's TLS library.
_CAUSES = {
    r"x509: certificate signed by unknown authority": (
        "The server's certificate is not signed by the CA in the kubeconfig. Store the cluster's present CA."
    ),
    r"x509: certificate has expired or is not yet valid": (
        "The server's certificate or its CA has expired, or a clock is wrong. Renew that certificate."
    ),
    r"x509: (certificate is (not )?valid for|cannot validate certificate for)": (
        "The server's certificate is for other names than the kubeconfig's. Use one of those names, or add "
        "this one to the certificate."
    ),
    r"\bx509: ": "It cannot verify the server's certificate with the CA in the kubeconfig.",
    r"remote error: tls: (bad|expired|unknown) certificate|remote error: tls: certificate required": (
        "The server refuses the client certificate. Have a new one issued."
    ),
    r"asked for the client to provide credentials|: Unauthorized\b|must be logged in": (
        "The server refuses the credential (401). To learn why, run credhealer check with --probe."
    ),
    r'User \\?"system:(anonymous|unauthenticated)': (
        "The server takes its requests for anonymous ones. Look for a proxy that drops the credential, or "
        "that no longer knows it."
    ),
    r"cannot impersonate resource": (
        "The credential may not impersonate the user that the reader acts as. Give it that right."
    ),
    r"is forbidden: User \S{1,300} cannot ": (
        "The user that it acts as lacks a right that it needs. Its status names the user and the right."
    ),
    r"getting credentials: ": (
        "It cannot run the kubeconfig's exec plugin. Store a token or a client certificate instead."
    ),
    r"references a tokenFile": "It refuses the kubeconfig's tokenFile.",
    r"KubeConfig (in |from )?secret|failed to build kube client|[a-z]KubeConfig: ": (
        "It cannot load the kubeconfig from the Secret, or refuses a field in it."
    ),
}
_PATTERNS = [(re.compile(pattern), cause) for pattern, cause in _CAUSES.items()]


def cause_in(error: str) -> str:
    """Returns the cause and its remedy, or "" if the error does not blame the kubeconfig."""
    if _OF_ANOTHER_SERVER.search(error):
        return ""
    return next((cause for pattern, cause in _PATTERNS if pattern.search(error)), "")
