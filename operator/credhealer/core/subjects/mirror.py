"""Reads a mirror that `check` has found, and compares it with its source."""

import base64
from typing import NamedTuple

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, key_of, label
from credhealer.core.classify import fingerprints
from credhealer.core.extension.source import Maker, Source
from credhealer.core.facts import Fingerprints
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.names import TOKEN_KEY

ASK_THE_OPERATOR = "Check that the operator is running in heal mode, and see Mirrored in `credhealer status`."

SOURCE = Source(
    "Mirror",
    keys=lambda _: (names.CLUSTER_SECRET_KEY,),
    no_key="The mirror has no key {keys}; {found}. " + ASK_THE_OPERATOR,
    renewal=ASK_THE_OPERATOR,
    maker=Maker.CLOSED,
)


def is_our_mirror(manifest: Manifest) -> bool:
    """Returns whether credhealer made this mirror, judging by its label, owner and field manager.

    Two of the three are enough, so that a mirror is still recognised after one is removed, but a copy is not.
    """
    metadata = manifest["metadata"]
    source = metadata["name"].removesuffix(names.MIRROR_SUFFIX)
    marks = (
        (metadata.get("labels") or {}).get(names.MIRROR_LABEL) == "true",
        any(
            o.get("kind") == "Secret" and o.get("name") == source
            for o in metadata.get("ownerReferences") or ()
        ),
        any(entry.get("manager") == names.FIELD_MANAGER for entry in metadata.get("managedFields") or ()),
    )
    return source != metadata["name"] and sum(marks) >= 2


def mounted_token(manifest: Manifest) -> str:
    """Returns the token that a pod finds in the mirror's token file, or "" if there is none."""
    try:
        return base64.b64decode((manifest.get("data") or {}).get(TOKEN_KEY) or "").decode()
    except ValueError:
        return ""


class Pair(NamedTuple):
    """The result of comparing a mirror with its source."""

    source_key: str
    is_orphaned: bool = False  # no Secret is left for it to follow
    is_behind: bool = False


class _Mirror(NamedTuple):
    meaning: Fingerprints | None
    is_whole: bool  # its token file has the token of its kubeconfig
    is_ours: bool


def is_mirror(manifest: Manifest) -> bool:
    has_the_name = manifest["metadata"]["name"].endswith(names.MIRROR_SUFFIX)
    return bool(has_the_name and label(manifest, names.MIRROR_LABEL) == "true")


class Mirrors:
    """The mirrors and the possible sources that a census has met, which may come in any order."""

    def __init__(self) -> None:
        self._sources: dict[str, Fingerprints | None] = {}  # by the key that the mirror would have
        self._mirrors: dict[str, _Mirror] = {}
        self._uncompared: set[str] = set()

    def add_source(self, key: str, kubeconfig: Kubeconfig | None) -> None:
        self._sources[key + names.MIRROR_SUFFIX] = _comparable_fingerprints(kubeconfig)

    def add_mirror(self, manifest: Manifest, kubeconfig: Kubeconfig | None) -> None:
        token = (kubeconfig and kubeconfig.token) or ""
        is_whole = TOKEN_KEY not in (manifest.get("data") or ()) or mounted_token(manifest) == token
        self._mirrors[key_of(manifest)] = _Mirror(
            _comparable_fingerprints(kubeconfig), is_whole, is_our_mirror(manifest)
        )

    def leave_uncompared(self, key: str) -> None:
        """Skips comparing a mirror whose source may not be read, or that was written during the scan."""
        self._uncompared.add(key)

    def behind(self) -> list[str]:
        return [key for key in self._mirrors if (pair := self.pair(key)) and pair.is_behind]

    def pair(self, key: str) -> Pair | None:
        """Compares a mirror with its source. Returns None if the Secret is not a mirror."""
        if (mirror := self._mirrors.get(key)) is None:
            return None
        pair = Pair(key.removesuffix(names.MIRROR_SUFFIX))
        if key in self._uncompared:
            return pair
        if key not in self._sources:
            # A copy of a mirror has the label too, and follows the mirror that it was copied from.
            return pair._replace(is_orphaned=mirror.is_ours)
        return pair._replace(is_behind=mirror.meaning != self._sources[key] or not mirror.is_whole)


def _comparable_fingerprints(kubeconfig: Kubeconfig | None) -> Fingerprints | None:
    """Returns what a source and its current mirror have in common. A link is no part of it."""
    return fingerprints("", kubeconfig, "") if kubeconfig else None
