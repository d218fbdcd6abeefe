"""Generates the CustomResourceDefinitions from the models."""

from typing import Any

import yaml

from credhealer.core import names
from credhealer.core.models import CredentialHealth, Model

Schema = dict[str, Any]


def condition_path(type_: str, field: str) -> str:
    return f'.status.conditions[?(@.type=="{type_}")].{field}'


_COLUMNS = [
    # A path cannot name alternatives, and this one finds spec.clusterName or status.grantedBy.clusterName.
    {"name": "Cluster", "type": "string", "jsonPath": "..clusterName"},
    {"name": "Ready", "type": "string", "jsonPath": condition_path("Ready", "status")},
    {"name": "Reason", "type": "string", "jsonPath": condition_path("Ready", "reason")},
    {"name": "Auth", "type": "string", "jsonPath": ".status.authType"},
    {"name": "Reloadable", "type": "string", "jsonPath": condition_path("Reloadable", "reason")},
    # A date column shows a time in the future as <invalid>.
    {"name": "Expires", "type": "string", "jsonPath": ".status.expirationTime"},
    {"name": "Rotated", "type": "date", "jsonPath": ".status.lastRotationTime"},
    {"name": "Fresh", "type": "string", "jsonPath": condition_path("Fresh", "reason")},
    {"name": "Server", "type": "string", "jsonPath": ".status.server", "priority": 1},
    {"name": "Message", "type": "string", "jsonPath": condition_path("Ready", "message"), "priority": 1},
    # Last, so that the wide columns keep their places too.
    {"name": "In Use", "type": "string", "jsonPath": condition_path("InUse", "reason")},
    {"name": "Source", "type": "string", "jsonPath": ".status.source"},
    {"name": "Connected", "type": "string", "jsonPath": condition_path("Connected", "status")},
    {"name": "Issued", "type": "string", "jsonPath": condition_path("Issued", "reason")},
    {"name": "Granted", "type": "string", "jsonPath": condition_path("Granted", "reason")},
    {"name": "Renewed", "type": "string", "jsonPath": condition_path("Renewed", "reason")},
]


def _structural(schema: Schema, definitions: Schema) -> Schema:
    """Kubernetes takes no references or nulls. Defaults go too: they would change what we wrote."""
    own = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf", "title", "default")}
    if "$ref" in schema:
        return _structural(definitions[schema["$ref"].rpartition("/")[2]] | own, definitions)
    if "anyOf" in schema:
        (present,) = (choice for choice in schema["anyOf"] if choice.get("type") != "null")
        return _structural(present | own, definitions)
    if "description" in own:
        own["description"] = " ".join(own["description"].split())
    if "items" in own:
        own["items"] = _structural(own["items"], definitions)
    if "properties" in own:
        own["properties"] = {name: _structural(part, definitions) for name, part in own["properties"].items()}
    return own


def crd_yaml(model: type[Model], plural: str, short: str, scope: str, columns: list[Any]) -> str:
    """Returns the CRD of that model."""
    kind, schema = model.__name__, model.model_json_schema()
    definitions = schema.pop("$defs")
    version = {
        "name": names.VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": _structural(schema, definitions)},
    }
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{names.GROUP}"},
        "spec": {
            "group": names.GROUP,
            "scope": scope,
            "names": {
                "kind": kind,
                "listKind": f"{kind}List",
                "plural": plural,
                "singular": kind.lower(),
                "shortNames": [short],
            },
            "versions": [version],
        },
    }
    return yaml.safe_dump(crd, sort_keys=False, width=100)


def credential_health_crd() -> str:
    return crd_yaml(CredentialHealth, names.PLURAL, "credh", "Namespaced", _COLUMNS)
