"""Edits the current user's credential in a kubeconfig's text, and leaves every other character alone."""

import base64
import codecs
import json
from collections.abc import Iterator

from credhealer.core.api.reasons import Reason
from credhealer.core.goyaml import edit, scalars
from credhealer.core.goyaml.errors import text_of
from credhealer.core.goyaml.tree import Event, Mapping
from credhealer.core.kubeconfig import Fields, Kubeconfig, UnreadableKubeconfig, parse

SHARED_USER = "its user is shared with another through a YAML anchor, or is laid out in an unusual way"
_CERTIFICATE, _KEY = "client-certificate-data", "client-key-data"


class CannotEdit(Exception):
    """The edit would change more than is meant. `message` says why, and quotes nothing."""

    def __init__(self, cause: str) -> None:
        self.message = f"The kubeconfig cannot be edited safely: {cause}."
        super().__init__(self.message)


def with_token(kubeconfig: Kubeconfig, token: str) -> bytes:
    """Returns the text with the current user's token replaced. Raises CannotEdit."""
    text = _with_value(kubeconfig, "token", token)
    return _checked(kubeconfig, text, {**kubeconfig.user, "token": token}).raw


def with_certificate(kubeconfig: Kubeconfig, certificate: bytes) -> bytes:
    """Returns the text with the current user's client certificate replaced. Raises CannotEdit."""
    text = _with_value(kubeconfig, _CERTIFICATE, base64.b64encode(certificate).decode())
    return _checked(kubeconfig, text, {**kubeconfig.user, _CERTIFICATE: certificate}).raw


def with_token_for_certificate(kubeconfig: Kubeconfig, token: str) -> bytes:
    """Returns the text with a token in place of the user's certificate and key. Raises CannotEdit."""
    for field in (_KEY, *(["token"] if "token" in current_entry(kubeconfig)["user"] else [])):
        text = edit.remove(text_in(kubeconfig), *_member(kubeconfig, field))
        kubeconfig = _checked(kubeconfig, text, _without(kubeconfig.user, field))
    (key, value, in_braces), text = _member(kubeconfig, _CERTIFICATE), text_in(kubeconfig)
    member = f'"token": {json.dumps(token)}' if in_braces else f"token: {json.dumps(token)}"
    text = _spliced(text, key.start_mark.index, value.end_mark.index, member)
    return _checked(kubeconfig, text, {**_without(kubeconfig.user, _CERTIFICATE), "token": token}).raw


def user_entries(kubeconfig: Kubeconfig) -> Iterator[Mapping]:
    return (entry for entry in kubeconfig.document.root["users"] if entry and entry.get("user"))


def current_entry(kubeconfig: Kubeconfig) -> Mapping:
    name = kubeconfig.context.get("user", "")
    return next(entry for entry in user_entries(kubeconfig) if (entry.get("name") or "") == name)


def text_in(kubeconfig: Kubeconfig) -> str:
    try:
        return text_of(kubeconfig.raw, "strict")
    except UnicodeDecodeError:
        raise CannotEdit("it has binary data after its first YAML document") from None


def encoded(original: Kubeconfig, text: str) -> bytes:
    if original.raw.startswith(codecs.BOM_UTF16_BE):  # Python would write its own byte order
        return codecs.BOM_UTF16_BE + text.encode("utf-16-be")
    return text.encode(json.detect_encoding(original.raw))


def reread(original: Kubeconfig, raw: bytes) -> Kubeconfig:
    try:
        return parse(raw, original.limits)
    except UnreadableKubeconfig as error:
        is_too_large = error.reason == Reason.TOO_LARGE
        raise CannotEdit("it would grow too large" if is_too_large else SHARED_USER) from None


def _member(kubeconfig: Kubeconfig, field: str) -> tuple[Event, Event, bool]:
    members = current_entry(kubeconfig)["user"].members
    if field not in members:
        raise CannotEdit(SHARED_USER)
    member: tuple[Event, Event, bool] = members[field]
    return member


def _with_value(kubeconfig: Kubeconfig, field: str, new: str) -> str:
    text, value = text_in(kubeconfig), _member(kubeconfig, field)[1]
    start, end = value.start_mark.index, value.end_mark.index
    # The producer's own style is kept, so that a swap in the webhook gives the same bytes each time.
    is_plain = text[start:end] == getattr(value, "value", None) and scalars.plain(new) == new
    return _spliced(text, start, end, new if is_plain else json.dumps(new))


def _spliced(text: str, start: int, end: int, new: str) -> str:
    """Replaces that span, but for the line break with which a block scalar ends."""
    return text[:start] + new + text[start + len(text[start:end].rstrip()) :]


def _without(user: Fields, field: str) -> Fields:
    return {name: value for name, value in user.items() if name != field}


def _checked(original: Kubeconfig, text: str, user: Fields) -> Kubeconfig:
    """Parses the edited text, and raises CannotEdit unless the current user alone has changed, to `user`."""
    edited = reread(original, encoded(original, text))
    users = {**original.config["users"], current_entry(original).get("name") or "": user}
    if edited.config != {**original.config, "users": users}:
        raise CannotEdit(SHARED_USER)
    return edited
