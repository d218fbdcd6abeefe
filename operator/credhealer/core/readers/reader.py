"""What a reader says."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from credhealer.core.api.metadata import Manifest


class Kind(NamedTuple):
    group: str
    plural: str
    name: str
    is_namespaced: bool = True


class State(StrEnum):
    """What an object's own status says."""

    READY = "Ready"
    FAILING = "Failing"  # and it blames the kubeconfig
    NOT_READY = "NotReady"  # for another cause
    SUSPENDED = "Suspended"
    UNKNOWN = "Unknown"


class Reader(NamedTuple):
    name: str  # the project's, as messages give it
    kinds: tuple[Kind, ...]
    secret_of: Callable[[Manifest], str | None]  # as "namespace/name"
    field: str  # in which the Secret is named, as messages give it
    rejects_links: bool  # then such a Secret gets a mirror in place of a link
    state_of: Callable[[Manifest], State | None] = lambda _: None  # None while it has no verdict
    wake_label: tuple[str, str] | None = None  # on a Secret, has the objects that name it tried again


class Use(NamedTuple):
    """One object that names a Secret."""

    by: str  # "Kind namespace/name"
    reader: Reader

    @property
    def identity(self) -> tuple[str, str | None, str]:
        """Its kind, namespace and name."""
        kind, _, key = self.by.partition(" ")
        namespace, _, name = key.rpartition("/")
        return kind, namespace or None, name
