"""Reads the metadata of any object, as the API gives it."""

import sys
from collections.abc import Mapping
from typing import Any

from credhealer.core.api.text import printable
from credhealer.core.names import LONGEST_NAME

Manifest = Mapping[str, Any]


def key_of(manifest: Manifest) -> str:
    metadata = manifest["metadata"]
    return sys.intern(f"{metadata.get('namespace', '')}/{metadata['name']}")


def label(manifest: Manifest, name: str) -> str | None:
    value: str | None = (manifest["metadata"].get("labels") or {}).get(name)
    return value


def annotation(manifest: Manifest, name: str, longest: int | None = LONGEST_NAME) -> str | None:
    """Returns an annotation's value cut to `longest` characters, or None if it is absent.

    The value stays in memory for every Secret, and few valid values are longer than an object name.
    """
    value: str | None = (manifest["metadata"].get("annotations") or {}).get(name)
    return value and value[:longest]


def kind_and_name(reference: Manifest) -> str:
    """Returns "Kind/name" for a reference, truncated and escaped because it may hold any text."""
    return printable(f"{reference.get('kind')}/{reference.get('name')}"[: 2 * LONGEST_NAME])


def api_group(reference: Manifest) -> str:
    group = reference.get("apiGroup") or str(reference.get("apiVersion")).rpartition("/")[0]
    return sys.intern(str(group)[:LONGEST_NAME])
