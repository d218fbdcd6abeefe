"""Explains a 401 by the kind of credential and of server, since the answer itself gives no cause."""

import re
import time

from credhealer.core.account_tokens import AccountClaims
from credhealer.core.advice import kubectl
from credhealer.core.expiry import ReadToken, is_entra_token, read_token
from credhealer.core.facts import AuthType
from credhealer.core.kubeconfig import Fields
from credhealer.core.kubeconfig.certificates import read_authority
from credhealer.probe.session import Answer
from credhealer.probe.target import Endpoint

# The paths of proxies that sign users in themselves. The tokens of both have a colon in them.
_PROXIES = {"Rancher": re.compile(r"/k8s/clusters/"), "GitLab": re.compile(r"/k8s-proxy$")}
_OWN_ADDRESS = "or use the API server's own address."
_EKS = (
    "The EKS token is still in date, so the likely cause is that its IAM role has no access entry in this "
    "cluster, and no line in aws-auth. A new token would not help: run `aws eks create-access-entry`. A "
    "token is also refused if it was signed for another cluster's name, or its role session has ended."
)
_ENTRA = (
    "The Entra ID token is still in date, so check that it is from the cluster's tenant, and for the "
    "audience of AKS's server application."
)
_CERTIFICATE = (
    "The client certificate is still in date, so it is not signed by this cluster's client CA, as after the "
    "cluster was made anew. Have this cluster issue one."
)
_PASSWORD = "API servers take no passwords. Store a token or a client certificate."
_UNKNOWN = "It has expired, was revoked or is for another cluster: have its producer issue a new one."


def explain(server: Endpoint, user: Fields, answer: Answer) -> str:
    """Returns the likely cause and its remedy."""
    token = read_token(user["token"]) if "token" in user else None
    certificate = read_authority(user.get("client-certificate-data", b""))
    end = token.validity.end if token else certificate and certificate.validity.end
    if token and token.defect:
        return token.defect
    if end and end <= time.time():
        return "It has expired: see Ready."
    if by_a_proxy := _by_a_proxy(server, user.get("token", ""), token, answer):
        return by_a_proxy
    if token is None:
        return _CERTIFICATE if certificate else _PASSWORD
    if token.auth_type is AuthType.EKS_TOKEN:
        return _EKS
    if token.claims:
        return _of_an_account(token, token.claims)
    if token.unstated_end:
        return f"{token.unstated_end.value} It has probably ended. {token.unstated_end.remedy}"
    return _ENTRA if is_entra_token(user["token"]) else _UNKNOWN


def _by_a_proxy(server: Endpoint, text: str, token: ReadToken | None, answer: Answer) -> str:
    """Returns "" if the API server itself has answered, or the credential may be one of the proxy's own."""
    if answer.is_audited:
        return ""
    for name, path in _PROXIES.items():
        if path.search(server.path) and ":" not in text:
            return (
                f"This is {name}'s proxy, which takes only its own tokens. Store one of those, {_OWN_ADDRESS}"
            )
    if token and not token.claims and token.auth_type is not AuthType.EKS_TOKEN:
        return ""
    return (
        "A proxy has answered in the API server's place. It may take only its own tokens, and cannot pass "
        f"a client certificate on. Store a token that the proxy issued, {_OWN_ADDRESS}"
    )


def _of_an_account(token: ReadToken, claims: AccountClaims) -> str:
    account = f"{claims.namespace}/{claims.name}"
    if token.account:
        return (
            f"credhealer's ServiceAccount {account} was deleted, or this token was revoked. While that "
            "account is wanted, the operator replaces the token: `credhealer access` shows its state."
        )
    if claims.secret:
        also = f"its Secret {claims.secret} was deleted, or Kubernetes has marked it invalid for lack of use"
    elif claims.bound_to:
        also = f"the {claims.bound_to['kind']} to which it is bound was deleted"
    else:
        also = "it is for another audience than the API server's"
    command = kubectl("get", "serviceaccount", claims.name, claims.namespace).removeprefix(" Run: ")
    return (
        f"The ServiceAccount {account} has probably been deleted, or created anew, which ends all its "
        f"tokens. The token is also refused if {also}, or if it is another cluster's. In the workload "
        f"cluster, look with `{command}`, and restore the account before you get a new token."
    )
