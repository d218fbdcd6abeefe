"""Puts a successor into a Secret's own layout, and changes nothing else."""

import base64
import json
from collections.abc import Callable
from typing import NamedTuple

from credhealer.core.api.metadata import Manifest
from credhealer.core.extension.source import Source
from credhealer.core.kubeconfig import Kubeconfig, editing
from credhealer.core.sources import argo_cd, karmada
from credhealer.workload.login import Login


class _Layout(NamedTuple):
    key: str  # that holds the credential
    edit: Callable[[bytes, Kubeconfig, Login], bytes]


def _kubeconfig(_raw: bytes, present: Kubeconfig, successor: Login) -> bytes:
    if successor.certificate:
        return editing.with_certificate(present, successor.certificate)
    if present.token:
        return editing.with_token(present, successor.token)
    return editing.with_token_for_certificate(present, successor.token)


def _token(raw: bytes, present: Kubeconfig, successor: Login) -> bytes:
    old = (present.token or "").strip().encode()
    if not old or raw.count(old) != 1:
        raise editing.CannotEdit("its token is written with escapes, or more than once")
    return raw.replace(old, successor.token.encode())


def _argo_cd(raw: bytes, present: Kubeconfig, successor: Login) -> bytes:
    if present.token:
        return _token(raw, present, successor)
    # Go matches these names in any case.
    config = {
        name: {field: one for field, one in value.items() if field.lower() not in ("certdata", "keydata")}
        if name.lower() == "tlsclientconfig" and value
        else value
        for name, value in json.loads(raw.decode(errors="replace")).items()
        if name.lower() != "bearertoken"
    }
    return json.dumps(
        {"bearerToken": successor.token, **config}, separators=(",", ":"), ensure_ascii=False
    ).encode()


_LAYOUTS = {argo_cd.SOURCE.name: _Layout("config", _argo_cd), karmada.SOURCE.name: _Layout("token", _token)}


def can_write(source: Source) -> bool:
    return source.as_kubeconfig is None or source.name in _LAYOUTS


def stored_key(source: Source, key: str) -> str:
    """Returns the key that holds the credential which the source reads by `key`."""
    return _layout(source, key).key


def with_successor(
    secret: Manifest, source: Source, key: str, present: Kubeconfig, successor: Login
) -> bytes:
    """Returns the new value of the stored key. Raises CannotEdit."""
    layout = _layout(source, key)
    return layout.edit(base64.b64decode(secret["data"][layout.key]), present, successor)


def _layout(source: Source, key: str) -> _Layout:
    return _LAYOUTS.get(source.name) or _Layout(key, _kubeconfig)
