"""The type that describes a source: one kind of Secret that holds credentials, and how to read it."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from credhealer.core.api.metadata import Manifest, label
from credhealer.core.api.reasons import Reason
from credhealer.core.extension.reader import Reader

# Findings about files and plugins, which the reader's pod may have although the Secret cannot show it.
MAY_BE_PROVIDED = (Reason.FILE_REFERENCE, Reason.EXEC_PLUGIN, Reason.AUTH_PROVIDER)

# Builds a kubeconfig from a key, the Secret's decoded data, and the cluster fields of a reader's object.
Layout = Callable[[str, Mapping[str, bytes], dict[str, Any]], bytes]


class Maker(Enum):
    """Who writes a source's Secrets, which decides whether self-renewal or a grant is advised."""

    PERSON = auto()  # or a command that is run once, unless the Secret shows an owner or an applier
    CONTROLLER = auto()  # which would undo self-renewal, so a grant starts from the Secret instead
    CLOSED = auto()  # neither is: it is a copy, a tool renews it for itself, or self-renewal cannot help


class Source(NamedTuple):
    name: str  # as `status.source` gives it. A reader of that name has the Secrets that it names read so
    keys: Callable[[Manifest], tuple[str, ...]]  # where a credential may be
    has_several: bool = False  # each of those keys that is there counts, and not only the first
    is_one_cluster: bool = False  # all those keys are for one cluster, and the first is the main one

    # Which Secrets: all of these must hold. Only `holds` is shown the data.
    label: str = ""
    label_value: str = ""  # empty for any
    type: str = ""
    claims: Callable[[Manifest], bool] = lambda _: True
    holds: Callable[[Manifest], bool] = lambda _: True
    is_unmarked: bool = False  # only its data shows it, so a reader that names the Secret comes first
    precedence: int = 100  # if two sources match a Secret, the lower number wins
    allows_links: bool = False  # then it needs a label, and a kubeconfig as such. The rest are discovered

    # How they are read. What `as_kubeconfig` cannot read is Malformed, unless it raises more exactly.
    as_kubeconfig: Layout | None = None
    faults: Callable[[Manifest], Iterable[tuple[Reason, str]]] = lambda _: ()  # Errors in its metadata
    reader: Reader | None = None  # who finds them by their marker
    normal: tuple[Reason, ...] = ()  # findings in the text that are no fault, until another reader comes
    doubtful: tuple[Reason, ...] = MAY_BE_PROVIDED  # and those that are only a Warning until then
    margin: Callable[[float], float] | None = None  # from a life, what is left of it when renewal is overdue
    registered_as: Callable[[Manifest], str] = lambda _: ""  # what its reader calls the cluster
    # The namespaces in which its reader needs rights: () for the whole cluster, and None if that is unknown.
    reader_namespaces: Callable[[Manifest], tuple[str, ...] | None] = lambda _: None
    is_one_for_each_server: bool = False  # of a namespace's Secrets with one server, its reader uses only one

    # What to tell its users.
    maker: Maker = Maker.PERSON
    passive_owner: str = ""  # the API group of an owner that does not keep writing the Secret
    no_key: str = "The Secret has no key {keys}; {found}. Have its producer write it again."
    renewal: str = "Get a new one from its issuer."
    words: tuple[tuple[str, str], ...] = ()  # (kubeconfig term, this layout's term), replaced in messages

    @property
    def selector(self) -> str:
        return f"{self.label}={self.label_value}" if self.label_value else self.label

    @property
    def exclusion(self) -> str:
        return f"{self.label}!={self.label_value}" if self.label_value else f"!{self.label}"

    def labels(self, manifest: Manifest) -> bool:
        value = label(manifest, self.label) if self.label else ""
        return value is not None and self.label_value in ("", value)

    def marks(self, manifest: Manifest) -> bool:
        return self.labels(manifest) and self.type in ("", manifest.get("type")) and self.claims(manifest)

    def keys_in(self, manifest: Manifest) -> list[str]:
        present = [key for key in self.keys(manifest) if key in (manifest.get("data") or ())]
        return present if self.has_several else present[:1]

    def __repr__(self) -> str:
        return f"<Source {self.name}>"
