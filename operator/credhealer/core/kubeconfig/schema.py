"""The fields of a kubeconfig, checked and normalised as client-go's decoder does.

Names are case-sensitive, and unknown fields are ignored. Empty fields and extensions are dropped and
defaults filled in, so that two texts with one meaning give equal values.
"""

from collections.abc import Callable
from typing import Any

from credhealer.core.goyaml.scalars import base64_bytes
from credhealer.core.goyaml.tree import Mapping
from credhealer.core.goyaml.unreadable import malformed

Fields = dict[str, Any]
Reader = Callable[[Any], Any]

_OLD_EXEC_VERSIONS = ("client.authentication.k8s.io/v1beta1", "client.authentication.k8s.io/v1alpha1")


class _Expected(Exception):
    """Says what a value should have been. The mapping that holds it adds the field and the line."""


def _text(value: Any) -> str:
    if type(value) is str:
        return value
    if value is None:
        return ""
    raise _Expected("text", "Put numbers, and words such as yes and no, in quotes")


def _flag(value: Any) -> bool:
    if value is None or type(value) is bool:
        return bool(value)
    raise _Expected("true or false", "Write one of those, without quotes")


def _data(value: Any) -> bytes:
    try:
        if type(value) is list and not any(type(item) is bool for item in value):
            return bytes(0 if item is None else item for item in value)
        return base64_bytes(_text(value))
    except (ValueError, TypeError, _Expected):
        raise _Expected("valid base64", "Encode the whole PEM text again, with base64 -w0") from None


def _items(value: Any) -> list[Any]:
    if value is None or type(value) is list:
        return value or []
    raise _Expected("a list", "Start each item with a dash")


def _mapping(value: Any) -> Mapping:
    if type(value) is Mapping:
        return value
    raise _Expected("made of keys and values", "Check its indentation, and the space after each colon")


def _list_of(read: Reader) -> Reader:
    return lambda value: [read(item) for item in _items(value)]


def _map_of(read: Reader) -> Reader:
    return lambda value: {} if value is None else {key: read(item) for key, item in _mapping(value).items()}


def _struct(readers: dict[str, Reader]) -> Reader:
    def read(value: Any) -> Fields:
        fields: Fields = {}
        if value is None:
            return fields
        for key, item in _mapping(value).items():
            if item is not None and key in readers:
                try:
                    if normal := readers[key](item):
                        fields[key] = normal
                except _Expected as wrong:
                    shape, remedy = wrong.args
                    raise malformed(f"has a `{key}` that is not {shape}", remedy, value.line(key)) from None
        return fields

    return read


def _named(kind: str, read: Reader) -> Reader:
    read_entry = _struct({"name": _text, kind: read})

    def read_all(value: Any) -> dict[str, Fields]:
        by_name: dict[str, Fields] = {}
        for item in _items(value):
            entry = read_entry(item)
            name = entry.get("name", "")
            if name in by_name:
                line = item.line("name") if item is not None else None
                raise malformed(f"has a duplicate name among the {kind}s", "Rename or remove one", line)
            by_name[name] = entry.get(kind, {})
        return by_name

    return read_all


_extension = _struct({"name": _text})


def _extensions(value: Any) -> None:
    taken = set()
    for item in _items(value):
        name = _extension(item).get("name", "")
        if name in taken:
            line = item.line("name") if item is not None else None
            raise malformed("has a duplicate name among the extensions", "Rename or remove one", line)
        if item and item.get("extension") is not None:
            taken.add(name)


def _texts(*names: str) -> dict[str, Reader]:
    return dict.fromkeys(names, _text)


_exec_fields = _struct(
    {
        **_texts("command", "apiVersion", "installHint", "interactiveMode"),
        "args": _list_of(_text),
        "env": _list_of(_struct(_texts("name", "value"))),
        "provideClusterInfo": _flag,
    }
)
_auth_provider_fields = _struct({"name": _text, "config": _map_of(_text)})


def _exec(value: Any) -> Fields:
    fields: Fields = {"command": "", **_exec_fields(value)}
    if fields.get("apiVersion") in _OLD_EXEC_VERSIONS:
        fields.setdefault("interactiveMode", "IfAvailable")
    return fields


_cluster = _struct(
    {
        **_texts("server", "tls-server-name", "certificate-authority", "proxy-url"),
        "certificate-authority-data": _data,
        "insecure-skip-tls-verify": _flag,
        "disable-compression": _flag,
        "extensions": _extensions,
    }
)
_user = _struct(
    {
        **_texts("token", "tokenFile", "client-certificate", "client-key"),
        **_texts("username", "password", "as", "as-uid"),
        "client-certificate-data": _data,
        "client-key-data": _data,
        "as-groups": _list_of(_text),
        "as-user-extra": _map_of(_list_of(_text)),
        "auth-provider": lambda value: {"name": "", **_auth_provider_fields(value)},
        "exec": _exec,
        "extensions": _extensions,
    }
)
_config = _struct(
    {
        **_texts("apiVersion", "kind", "current-context"),
        "clusters": _named("cluster", _cluster),
        "users": _named("user", _user),
        "contexts": _named(
            "context", _struct({**_texts("cluster", "user", "namespace"), "extensions": _extensions})
        ),
        "preferences": _struct({"colors": _flag, "extensions": _extensions}),
        "extensions": _extensions,
    }
)
_TYPE_FIELDS = {"apiversion": ("apiVersion", "v1", "/v1", "/"), "kind": ("kind", "Config")}


def normalise(root: Any) -> Fields:
    """Validates a kubeconfig, and returns it with `clusters`, `users` and `contexts` keyed by name.

    Raises UnreadableKubeconfig.
    """
    if type(root) is not Mapping:
        raise malformed("is not made of keys and values, as a kubeconfig is", "Store the kubeconfig itself")
    for key, value in root.items():
        # These two alone are found whatever their case.
        if (known := _TYPE_FIELDS.get(key.lower())) and value not in (None, "", *known[1:]):
            cause = f"has a `{known[0]}` other than {known[1]}"
            raise malformed(cause, "Store a kubeconfig, not another kind of object", root.line(key))
    config: Fields = _config(root)
    return config
