"""A Secret that nothing marks or names, and yet holds a kubeconfig.

`check` reads every Secret. The operator reads only those whose name or keys suggest a kubeconfig.
"""

import hashlib
import re

from credhealer.core.api.metadata import Manifest
from credhealer.core.api.reasons import Reason
from credhealer.core.extension.source import MAY_BE_PROVIDED, Source
from credhealer.core.goyaml.scalars import base64_bytes
from credhealer.core.goyaml.unreadable import mangled
from credhealer.core.kubeconfig import UnreadableKubeconfig, parse
from credhealer.core.sources import argo_cd_unlabelled, separate_keys
from credhealer.core.sources.contents import may_be_in_use, resembles_kubeconfig

_KUBECONFIG = re.compile(r"kube.?c(on)?fi?g", re.IGNORECASE)
_USUAL_KEY = re.compile(r"(value|config)(\.ya?ml)?|.*\.conf")
# One version of a Secret is asked for its keys several times. By digest, so that no credential is kept.
_verdicts: dict[bytes, bool] = {}
_MOST_REMEMBERED = 1024


def may_hold_kubeconfig(manifest: Manifest) -> bool:
    """Guesses from a Secret's name, and the keys in its `managedFields`, whether it holds a credential."""
    metadata = manifest["metadata"]
    keys = {
        key.removeprefix("f:")
        for entry in metadata.get("managedFields") or ()
        for part in ("f:data", "f:stringData")
        for key in (entry.get("fieldsV1") or {}).get(part) or ()
    }
    is_likely = _KUBECONFIG.search(metadata["name"]) or any(
        _KUBECONFIG.search(key) or _USUAL_KEY.fullmatch(key) for key in keys
    )
    if argo_cd_unlabelled.is_suggested_by(manifest, keys):
        return True
    return bool(is_likely or separate_keys.is_suggested_by(keys)) and may_be_in_use(manifest)


def _is_kubeconfig(key: str, value: str | None) -> bool:
    """Returns whether a Secret's value is meant as a kubeconfig.

    A script or a chart's values that merely embed one do not count, so they are not reported as broken.
    """
    if key == "kubeconfig":
        return bool(value)
    digest = hashlib.sha256((value or "").encode(errors="replace")).digest()
    if digest not in _verdicts:
        if len(_verdicts) >= _MOST_REMEMBERED:
            _verdicts.clear()
        _verdicts[digest] = _parses(value)
    return _verdicts[digest]


def _parses(value: str | None) -> bool:
    try:
        return resembles_kubeconfig(value, may_be_disguised=False) and bool(parse(base64_bytes(value or "")))
    except UnreadableKubeconfig as error:
        return error.reason is Reason.CONTEXT_MISSING or mangled(base64_bytes(value or "")) is not None


def _keys(manifest: Manifest) -> tuple[str, ...]:
    return tuple(
        sorted(key for key, value in (manifest.get("data") or {}).items() if _is_kubeconfig(key, value))
    )


# Who reads it is not known, nor from where.
BY_CONTENT = Source(
    "Kubeconfig",
    keys=_keys,
    has_several=True,
    claims=may_be_in_use,
    doubtful=(*MAY_BE_PROVIDED, Reason.INTERACTIVE_LOGIN, Reason.LOOPBACK_SERVER, Reason.NO_CREDENTIALS),
)
