"""Tells whether a credential lets a reader into the workload cluster."""

import base64
import json
import ssl
from typing import Any

import urllib3
from cryptography import x509

from e2e.chaos.renewal.readers import LIFE, Credential
from e2e.chaos.renewal.rig import RenewalRig
from e2e.local import manifests
from e2e.local.hand_made import answer_to

_PATH = "/api/v1/namespaces/default"  # it takes a role to read this
_OWN = "kubernetes.io/serviceaccount/"


def claims_of(credential: Credential) -> Any:
    return (
        json.loads(base64.urlsafe_b64decode(credential.token.split(".")[1] + "=="))
        if credential.token
        else {}
    )


def token_secret_of(credential: Credential) -> str | None:
    """Returns "namespace/name" of the Secret that holds a Secret-based token."""
    claims = claims_of(credential)
    return (
        f"{claims[f'{_OWN}namespace']}/{claims[f'{_OWN}secret.name']}"
        if f"{_OWN}secret.name" in claims
        else None
    )


def end_of(credential: Credential) -> float | None:
    if credential.token:
        return float(claims_of(credential).get("exp", 0)) or None
    return x509.load_pem_x509_certificate(
        base64.b64decode(credential.certificate)
    ).not_valid_after_utc.timestamp()


class Access:
    def __init__(self, rig: RenewalRig) -> None:
        self.skew_at_issue: dict[Credential, float] = {}
        self._rig = rig
        trust = ssl.create_default_context(cadata=rig.workload.ca.decode())
        self._pool = urllib3.PoolManager(ssl_context=trust, retries=False)

    def note(self, credential: Credential) -> None:
        """Call it for each new credential before the clock is set again."""
        self.skew_at_issue.setdefault(credential, self._rig.skew)

    def has_run_out(self, credential: Credential) -> bool:
        """By the story's clock, which the server does not have. A token ages from when it was first seen."""
        end = end_of(credential)
        return (
            end is not None
            and end + (self.skew_at_issue[credential] if credential.token else 0) < self._rig.now
        )

    def is_past_half(self, credential: Credential) -> bool:
        if not credential.token:
            one = x509.load_pem_x509_certificate(base64.b64decode(credential.certificate))
            return (
                one.not_valid_before_utc.timestamp() + one.not_valid_after_utc.timestamp() < 2 * self._rig.now
            )
        claims = claims_of(credential)
        life = claims["exp"] - claims["iat"] if "exp" in claims else LIFE
        return bool(self._rig.skew - self.skew_at_issue[credential] > life / 2)

    def is_accepted(self, credential: Credential) -> bool:
        workload = self._rig.workload
        if not credential.token:
            return (
                answer_to(manifests.kubeconfig(workload.server, workload.ca, credential.user), _PATH) == 200
            )
        headers = {"Authorization": f"Bearer {credential.token}"}
        return self._pool.request("GET", workload.server + _PATH, headers=headers).status == 200

    def working(self, credentials: set[Credential]) -> set[Credential]:
        """The server accepts a deleted token for 10 s more, so its Secret and account must exist too."""
        api = self._rig.workload.api
        secrets = {f"{one['metadata']['namespace']}/{one['metadata']['name']}" for one in api.items("Secret")}
        accounts = {one["metadata"]["uid"] for one in api.items("ServiceAccount")}

        def exists(credential: Credential) -> bool:
            if secret := token_secret_of(credential):
                return secret in secrets
            return (
                not credential.token
                or claims_of(credential)["kubernetes.io"]["serviceaccount"]["uid"] in accounts
            )

        return {
            one for one in credentials if exists(one) and not self.has_run_out(one) and self.is_accepted(one)
        }
