"""Keeps a link from breaking the move from `kubectl apply` to `kubectl apply --server-side`.

The API server lets kubectl take over a field from its owners only while the field still has the value that
was last applied. A link changes that value, so the takeover would conflict with whoever owns the key. A key
that nobody owns cannot conflict.
"""

import json

from credhealer.core.api.metadata import Manifest
from credhealer.core.goyaml.scalars import base64_bytes
from credhealer.core.kubeconfig import UnreadableKubeconfig, parse
from credhealer.core.kubeconfig.editing import CannotEdit
from credhealer.core.link import unlink

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def link_blocks_takeover(secret: Manifest, key: str) -> bool:
    """Returns whether the key has an owner, and differs from what kubectl last applied only by our link."""
    last_applied = (secret["metadata"].get("annotations") or {}).get(_LAST_APPLIED)
    entries = secret["metadata"].get("managedFields") or ()
    if not last_applied or {one.get("operation") for one in entries if _owns(one, key)} != {"Update"}:
        return False
    try:
        applied, stored = (base64_bytes(one["data"][key]) for one in (json.loads(last_applied), secret))
        return applied != stored and applied == unlink(parse(stored))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False  # anybody can write anything into that annotation
    except (UnreadableKubeconfig, CannotEdit):
        return False


def managed_fields_without(secret: Manifest, key: str) -> list[Manifest]:
    """Returns the Secret's managedFields, with the key taken from every owner."""
    entries: list[Manifest] = []
    for entry in secret["metadata"].get("managedFields") or ():
        fields = dict(entry.get("fieldsV1") or {})
        if _owns(entry, key):
            fields["f:data"] = {name: part for name, part in fields["f:data"].items() if name != f"f:{key}"}
            if not fields["f:data"]:  # an empty set would claim `data` itself
                del fields["f:data"]
        # The API server drops an empty entry. It would ignore an empty list.
        entries.append({**entry, "fieldsV1": fields})
    return entries


def _owns(entry: Manifest, key: str) -> bool:
    return f"f:{key}" in (entry.get("fieldsV1") or {}).get("f:data", ())
