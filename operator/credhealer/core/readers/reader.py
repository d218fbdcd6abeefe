"""What a reader says."""

from typing import Any, NamedTuple

from credhealer.core.api.metadata import Manifest


class Kind(NamedTuple):
    group: str
    plural: str
    name: str


class Reader(NamedTuple):
    name: str  # the project's, as messages give it
    kinds: tuple[Kind, ...]
    field: str  # in which they name a Secret of their own namespace
    rejects_links: bool  # then such a Secret gets a mirror in place of a link

    def secret_name(self, manifest: Manifest) -> str | None:
        value: Any = manifest
        for part in self.field.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return value if isinstance(value, str) and value else None


class Use(NamedTuple):
    """One object that names a Secret."""

    by: str  # "Kind namespace/name"
    reader: Reader
