"""What a reader says."""

from collections.abc import Callable
from typing import NamedTuple

from credhealer.core.api.metadata import Manifest


class Kind(NamedTuple):
    group: str
    plural: str
    name: str
    is_namespaced: bool = True


class Reader(NamedTuple):
    name: str  # the project's, as messages give it
    kinds: tuple[Kind, ...]
    secret_of: Callable[[Manifest], str | None]  # as "namespace/name"
    field: str  # in which the Secret is named, as messages give it
    rejects_links: bool  # then such a Secret gets a mirror in place of a link


class Use(NamedTuple):
    """One object that names a Secret."""

    by: str  # "Kind namespace/name"
    reader: Reader
