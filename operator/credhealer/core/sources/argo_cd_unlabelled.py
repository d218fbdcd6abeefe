"""An Argo CD cluster Secret whose label is lost or misspelt, so that Argo CD ignores it."""

import re
from collections.abc import Collection, Iterator

from credhealer.core import names
from credhealer.core.advice import kubectl
from credhealer.core.api.metadata import Manifest, label
from credhealer.core.api.reasons import Reason
from credhealer.core.sources import argo_cd
from credhealer.core.sources.contents import value_of

_LABELLED = argo_cd.SOURCE
_LIKE_THE_LABEL = re.compile(r"argo.*/secrets?.?type", re.IGNORECASE)
_FIELD_OF_ITS_CONFIG = re.compile(
    rb'"(bearerToken|tlsClientConfig|awsAuthConfig|execProviderConfig)"\s*:', re.IGNORECASE
)


def _has_such_a_label(manifest: Manifest) -> bool:
    return any(map(_LIKE_THE_LABEL.search, manifest["metadata"].get("labels") or ()))


def is_suggested_by(manifest: Manifest, keys: Collection[str]) -> bool:
    """Returns whether a Secret with these keys may be a cluster's. A repository's has `url` instead."""
    return "server" in keys and "url" not in keys and ("config" in keys or _has_such_a_label(manifest))


def _holds(manifest: Manifest) -> bool:
    return is_suggested_by(manifest, manifest.get("data") or ()) and (
        _has_such_a_label(manifest) or bool(_FIELD_OF_ITS_CONFIG.search(value_of(manifest, "config")))
    )


def _faults(manifest: Manifest) -> Iterator[tuple[Reason, str]]:
    metadata, is_absent = manifest["metadata"], label(manifest, _LABELLED.label) is None
    options = [_LABELLED.selector, *([] if is_absent else ["--overwrite"])]
    state = f"lacks the label {_LABELLED.label}" if is_absent else f"has another value in {_LABELLED.label}"
    yield (
        Reason.LABEL_MISSING,
        f"The Secret has the keys of an Argo CD cluster, but {state}, so Argo CD ignores it. If that is "
        f"meant, label it {names.WATCH_LABEL}=false. Otherwise give it the label {_LABELLED.selector}."
        + kubectl("label", "secret", metadata["name"], metadata.get("namespace", ""), *options),
    )


SOURCE = _LABELLED._replace(
    label="",
    label_value="",
    claims=lambda manifest: not _LABELLED.labels(manifest),
    holds=_holds,
    is_unmarked=True,
    faults=_faults,
    reader=None,
    registered_as=lambda _: "",
    is_one_for_each_server=False,
)
