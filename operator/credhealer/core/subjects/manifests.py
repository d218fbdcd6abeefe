"""Reads Secrets and Clusters from a file of manifests, into the shape in which the API would give them.

No API server has checked these, so any field may be missing or of the wrong type.
"""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from credhealer.core.goyaml.errors import text_of
from credhealer.core.goyaml.tree import Limits, Mapping, documents
from credhealer.core.goyaml.unreadable import SOPS_MARK, malformed, too_large

Manifest = dict[str, Any]

# `kubectl get secrets -A -o yaml` for 10,000 clusters. JSON has only the limit on size.
MANIFEST_LIMITS = Limits(size=128 * 1024 * 1024, nodes=1_000_000, depth=64)

_BLANKS = re.compile(r"\s*")
_LONGEST_NAME = 253
# Stands for a value that the API would refuse. It is not base64, so it is found where it is used.
_NOT_TEXT = "?"


def objects_in(raw: bytes) -> Iterator[Manifest]:
    """The Kubernetes objects in it, or none if it starts as a kubeconfig. Raises UnreadableKubeconfig."""
    roots = _json_values(raw) or (document.root for document in documents(raw, MANIFEST_LIMITS))
    for number, root in enumerate(roots):
        # client-go reads no further than that, whatever follows.
        if number == 0 and "current-context" in _mapping(root):
            return
        yield from _objects(root, None, MANIFEST_LIMITS.depth)


def _json_values(raw: bytes) -> list[Any]:
    """As kubectl reads JSON, which is not quite YAML: one value after another, with any escape."""
    if len(raw) > MANIFEST_LIMITS.size:
        return []
    values, decoder = [], json.JSONDecoder()
    try:
        text, at = text_of(raw, "strict").strip(), 0
        while text.startswith(("{", "["), at):
            value, at = decoder.raw_decode(text, at)
            values.append(value)
            at += len(blanks[0]) if (blanks := _BLANKS.match(text, at)) else 0
    except (ValueError, RecursionError):
        return []
    return values if at == len(text) else []


def _objects(value: Any, listed_as: Manifest | None, depth: int) -> Iterator[Manifest]:
    if not depth:
        raise too_large(f"more than {MANIFEST_LIMITS.depth} levels of nesting")
    if isinstance(value, list):
        for item in value:
            yield from _objects(item, None, depth - 1)
        return
    # The API leaves the type off the items of a SecretList.
    fields = (listed_as or {}) | _mapping(value)
    kind = _text(fields.get("kind"))
    if kind.endswith("List") and isinstance(fields.get("items") or [], list):
        item_type = {"kind": kind.removesuffix("List"), "apiVersion": fields.get("apiVersion")}
        yield {"kind": "List"}
        for item in fields.get("items") or ():
            yield from _objects(item, item_type, depth - 1)
    elif kind == "Secret":
        yield _secret(fields)
    elif kind == "Cluster" and _text(fields.get("apiVersion")).startswith("cluster.x-k8s.io/"):
        reference = _texts(_mapping(fields.get("spec")).get("controlPlaneRef"))
        spec = _mapping(fields.get("spec")) | {"controlPlaneRef": reference}
        yield {"kind": kind, "metadata": _metadata(fields), "spec": spec, "status": fields.get("status")}
    elif kind not in ("", "Config") and "apiVersion" in fields and "contexts" not in fields:
        yield {"kind": "Other"}
        if kind.lower() == "secret" or not (kind.isascii() and kind.isalnum()):
            line = value.line("kind") if isinstance(value, Mapping) else None
            raise malformed("has a `kind` that is misspelt", "Write it exactly, as in kind: Secret", line)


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


def _secret(fields: Manifest) -> Manifest:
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
        "kind": "Secret",
        "type": _text(fields.get("type")),
        "immutable": fields.get("immutable"),
        "metadata": _metadata(fields),
        "data": data,
    }
