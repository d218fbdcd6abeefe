"""Reads the objects in a document, into the shape in which the API would give them.

No API server has checked these, so any field may be missing or of the wrong type.
"""

import base64
from collections.abc import Iterator
from typing import Any

from credhealer.core.goyaml.unreadable import SOPS_MARK, malformed
from credhealer.core.subjects.documents import MANIFEST_LIMITS, too_large

Manifest = dict[str, Any]

_LONGEST_NAME = 253
# Stands for a value that the API would refuse. It is not base64, so it is found where it is used.
_NOT_TEXT = "?"


def objects_in(
    value: Any, listed_as: Manifest | None = None, depth: int = MANIFEST_LIMITS.depth
) -> Iterator[Manifest]:
    """Yields each object, unwrapping nested lists and List kinds. Raises UnreadableKubeconfig."""
    if not depth:
        raise too_large(f"more than {MANIFEST_LIMITS.depth} levels of nesting")
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item, None, depth - 1)
        return
    # The API leaves the type off the items of a SecretList.
    fields = listed_as | _mapping(value) if listed_as else _mapping(value)
    kind = _text(fields.get("kind"))
    if kind.endswith("List") and isinstance(fields.get("items") or [], list):
        item_type = {"kind": kind.removesuffix("List"), "apiVersion": fields.get("apiVersion")}
        for item in fields.get("items") or ():
            yield from objects_in(item, item_type if item_type["kind"] else None, depth - 1)
    else:
        yield fields


def type_of(fields: Manifest) -> tuple[str, str]:
    """Returns the API group and kind. The kind is Config for a kubeconfig, and empty for a non-object."""
    group, kind = _text(fields.get("apiVersion")).rpartition("/")[0], _text(fields.get("kind"))
    is_untyped = not kind or "apiVersion" not in fields
    if "current-context" in fields or "contexts" in fields or (kind == "Config" and not group):
        return "", "Config"
    if is_untyped and kind != "Secret":
        return "", "Config" if "sops" in fields or fields.keys() >= {"clusters", "users"} else ""
    if (kind != "Secret" and kind.lower() == "secret") or not (kind.isascii() and kind.isalnum()):
        raise malformed("has a `kind` that is misspelt", "Write it exactly, as in kind: Secret")
    return group, kind


def as_cluster(fields: Manifest) -> Manifest:
    reference = _texts(_mapping(fields.get("spec")).get("controlPlaneRef"))
    return as_object(fields) | {"spec": _mapping(fields.get("spec")) | {"controlPlaneRef": reference}}


def as_deployment(fields: Manifest) -> Manifest:
    """Returns a Deployment with what tells a provider's version and namespace."""
    pod = _mapping(_mapping(_mapping(fields.get("spec")).get("template")).get("spec"))
    containers = [
        {
            "name": _text(one.get("name")),
            "image": _text(one.get("image")),
            "args": [_text(word) for word in args] if isinstance(args := one.get("args"), list) else [],
        }
        for one in _mappings(pod.get("containers"))
    ]
    metadata = {"namespace": ""} | _metadata(fields)
    return {"metadata": metadata, "spec": {"template": {"spec": {"containers": containers}}}}


def as_object(fields: Manifest) -> Manifest:
    return {"metadata": _metadata(fields), "spec": fields.get("spec"), "status": fields.get("status")}


def _mapping(value: Any) -> Manifest:
    return value if isinstance(value, dict) else {}


def _mappings(value: Any) -> list[Manifest]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text(value: Any) -> str:
    if isinstance(value, int | float):
        return str(value).lower()
    if not isinstance(value, str) or value.startswith(SOPS_MARK):
        return ""
    return value[:_LONGEST_NAME].encode(errors="replace").decode()


def _texts(value: Any) -> dict[str, str]:
    return {key: _text(item) for key, item in _mapping(value).items()}


def _metadata(fields: Manifest) -> Manifest:
    metadata = _mapping(fields.get("metadata"))
    return {
        **_texts(metadata),
        "name": _text(metadata.get("name")),
        "labels": _texts(metadata.get("labels")),
        "annotations": _texts(metadata.get("annotations")),
        "ownerReferences": [
            _texts(owner) | {"controller": owner.get("controller") is True}
            for owner in _mappings(metadata.get("ownerReferences"))
        ],
        "managedFields": [
            _texts(writer)
            | {"fieldsV1": {"f:data": _mapping(_mapping(writer.get("fieldsV1")).get("f:data"))}}
            for writer in _mappings(metadata.get("managedFields"))
        ],
    }


def as_secret(fields: Manifest) -> Manifest:
    data = {
        key: value or "" if isinstance(value, str | None) else _NOT_TEXT
        for key, value in _mapping(fields.get("data")).items()
    }
    for key, value in _mapping(fields.get("stringData")).items():
        is_text = isinstance(value, str | None)
        data[key] = (
            base64.b64encode((value or "").encode(errors="replace")).decode() if is_text else _NOT_TEXT
        )
    return {
        "type": _text(fields.get("type")),
        "immutable": fields.get("immutable"),
        "metadata": _metadata(fields),
        "data": data,
    }
