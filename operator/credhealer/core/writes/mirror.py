"""A mirror: a copy of a kubeconfig Secret for pods that mount it, and for readers that refuse a link."""

import base64
import hashlib
from collections.abc import Collection, Mapping
from typing import Any

from credhealer.core import names
from credhealer.core.facts import SecretFacts
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.link import token_file_form, unlink

_TOKEN_KEY = "token-file"


def mirror_data(kubeconfig: Kubeconfig) -> dict[str, str]:
    """The AWS provider's three keys. Raises CannotEdit."""
    contents = {
        "value": unlink(kubeconfig),
        "relative": token_file_form(kubeconfig, f"./{_TOKEN_KEY}"),
        _TOKEN_KEY: (kubeconfig.token or "").encode(),
    }
    return {key: base64.b64encode(content).decode() for key, content in contents.items()}


def mirror_manifest(source: SecretFacts, data: dict[str, str], wake_labels: dict[str, str]) -> dict[str, Any]:
    """It has none of the source's labels or annotations, so that nothing takes it for the source."""
    waking = wake_labels and wake_labels | {names.MIRROR_WAKING_LABEL: "true"}  # marks them as ours
    owner = {"apiVersion": "v1", "kind": "Secret", "name": source.name, "uid": source.uid, "controller": True}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "namespace": source.namespace,
            "name": source.name + names.MIRROR_SUFFIX,
            "labels": {names.MIRROR_LABEL: "true"} | waking,
            "ownerReferences": [owner],
        },
        "data": data,
    }


def is_our_mirror(manifest: Mapping[str, Any]) -> bool:
    """Two marks of three suffice, so that it is ours after one is edited away, and a copy never is."""
    metadata = manifest["metadata"]
    source = metadata["name"].removesuffix(names.MIRROR_SUFFIX)
    marks = (
        (metadata.get("labels") or {}).get(names.MIRROR_LABEL) == "true",
        any(o["kind"] == "Secret" and o["name"] == source for o in metadata.get("ownerReferences") or ()),
        any(entry.get("manager") == names.FIELD_MANAGER for entry in metadata.get("managedFields") or ()),
    )
    return source != metadata["name"] and sum(marks) >= 2


def is_waking(manifest: Mapping[str, Any]) -> bool:
    return names.MIRROR_WAKING_LABEL in (manifest["metadata"].get("labels") or {})


def has_users_label(manifest: Mapping[str, Any], wake_labels: Collection[str]) -> bool:
    return not is_waking(manifest) and any(
        one in wake_labels for one in manifest["metadata"].get("labels") or ()
    )


def content_digest(manifest: Mapping[str, Any]) -> bytes:
    """Of all that we keep right in a mirror, so that the mirror itself need not stay in memory."""
    metadata = manifest["metadata"]
    content = (
        sorted((key, value or "") for key, value in (manifest.get("data") or {}).items()),
        [owner["uid"] for owner in metadata.get("ownerReferences") or ()],
        (metadata.get("labels") or {}).get(names.MIRROR_LABEL),
        is_waking(manifest),
    )
    return hashlib.sha256(ascii(content).encode()).digest()[:16]
