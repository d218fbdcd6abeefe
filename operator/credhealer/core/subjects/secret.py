"""Reads a Secret as the API gives it: whether it is in scope, where its kubeconfig is, and who owns it."""

import sys
from collections.abc import Mapping
from typing import Any

from credhealer.core import names
from credhealer.core.api.text import printable
from credhealer.core.api.times import seconds
from credhealer.core.facts import SecretFacts
from credhealer.core.goyaml.scalars import base64_bytes
from credhealer.core.kubeconfig import UnreadableKubeconfig, parse
from credhealer.core.link import is_linkable, token_file_name

Manifest = Mapping[str, Any]

USUAL_KEYS = (names.CLUSTER_SECRET_KEY, "value.yaml", "kubeconfig", "config")
# No valid value of ours is longer than a Secret's key may be, and a fleet's facts stay in memory.
_LONGEST_ANNOTATION = 253


def _label(manifest: Manifest, name: str) -> str | None:
    value: str | None = (manifest["metadata"].get("labels") or {}).get(name)
    return value


def annotation(manifest: Manifest, name: str) -> str | None:
    value: str | None = (manifest["metadata"].get("annotations") or {}).get(name)
    return value and value[:_LONGEST_ANNOTATION]


def cluster_name(manifest: Manifest) -> str | None:
    """The Cluster whose kubeconfig this is. The label alone is also on CA keys and bootstrap data."""
    label = _label(manifest, names.CLUSTER_NAME_LABEL)
    is_named_so = label and manifest["metadata"].get("name") == label + names.CLUSTER_SECRET_SUFFIX
    return label if is_named_so else None


def opted_in(manifest: Manifest) -> bool:
    return _label(manifest, names.WATCH_LABEL) == "true"


def in_scope(manifest: Manifest) -> bool:
    return cluster_name(manifest) is not None or opted_in(manifest)


def candidate_keys(manifest: Manifest, of_cluster: bool = False) -> tuple[str, ...]:
    if of_cluster or cluster_name(manifest):
        return (names.CLUSTER_SECRET_KEY,)
    chosen = annotation(manifest, names.KEY_ANNOTATION)
    return (chosen,) if chosen else USUAL_KEYS


def kubeconfig_key(manifest: Manifest, of_cluster: bool = False) -> str | None:
    data = manifest.get("data") or {}
    for key in candidate_keys(manifest, of_cluster):
        if key in data:
            return key
    return None


def kubeconfig_bytes(manifest: Manifest, of_cluster: bool = False) -> bytes | None:
    """None if no key counts, or if its value is not base64, as it can be only in a file."""
    key = kubeconfig_key(manifest, of_cluster)
    try:
        return None if key is None else base64_bytes(manifest["data"][key] or "")
    except ValueError:
        return None


def token_file(manifest: Manifest) -> tuple[str, str] | None:
    """The name and the content of the file that an agent keeps for this Secret, if it keeps one."""
    raw = kubeconfig_bytes(manifest) if in_scope(manifest) else None
    try:
        kubeconfig = parse(raw) if raw else None
    except UnreadableKubeconfig:
        return None
    if not (kubeconfig and kubeconfig.token and is_linkable(kubeconfig)):
        return None
    return token_file_name(manifest["metadata"].get("uid", ""), kubeconfig), kubeconfig.token


def secret_facts(manifest: Manifest, of_cluster: bool = False) -> SecretFacts:
    metadata = manifest["metadata"]
    key = kubeconfig_key(manifest, of_cluster)
    writers = [
        entry for entry in metadata.get("managedFields") or () if entry.get("manager") != names.FIELD_MANAGER
    ]
    # The API writes these times in UTC, so they sort as text.
    written = max((entry.get("time") or "" for entry in writers), default="")
    owner = _owner(metadata.get("ownerReferences") or [])
    return SecretFacts(
        namespace=sys.intern(metadata.get("namespace", "")),
        name=metadata.get("name", ""),
        uid=metadata.get("uid", ""),
        resource_version=metadata.get("resourceVersion", ""),
        cluster_label=_label(manifest, names.CLUSTER_NAME_LABEL),
        opted_in=opted_in(manifest),
        link_annotation=annotation(manifest, names.LINK_ANNOTATION),
        mirror_annotation=annotation(manifest, names.MIRROR_ANNOTATION),
        immutable=manifest.get("immutable") is True,
        key=key,
        applied_by=_applier(writers, key),
        owner=kind_and_name(owner) if owner else None,
        owner_group=api_group(owner),
        written=seconds(written or metadata.get("creationTimestamp")),
    )


def _applier(writers: list[Manifest], key: str | None) -> str | None:
    for entry in writers:
        if entry.get("operation") == "Apply" and f"f:{key}" in (entry.get("fieldsV1") or {}).get(
            "f:data", ()
        ):
            return sys.intern(printable(entry.get("manager") or "an unnamed manager"))
    return None


def _owner(references: list[Manifest]) -> Manifest:
    return next((one for one in references if one.get("controller")), next(iter(references), {}))


def kind_and_name(reference: Manifest) -> str:
    """The API server takes any text in a reference."""
    return printable(f"{reference.get('kind')}/{reference.get('name')}"[: 2 * _LONGEST_ANNOTATION])


def api_group(reference: Manifest) -> str:
    group = reference.get("apiGroup") or str(reference.get("apiVersion")).rpartition("/")[0]
    return sys.intern(str(group)[:_LONGEST_ANNOTATION])
