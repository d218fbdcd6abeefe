"""Changes a key that another manager owns by server-side apply, without taking over its ownership."""

import json
from typing import Any

from credhealer.core.api.metadata import Manifest


def _owned(value: Any, fields: Manifest) -> Any:
    """The part of `value` that a set of managed fields names."""
    if isinstance(value, dict):
        return {key: _owned(part, fields[f"f:{key}"]) for key, part in value.items() if f"f:{key}" in fields}
    if isinstance(value, list):  # a Secret's lists are its owners, by UID, and its finalizers, by value
        marks = [json.loads(mark[2:]) for mark in fields if mark != "."]
        return [item for item in value if ({"uid": item["uid"]} if isinstance(item, dict) else item) in marks]
    return value


def as_its_applier(secret: Manifest, key: str, encoded: str) -> tuple[str, dict[str, Any]] | None:
    """Returns the manager that applied the key, and its last apply with the key set to `encoded`.

    Returns None if no manager owns the key by server-side apply.
    """
    metadata = secret["metadata"]
    for entry in metadata.get("managedFields") or ():
        fields = entry.get("fieldsV1") or {}
        if entry.get("operation") == "Apply" and f"f:{key}" in fields.get("f:data", ()):
            body = _owned(dict(secret), fields) | {"apiVersion": "v1", "kind": "Secret"}
            body["data"][key] = encoded
            identity = {part: metadata[part] for part in ("namespace", "name", "uid", "resourceVersion")}
            return entry["manager"], body | {"metadata": body.get("metadata", {}) | identity}
    return None
