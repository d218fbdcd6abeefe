"""Reads a Secret as the API gives it: whose layout it has, where its kubeconfigs are, and who owns it."""

import functools
import sys
from collections.abc import Sequence

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, annotation, api_group, kind_and_name, label
from credhealer.core.api.text import printable
from credhealer.core.api.times import seconds
from credhealer.core.extension.reader import Reference, Use
from credhealer.core.extension.source import Source
from credhealer.core.facts import SecretFacts
from credhealer.core.goyaml.scalars import base64_bytes
from credhealer.core.goyaml.unreadable import SOPS_MARK, encrypted, malformed
from credhealer.core.sources import DISCOVERED, LINKABLE, SOURCES, opted_in, selector_of, source_of
from credhealer.core.sources.by_content import BY_CONTENT
from credhealer.core.subjects.client_side_apply import link_blocks_takeover
from credhealer.core.subjects.grant_marks import marks_in

# A field selector that keeps Helm's release Secrets out of discovery, in the operator and in `check`.
NO_HELM_RELEASES = "type!=helm.sh/release.v1"

_MARKED = [source for source in SOURCES if not source.is_unmarked]
_WITH_A_READER = [source for source in DISCOVERED if source.reader]


def is_labelled_kubeconfig(manifest: Manifest) -> bool:
    """Returns whether the Secret is labelled as one that the operator handles even without discovery."""
    return any(source.marks(manifest) for source in LINKABLE)


def is_exempt(manifest: Manifest) -> bool:
    """Returns whether discovery must skip the Secret, because it has opted out or is a mirror."""
    return label(manifest, names.WATCH_LABEL) == "false" or label(manifest, names.MIRROR_LABEL) == "true"


def may_be_discovered(manifest: Manifest) -> bool:
    """Returns whether the Secret's metadata matches one of the discovered sources.

    An unmarked source matches only if the Secret's data is at hand too.
    """
    return any(one.marks(manifest) and (not one.is_unmarked or one.holds(manifest)) for one in DISCOVERED)


def references(uses: Sequence[Use]) -> list[tuple[Use, Reference]]:
    """Returns the uses that refer to the Secret itself rather than its mirror, each with its reference."""
    return [(use, use.reference) for use in uses if use.reference and not use.is_of_mirror]


def claimant(manifest: Manifest, uses: Sequence[Use] = ()) -> Source | None:
    """Returns the source that the Secret matches, or else that of the first object naming it, or None."""
    named = references(uses)
    return (
        (source_of(manifest, _MARKED) or _named_by(named[0][0].reader.name)) if named else source_of(manifest)
    )


def by_content(manifest: Manifest, uses: Sequence[Use] = ()) -> Source | None:
    """Returns the source for a credential that nothing marks or names, if this Secret holds one."""
    if claimed := claimant(manifest, uses):
        return claimed if claimed.is_unmarked else None
    return BY_CONTENT if BY_CONTENT.marks(manifest) and BY_CONTENT.keys_in(manifest) else None


@functools.cache
def _named_by(reader: str) -> Source:
    return next((source for source in DISCOVERED if source.name == reader), Source(reader, lambda _: ()))


def layout_of(manifest: Manifest, uses: Sequence[Use] = ()) -> Source:
    """Returns the source by which to read the Secret. One that matches none is read as if it had opted in."""
    return claimant(manifest, uses) or opted_in.SOURCE


def key_read_by(reference: Reference, manifest: Manifest) -> str | None:
    data = manifest.get("data") or {}
    return next((key for key in reference.keys or (*opted_in.USUAL_KEYS, *sorted(data)) if key in data), None)


def credential_keys(manifest: Manifest, source: Source, uses: Sequence[Use] = ()) -> list[str]:
    """Returns the Secret's keys that hold a credential.

    A linkable Secret has at most one, whatever other keys its readers name.
    """
    keys = source.keys_in(manifest)
    if source.allows_links or source.as_kubeconfig:
        return keys
    named = (key_read_by(reference, manifest) for _, reference in references(uses))
    return list(dict.fromkeys([*keys, *filter(None, named)]))


def _decoded(value: str | None) -> bytes:
    try:
        return base64_bytes(value or "")
    except ValueError:  # as it can be in a file
        if str(value).startswith(SOPS_MARK):
            raise encrypted("SOPS") from None
        remedy = "Encode it, or write it as a `|` block under stringData"
        raise malformed("is not base64 under data, or not text under stringData", remedy) from None


def kubeconfig_bytes(manifest: Manifest, key: str, source: Source, uses: Sequence[Use] = ()) -> bytes:
    """Returns the kubeconfig under `key`, converted from the source's layout. Raises UnreadableKubeconfig."""
    if source.as_kubeconfig is None:
        return _decoded(manifest["data"][key])
    data = {name: _decoded(value) for name, value in manifest["data"].items()}
    cluster = next((reference.cluster for _, reference in references(uses) if reference.cluster), ())
    try:
        return source.as_kubeconfig(key, data, dict(cluster))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        # Their text may quote the credential.
        raise malformed("is not laid out as its readers expect", "Have its producer write it again") from None


def secret_facts(manifest: Manifest, source: Source | None = None, uses: Sequence[Use] = ()) -> SecretFacts:
    metadata, claimed = manifest["metadata"], claimant(manifest, uses)
    source = source or claimed or opted_in.SOURCE
    claimed = claimed or (source if source is BY_CONTENT else None)
    keys, chosen = credential_keys(manifest, source, uses), annotation(manifest, names.KEY_ANNOTATION)
    key = next(iter(keys), None)
    writers = [
        one for one in metadata.get("managedFields") or () if one.get("manager") != names.FIELD_MANAGER
    ]
    # The API writes these times in UTC, so they sort as text.
    written = max((one.get("time") or "" for one in writers), default="")
    owners = metadata.get("ownerReferences") or []
    owner: Manifest = next((one for one in owners if one.get("controller")), next(iter(owners), {}))
    values = (manifest.get("data") or {}).values()
    return SecretFacts(
        namespace=sys.intern(metadata.get("namespace", "")),
        name=metadata.get("name", ""),
        uid=metadata.get("uid", ""),
        resource_version=metadata.get("resourceVersion", ""),
        selector=selector_of(manifest) if is_labelled_kubeconfig(manifest) else None,
        source=source,
        is_discovered=claimed is not None and not (claimed.allows_links or is_exempt(manifest)),
        read_by=tuple(one.reader for one in _WITH_A_READER if one.reader and one.marks(manifest)),
        cluster_label=label(manifest, names.CLUSTER_NAME_LABEL),
        opted_in=opted_in.SOURCE.labels(manifest),
        link_annotation=annotation(manifest, names.LINK_ANNOTATION),
        mirror_annotation=annotation(manifest, names.MIRROR_ANNOTATION),
        revoke_annotation=annotation(manifest, names.REVOKE_ANNOTATION),
        immutable=manifest.get("immutable") is True,
        key=key,
        applied_by=_applier(writers, key),
        owner=kind_and_name(owner) if owner else None,
        owner_group=api_group(owner),
        written=seconds(written or metadata.get("creationTimestamp")),
        size=sum(len(value) for value in values if isinstance(value, str)) * 3 // 4,  # they are in base64
        link_blocks_takeover=bool(key and source.allows_links and link_blocks_takeover(manifest, key)),
        registered_as=printable(source.registered_as(manifest)[: names.LONGEST_NAME]),
        reader_namespaces=source.reader_namespaces(manifest),
        has_token_key=names.TOKEN_KEY in (manifest.get("data") or ()),
        granted=marks_in(manifest),
        renews=label(manifest, names.RENEW_LABEL) == "true",
        token_type_annotation=annotation(manifest, names.TOKEN_TYPE_ANNOTATION),
        main_key=chosen if chosen in keys else key if source.is_one_cluster and not chosen else None,
    )


def _applier(writers: list[Manifest], key: str | None) -> str | None:
    for one in writers:
        if one.get("operation") == "Apply" and f"f:{key}" in (one.get("fieldsV1") or {}).get("f:data", ()):
            return sys.intern(printable(one.get("manager") or "an unnamed manager"))
    return None
