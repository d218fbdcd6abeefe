"""Reads a Secret as the API gives it: where its kubeconfig is, and who owns it."""

import sys

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, annotation, api_group, kind_and_name, label
from credhealer.core.api.text import printable
from credhealer.core.api.times import seconds
from credhealer.core.facts import SecretFacts
from credhealer.core.goyaml.scalars import base64_bytes
from credhealer.core.goyaml.unreadable import malformed
from credhealer.core.kubeconfig import UnreadableKubeconfig, parse
from credhealer.core.link import is_linkable, token_file_name
from credhealer.core.sources import cluster_api, opted_in, selector_of, source_of
from credhealer.core.sources.source import Source


def in_scope(manifest: Manifest) -> bool:
    return source_of(manifest) is not None


def layout_of(manifest: Manifest, of_cluster: bool = False) -> Source:
    """A Cluster's Secret is read as such whatever its labels, and one of no source as if it had opted in."""
    return cluster_api.SOURCE if of_cluster else source_of(manifest) or opted_in.SOURCE


def kubeconfig_key(manifest: Manifest, of_cluster: bool = False) -> str | None:
    data = manifest.get("data") or {}
    return next((key for key in layout_of(manifest, of_cluster).keys(manifest) if key in data), None)


def kubeconfig_bytes(manifest: Manifest, of_cluster: bool = False) -> bytes | None:
    """None if no key counts, or if its value is not base64, as in a file. Raises UnreadableKubeconfig."""
    if (key := kubeconfig_key(manifest, of_cluster)) is None:
        return None
    try:
        content = base64_bytes(manifest["data"][key] or "")
    except ValueError:
        return None
    try:
        return layout_of(manifest, of_cluster).as_kubeconfig(content, manifest)
    except (ValueError, LookupError, TypeError, AttributeError):  # their text may quote the credential
        raise malformed("is not laid out as its readers expect", "Have its producer write it again") from None


def token_file(manifest: Manifest) -> tuple[str, str] | None:
    """The name and the content of the file that an agent keeps for this Secret, if it keeps one."""
    source = source_of(manifest)
    try:
        raw = kubeconfig_bytes(manifest) if source and source.allows_links else None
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
        one for one in metadata.get("managedFields") or () if one.get("manager") != names.FIELD_MANAGER
    ]
    # The API writes these times in UTC, so they sort as text.
    written = max((one.get("time") or "" for one in writers), default="")
    owners = metadata.get("ownerReferences") or []
    owner: Manifest = next((one for one in owners if one.get("controller")), next(iter(owners), {}))
    return SecretFacts(
        namespace=sys.intern(metadata.get("namespace", "")),
        name=metadata.get("name", ""),
        uid=metadata.get("uid", ""),
        resource_version=metadata.get("resourceVersion", ""),
        selector=selector_of(manifest) if in_scope(manifest) else None,
        allows_links=layout_of(manifest, of_cluster).allows_links,
        cluster_label=label(manifest, names.CLUSTER_NAME_LABEL),
        opted_in=opted_in.SOURCE.labels(manifest),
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
    for one in writers:
        if one.get("operation") == "Apply" and f"f:{key}" in (one.get("fieldsV1") or {}).get("f:data", ()):
            return sys.intern(printable(one.get("manager") or "an unnamed manager"))
    return None
