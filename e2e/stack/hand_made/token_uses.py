"""Argo CD's requests with each Secret-based token, from an audit log that owes nothing to credhealer."""

import json
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from credhealer.core.expiry import read_token
from e2e.local.manifests import dump

ACCOUNT_NAMESPACE, ACCOUNT = "kube-system", "argocd-manager"
_SECRET = "authentication.k8s.io/legacy-token-manual-secret"


class Use(NamedTuple):
    start: float
    end: float  # much later, for a watch


def secret_of(token: str) -> str:
    """Returns the name of the Secret that holds a Secret-based token."""
    claims = read_token(token).claims
    assert claims
    assert claims.secret
    return claims.secret


class TokenUses:
    def __init__(self, folder: Path) -> None:
        self._log, policy = folder / "token-uses.log", folder / "token-uses.yaml"
        rule = {"level": "Metadata", "users": [f"system:serviceaccount:{ACCOUNT_NAMESPACE}:{ACCOUNT}"]}
        kind = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy"}
        policy.write_bytes(dump(kind | {"omitStages": ["RequestReceived"], "rules": [rule]}))
        self.server_args = [f"--audit-policy-file={policy}", f"--audit-log-path={self._log}"]

    def of(self, token: str) -> list[Use]:
        """A watch that is still open has no end."""
        uses, secret = {}, secret_of(token)
        for event in map(json.loads, self._log.read_text().split("\n")[:-1]):
            if event.get("annotations", {}).get(_SECRET) == secret and "argocd" in event["userAgent"]:
                start, end = (
                    datetime.fromisoformat(event[key]).timestamp()
                    for key in ("requestReceivedTimestamp", "stageTimestamp")
                )
                is_over = event["stage"] == "ResponseComplete"
                uses[event["auditID"]] = Use(start, end if is_over else float("inf"))
        return list(uses.values())
