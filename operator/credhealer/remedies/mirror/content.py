"""A mirror: a copy of a kubeconfig Secret for pods that mount it, and for readers that refuse a link."""

import base64
import hashlib
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from credhealer.core import names
from credhealer.core.expiry import read_token
from credhealer.core.extension.reader import Use
from credhealer.core.facts import SecretFacts
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.link import token_file_form, unlink
from credhealer.core.names import TOKEN_KEY
from credhealer.core.subjects.mirror import mounted_token

_KEYS = ("value", "relative", TOKEN_KEY)
# Whoever writes a reader's object must not be able to make the mirror too large, or invalid.
_MOST_FURTHER_KEYS = 2
_KEY = re.compile(r"\w[-.\w]*", re.ASCII)


def further_keys(uses: Iterable[Use]) -> tuple[str, ...]:
    """Returns the extra keys that a mirror needs for its readers, such as `kubeconfig` for Kueue."""
    wanted = (use.reference.keys for use in uses if use.reference)
    further = {keys[0] for keys in wanted if keys and set(keys).isdisjoint(_KEYS) and _KEY.fullmatch(keys[0])}
    return tuple(sorted(further)[:_MOST_FURTHER_KEYS])


def mirror_data(kubeconfig: Kubeconfig, further: Iterable[str] = ()) -> dict[str, str]:
    """Returns a mirror's `data`: the three keys that the AWS provider writes, and copies of `value`.

    Raises CannotEdit.
    """
    contents = {
        **dict.fromkeys(("value", *further), unlink(kubeconfig)),
        "relative": token_file_form(kubeconfig, f"./{TOKEN_KEY}"),
        TOKEN_KEY: (kubeconfig.token or "").encode(),
    }
    return {key: base64.b64encode(content).decode() for key, content in contents.items()}


def mirror_manifest(source: SecretFacts, data: dict[str, str], wake_labels: dict[str, str]) -> dict[str, Any]:
    """Returns the Secret manifest for a mirror.

    It has none of the source's labels or annotations, so that no controller mistakes it for the source.
    """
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


def is_made_on_request(manifest: Mapping[str, Any]) -> bool:
    """Returns whether the mirror was created on request, and so may be deleted once nothing asks for it."""
    return names.MIRROR_ON_REQUEST_ANNOTATION in (manifest["metadata"].get("annotations") or {})


def source_uid(manifest: Mapping[str, Any]) -> str:
    """Returns the UID of the Secret that owns the mirror, or "" if none does."""
    owners = manifest["metadata"].get("ownerReferences") or ()
    return next((owner.get("uid", "") for owner in owners if owner.get("kind") == "Secret"), "")


def token_end(manifest: Mapping[str, Any]) -> float | None:
    """Returns when the mirror's token expires, if the token says so."""
    return read_token(token).validity.end if (token := mounted_token(manifest)) else None


def is_waking(manifest: Mapping[str, Any]) -> bool:
    return names.MIRROR_WAKING_LABEL in (manifest["metadata"].get("labels") or {})


def has_users_label(manifest: Mapping[str, Any], wake_labels: Collection[str]) -> bool:
    return not is_waking(manifest) and any(
        one in wake_labels for one in manifest["metadata"].get("labels") or ()
    )


def content_digest(manifest: Mapping[str, Any]) -> bytes:
    """Returns a digest of the mirror's reconciled fields, so that the mirror need not stay in memory."""
    metadata = manifest["metadata"]
    content = (
        sorted((key, value or "") for key, value in (manifest.get("data") or {}).items()),
        [owner["uid"] for owner in metadata.get("ownerReferences") or ()],
        (metadata.get("labels") or {}).get(names.MIRROR_LABEL),
        is_waking(manifest),
    )
    return hashlib.sha256(ascii(content).encode()).digest()[:16]
