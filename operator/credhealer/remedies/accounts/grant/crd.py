"""The CustomResourceDefinition of CredentialGrant."""

from credhealer.core import names
from credhealer.core.crd import condition_path, crd_yaml
from credhealer.remedies.accounts.grant.models import CredentialGrant

_COLUMNS = [
    {"name": "Format", "type": "string", "jsonPath": ".spec.secret.format"},
    {"name": "Matched", "type": "integer", "jsonPath": ".status.matchedClusters"},
    {"name": "Ready", "type": "integer", "jsonPath": ".status.readyClusters"},
    {"name": "Reason", "type": "string", "jsonPath": condition_path("Ready", "reason")},
    {"name": "Message", "type": "string", "jsonPath": condition_path("Ready", "message"), "priority": 1},
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
]


def credential_grant_crd() -> str:
    return crd_yaml(CredentialGrant, names.GRANT_PLURAL, "credg", "Cluster", _COLUMNS)
