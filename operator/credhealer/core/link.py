"""The link: a `tokenFile` beside the inline token, and the name of the file that it points to."""

import base64
import hashlib
import json
import posixpath
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from credhealer.core.goyaml import edit, scalars
from credhealer.core.goyaml.tree import Limits, Mapping
from credhealer.core.kubeconfig import Fields, Kubeconfig
from credhealer.core.kubeconfig.editing import (
    SHARED_USER,
    CannotEdit,
    current_entry,
    encoded,
    reread,
    text_in,
    user_entries,
)

_KEY = "tokenFile"
_OUR_NAME = re.compile(r"credhealer-[0-9a-f]{8,}")
_ROUTE = (
    *("server", "proxy-url", "tls-server-name", "insecure-skip-tls-verify"),
    *("certificate-authority", "certificate-authority-data"),
)

canonical = json.JSONEncoder(
    sort_keys=True,
    separators=(",", ":"),
    check_circular=False,
    default=lambda data: hashlib.sha256(data).hexdigest(),
).encode


def is_our_link(path: str | None, folder: str | None = None) -> bool:
    """Returns whether a `tokenFile` path is a credhealer link.

    If `folder` is given, only a link into that folder counts. The same holds throughout this module.
    """
    if path is None or not _OUR_NAME.fullmatch(path.rpartition("/")[2]):
        return False
    return folder is None or folder == posixpath.dirname(path)


def identity(kubeconfig: Kubeconfig) -> Fields:
    """Returns the current user's fields without the token and without our link."""
    user = _unlinked(kubeconfig.user)
    user.pop("token", None)
    return user


def token_file_name(uid: str, kubeconfig: Kubeconfig) -> str:
    """Returns the token file's name, a hash of the Secret's UID, the cluster and the user's identity.

    The name is stored in Secrets, so operators and agents of different versions must compute the same one.
    """
    meaning = canonical(["credhealer token file 1", uid, kubeconfig.cluster, identity(kubeconfig)])
    return "credhealer-" + hashlib.sha256(meaning.encode()).hexdigest()[:32]


def destination(kubeconfig: Kubeconfig) -> bytes:
    """Returns a short digest of the settings that decide who receives this kubeconfig's token."""
    return hashlib.sha256(canonical([kubeconfig.cluster.get(field) for field in _ROUTE]).encode()).digest()[
        :8
    ]


def is_linkable(kubeconfig: Kubeconfig) -> bool:
    """Whether the current user has an inline token, and no `tokenFile` of somebody else's."""
    return bool(kubeconfig.token) and (not kubeconfig.token_file or is_our_link(kubeconfig.token_file))


def has_link(kubeconfig: Kubeconfig, folder: str | None = None) -> bool:
    """Whether any user has our link, even one that the current context has since left."""
    return any(is_our_link(user.get(_KEY), folder) for user in kubeconfig.config.get("users", {}).values())


def current_user(kubeconfig: Kubeconfig) -> Mapping:
    """Returns the current user's YAML mapping, with its positions in the text. The user must exist."""
    user: Mapping = current_entry(kubeconfig)["user"]
    return user


class Slot(NamedTuple):
    """A position where the link can be inserted as one line, with no need to parse the result again."""

    at: int
    gap: str  # the line break and blanks that follow the link

    def filled(self, raw: bytes, path: str, limits: Limits) -> bytes | None:
        linked = raw[: self.at] + f"{_KEY}: {path}{self.gap}".encode() + raw[self.at :]
        return linked if edit.is_bare(path) and len(linked) <= limits.size else None


def free_slot(kubeconfig: Kubeconfig) -> Slot | None:
    """Returns the position before the first key of a linkable user.

    Returns None unless the YAML is simple, that key starts a line, and no user is linked yet.
    """
    user, document = current_user(kubeconfig), kubeconfig.document
    is_simple = kubeconfig.raw.isascii() and not (document.shares or user.start.flow_style)
    if not is_simple or _KEY in user or has_link(kubeconfig) or document.nodes + 2 > kubeconfig.limits.nodes:
        return None
    gap = edit.indentation(text_in(kubeconfig), user.first_key)
    return None if gap is None else Slot(user.first_key.start_mark.index, sys.intern(gap))


def link(kubeconfig: Kubeconfig, path: str) -> bytes:
    """Returns the text with the current user linked to `path`, and our other links removed.

    Raises CannotEdit.
    """
    if not is_linkable(kubeconfig):
        raise CannotEdit("its user has no inline token, or has a tokenFile of somebody else's")
    if has_link(kubeconfig):
        if kubeconfig.token_file == path and sum(1 for _ in _linked_users(kubeconfig)) == 1:
            return kubeconfig.raw
        kubeconfig = _without_links(kubeconfig)
    if (slot := free_slot(kubeconfig)) and (raw := slot.filled(kubeconfig.raw, path, kubeconfig.limits)):
        return raw
    entry = current_entry(kubeconfig)
    user: Mapping = entry["user"]
    text = text_in(kubeconfig)
    in_braces = user.start.flow_style
    if type(written := entry.members["user"][1]) is yaml.AliasEvent:
        text = edit.add_to_alias(text, written, _KEY, path)
    elif _KEY not in user:
        text = edit.add_before(text, user.first_key, in_braces, _KEY, path)
    elif in_braces:
        # JSON has no comment in which to keep the empty member, so it does not come back.
        return link(_without_empty_member(kubeconfig, user), path)
    else:
        text = edit.add_over(text, user.members[_KEY][0], _KEY, path)
    raw = encoded(kubeconfig, text)
    users = {**kubeconfig.config["users"], entry.get("name") or "": {**kubeconfig.user, _KEY: path}}
    if reread(kubeconfig, raw).config != {**kubeconfig.config, "users": users}:
        raise CannotEdit(SHARED_USER)
    return raw


def unlink(kubeconfig: Kubeconfig, folder: str | None = None) -> bytes:
    """Returns the text with our link removed from every user. Raises CannotEdit."""
    return _without_links(kubeconfig, folder).raw


def _without_links(kubeconfig: Kubeconfig, folder: str | None = None) -> Kubeconfig:
    if not has_link(kubeconfig, folder):
        return kubeconfig
    users = {name: _unlinked(user, folder) for name, user in kubeconfig.config["users"].items()}
    wanted = {**kubeconfig.config, "users": users}
    # Users that share a link through an anchor give it once. From the end, so that positions stay true.
    members = (user.members[_KEY] for user in _linked_users(kubeconfig, folder))
    by_position = {member[0].start_mark.index: member for member in members}
    text = text_in(kubeconfig)
    for position in sorted(by_position, reverse=True):
        text = edit.remove(text, *by_position[position])
    kubeconfig = reread(kubeconfig, encoded(kubeconfig, text))
    if kubeconfig.config != wanted:
        raise CannotEdit(SHARED_USER)
    return kubeconfig


def _without_empty_member(kubeconfig: Kubeconfig, user: Mapping) -> Kubeconfig:
    text = edit.remove(text_in(kubeconfig), *user.members[_KEY])
    edited = reread(kubeconfig, encoded(kubeconfig, text))
    entries = (entry["user"] for entry in user_entries(edited))
    if edited.config != kubeconfig.config or any(
        other.start.start_mark.index == user.start.start_mark.index and _KEY in other for other in entries
    ):
        raise CannotEdit(SHARED_USER)
    return edited


def _unlinked(user: Fields, folder: str | None = None) -> Fields:
    return {key: value for key, value in user.items() if key != _KEY or not is_our_link(value, folder)}


def _linked_users(kubeconfig: Kubeconfig, folder: str | None = None) -> Iterator[Mapping]:
    return (
        entry["user"] for entry in user_entries(kubeconfig) if is_our_link(entry["user"].get(_KEY), folder)
    )


class _Dumper(yaml.CSafeDumper):
    """Dumps YAML for Go, quoting the extra strings that Go would read as numbers or booleans."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None if scalars.plain(text) == text else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(bytes, lambda dumper, data: dumper.represent_text(base64.b64encode(data).decode()))


def token_file_form(kubeconfig: Kubeconfig, path: str) -> bytes:
    """Returns a kubeconfig of only the current context, with `tokenFile: path` in place of any token."""
    user = identity(kubeconfig) | ({_KEY: path} if kubeconfig.token else {})
    context = {"cluster": "default", "user": "default", **kubeconfig.context}
    name = kubeconfig.config.get("current-context", "default")
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": context["cluster"], "cluster": kubeconfig.cluster}],
        "users": [{"name": context["user"], "user": user}],
        "contexts": [{"name": name, "context": context}],
        "current-context": name,
    }
    return yaml.dump(config, Dumper=_Dumper, width=-1).encode()
