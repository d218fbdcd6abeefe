"""The types that describe a reader: another project whose objects refer to a kubeconfig Secret."""

import re
from collections.abc import Callable, Iterable
from enum import Flag, StrEnum, auto
from typing import NamedTuple

from credhealer.core.api.metadata import Manifest
from credhealer.core.extension.failures import cause_in

_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_NAMESPACE = re.compile(r"([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?")  # a manifest in a file may have none


class Kind(NamedTuple):
    group: str
    plural: str
    name: str
    is_namespaced: bool = True
    shows_group: bool = False  # because another group has a kind of that name

    @property
    def title(self) -> str:
        """The kind as messages show it."""
        return f"{self.name}.{self.group}" if self.shows_group else self.name


class State(StrEnum):
    """The state of a reader's object, according to its own status."""

    READY = "Ready"
    FAILING = "Failing"  # and it blames the kubeconfig
    NOT_READY = "NotReady"  # for another cause
    SUSPENDED = "Suspended"
    UNKNOWN = "Unknown"


class Rotation(StrEnum):
    """What a reader does when the token in its Secret is replaced."""

    REREADS = "Rereads"  # it reads the Secret at each use
    RECONNECTS = "Reconnects"  # it takes the new token, but rebuilds its caches to do so
    KEEPS_FIRST_TOKEN = "KeepsFirstToken"  # and so fails when that token expires
    MAY_KEEP_FIRST_TOKEN = "MayKeepFirstToken"  # its version or its settings decide


class Trait(Flag):
    """Kubeconfig features that client-go accepts, but that some readers refuse."""

    LINK = auto()  # ours, on any user
    TOKEN_FILE = auto()  # somebody else's, on any user
    KEY_FILE = auto()
    CA_FILE = auto()
    EXEC = auto()
    ONLY_A_PLUGIN = auto()
    AUTH_PROVIDER = auto()
    REMOVED_PLUGIN = auto()  # an auth-provider other than oidc
    NO_VERIFICATION = auto()
    PASSWORD = auto()
    PROXY = auto()
    IMPERSONATION = auto()


NO_TRAITS = Trait(0)
ANY_TOKEN_FILE = Trait.LINK | Trait.TOKEN_FILE


class Reference(NamedTuple):
    namespace: str
    name: str
    keys: tuple[str, ...]  # the first that is there counts; with none, any one is read
    cluster: tuple[tuple[str, str | bool], ...] = ()  # a kubeconfig's fields, where the object holds them

    @property
    def secret(self) -> str:
        return f"{self.namespace}/{self.name}"


class Reader(NamedTuple):
    name: str  # the project's, as messages give it
    kinds: tuple[Kind, ...] = ()  # none if it finds its Secrets by a source's marker
    reference_of: Callable[[Manifest], Reference | None] = lambda _: (
        None
    )  # may fail on a field that is absent
    field: str = ""  # in which the Secret is named, as messages give it
    refuses: Trait = NO_TRAITS
    state_of: Callable[[Manifest], State | None] = lambda _: None  # None while it has no verdict
    error_of: Callable[[Manifest], str] = lambda _: ""  # its own words, when its state is NotReady
    plugins: tuple[str, ...] = ()  # the programs in its stock image that can sign in, with its own first
    wake_label: tuple[str, str] | None = None  # on a Secret, has the objects that name it tried again
    home: str = ""  # the namespace of all its Secrets, if its objects do not say
    is_optional: bool = True  # not being allowed to list its objects is no fault
    rotation: Rotation = Rotation.REREADS
    advice: str = ""  # what to do, unless it rereads
    workload: str = ""  # the name of its Deployment, if wiring that as a consumer heals it

    @property
    def rejects_links(self) -> bool:
        """Whether it refuses a link. A Secret that it names stays unlinked, so it should use the mirror."""
        return Trait.LINK in self.refuses

    def read(self, manifest: Manifest) -> tuple[Reference | None, State | None, str]:
        """Returns the Secret that the object refers to, the object's state, and why it is Failing if it is.

        An object from a file is unvalidated, so a field of the wrong type is tolerated.
        """
        try:
            named, state = self.reference_of(manifest), self.state_of(manifest)
            failure = cause_in(self.error_of(manifest)) if state is State.NOT_READY else ""
        except (AttributeError, LookupError, TypeError):
            return None, None, ""
        named = named and named._replace(namespace=named.namespace or self.home)
        is_text = named and isinstance(named.name, str) and isinstance(named.namespace, str)
        return named if is_text else None, State.FAILING if failure else state, failure

    def use_by(self, kind: Kind, manifest: Manifest, before: "Use | None" = None) -> "Use | None":
        """Returns the object's use of a Secret, or None if it names no Secret that could exist.

        While the object has no verdict, it keeps the state that it had `before`.
        """
        named, state, failure = self.read(manifest)
        if not (named and _NAME.fullmatch(named.name) and _NAMESPACE.fullmatch(named.namespace)):
            return None
        if before and not state:
            state, failure = before.state, before.failure
        metadata, keys = manifest["metadata"], tuple(str(key)[:253] for key in named.keys)
        place = metadata.get("namespace", "") if kind.is_namespaced else "", metadata["name"]
        return Use(
            kind.title, *place, self, named._replace(keys=keys), state or State.UNKNOWN, failure=failure
        )


class Use(NamedTuple):
    """One object that names a Secret, or a controller that finds it by its marker."""

    kind: str
    namespace: str
    name: str
    reader: Reader
    reference: Reference | None = None
    state: State = State.UNKNOWN
    is_of_mirror: bool = False
    failure: str = ""  # the cause and its remedy, while it is Failing

    @property
    def by(self) -> str:
        return f"{self.kind} {self.namespace}{'/' * bool(self.namespace)}{self.name}"

    def may_read(self, key: str) -> bool:
        return not (self.reference and self.reference.keys) or key in self.reference.keys


def condition_of(manifest: Manifest, type_: str) -> Manifest:
    conditions = (manifest.get("status") or {}).get("conditions") or ()
    return next((one for one in conditions if one.get("type") == type_), {})


def state_by(manifest: Manifest, type_: str) -> State | None:
    """Returns the state that this condition of the object shows, or None if it is absent or Unknown."""
    truth = condition_of(manifest, type_).get("status", "")
    return {"True": State.READY, "False": State.NOT_READY}.get(truth)


def error_in(manifest: Manifest, type_: str) -> str:
    """Returns the reason and the message of this condition of the object."""
    condition = condition_of(manifest, type_)
    return f"{condition.get('reason')}: {condition.get('message')}"


def in_order(own: Iterable[Use], of_mirror: Iterable[Use]) -> tuple[Use, ...]:
    """Returns the uses of a Secret and then the uses of its mirror, each group sorted."""
    uses = [*own, *(use._replace(is_of_mirror=True) for use in of_mirror)]
    return tuple(sorted(uses, key=lambda use: (use.is_of_mirror, use[:3])))


LONG_LIVED_TOKEN = "Give it a Secret of its own with a token that lasts longer, as a CredentialGrant does."
