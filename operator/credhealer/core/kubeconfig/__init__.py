"""Parses a kubeconfig as client-go does, and follows its current context."""

from dataclasses import dataclass
from typing import NamedTuple

from credhealer.core.api.reasons import Reason
from credhealer.core.goyaml.tree import Document, Limits, documents
from credhealer.core.goyaml.unreadable import SOPS_MARK, UnreadableKubeconfig, disguise, encrypted, malformed
from credhealer.core.kubeconfig.schema import Fields, normalise

__all__ = [
    "FILE_LIMITS",
    "SECRET_LIMITS",
    "Fields",
    "Kubeconfig",
    "Loaded",
    "UnreadableKubeconfig",
    "follow",
    "load",
    "parse",
]

# An EKS kubeconfig has about 4 KiB, 40 values and 4 levels. The worst text within these limits
# takes milliseconds, so that one Secret cannot hold up the others.
SECRET_LIMITS = Limits(size=256 * 1024, nodes=4_000, depth=64)
# A person's own file may list a whole fleet, and holds up nobody else.
FILE_LIMITS = Limits(size=16 * 1024 * 1024, nodes=200_000, depth=64)


@dataclass(slots=True, repr=False, eq=False)
class Kubeconfig:
    """A parsed kubeconfig, with its current context resolved.

    `cluster` and `user` use the kubeconfig's own field names. Empty fields are absent, and data is decoded.
    """

    raw: bytes
    cluster: Fields
    user: Fields
    context: Fields
    config: Fields  # every context, as `normalise` gives them
    document: Document
    limits: Limits

    @property
    def token(self) -> str | None:
        return self.user.get("token")

    @property
    def token_file(self) -> str | None:
        return self.user.get("tokenFile")

    @property
    def is_plain_http(self) -> bool:
        """Whether the server is not https. client-go then validates the user and CA, but uses neither."""
        return not self.cluster.get("server", "https://").lower().startswith("https://")

    @property
    def namespace(self) -> str | None:
        return self.context.get("namespace")

    def __repr__(self) -> str:
        return f"<Kubeconfig of {len(self.raw)} bytes>"


class Loaded(NamedTuple):
    """A kubeconfig of which no context has been chosen yet."""

    raw: bytes
    config: Fields
    document: Document
    limits: Limits

    @property
    def current(self) -> str:
        return str(self.config.get("current-context", ""))

    @property
    def contexts(self) -> list[str]:
        return list(self.config.get("contexts", ()))

    def only(self, name: str) -> "Loaded":
        """Returns the kubeconfig reduced to one context, like `kubectl config view --minify`."""
        context = self.config.get("contexts", {}).get(name)
        if context is None:
            return self
        config = {"current-context": name, "contexts": {name: context}}
        for part, listed in (("cluster", "clusters"), ("user", "users")):
            chosen, known = context.get(part, ""), self.config.get(listed, {})
            config[listed] = {chosen: known[chosen]} if chosen in known else {}
        return self._replace(config=config)

    def merged_with(self, later: "Loaded") -> "Loaded":
        """Returns both kubeconfigs merged as kubectl does it: the first to define a name wins."""
        first = self if self.current else later
        parts = ("clusters", "users", "contexts")
        merged = {part: later.config.get(part, {}) | self.config.get(part, {}) for part in parts}
        return first._replace(config=first.config | merged)

    def __repr__(self) -> str:
        return f"<Loaded from {len(self.raw)} bytes>"


def parse(raw: bytes, limits: Limits = SECRET_LIMITS) -> Kubeconfig:
    """Parses a kubeconfig and resolves its current context. Raises UnreadableKubeconfig.

    As in client-go, only the first YAML document counts.
    """
    return follow(load(raw, limits))


def load(raw: bytes, limits: Limits = SECRET_LIMITS) -> Loaded:
    try:
        document = next(documents(raw, limits), None)
        if document is None or document.root is None:
            raise malformed(
                "is empty, or its first YAML document is", "Have its producer write the kubeconfig"
            )
        config = normalise(document.root)
        if not config.keys() & {"clusters", "contexts", "users", "kind", "current-context"}:
            raise malformed("has no clusters, contexts or users", "Store a kubeconfig")
    except UnreadableKubeconfig as error:
        raise (len(raw) <= limits.size and disguise(raw)) or error from None
    # SOPS can be told to encrypt only some fields, which leaves the rest readable.
    if "sops" in document.root and SOPS_MARK.encode() in raw:
        raise encrypted("SOPS")
    return Loaded(raw, config, document, limits)


def follow(loaded: Loaded) -> Kubeconfig:
    raw, config, document, limits = loaded
    context = config.get("contexts", {}).get(loaded.current)
    if context is None and loaded.current:
        line = document.root.line("current-context")
        raise _no_context(f"The current-context on line {line} is not among the contexts")
    cluster = config.get("clusters", {}).get((context or {}).get("cluster", ""))
    if cluster is None:
        if context is None:
            raise _no_context("No current-context is set, and a controller does not guess")
        raise UnreadableKubeconfig(
            Reason.CONTEXT_MISSING,
            "The current context names no cluster that is listed. Add it to clusters, or correct the name.",
        )
    context = context or {}
    user = config.get("users", {}).get(context.get("user", ""), {})
    return Kubeconfig(raw, cluster, user, context, config, document, limits)


def _no_context(cause: str) -> UnreadableKubeconfig:
    return UnreadableKubeconfig(
        Reason.CONTEXT_MISSING, f"{cause}. Choose one: kubectl config use-context NAME."
    )
