"""The mutating webhook on Clusters' Secrets."""

import base64
import logging
from collections.abc import Mapping
from typing import Any

import kopf

from credhealer.controller.handlers.memo import Memo
from credhealer.core import names
from credhealer.core.api.metadata import Manifest
from credhealer.core.kubeconfig import UnreadableKubeconfig
from credhealer.core.kubeconfig.editing import CannotEdit
from credhealer.kube.admission import WRITER_HEADER

log = logging.getLogger(__name__)

# The API server allows an object 256 KiB of annotations, and the self-test's mark must fit.
_NEARLY_FULL = 255 * 1024


@kopf.on.mutate("v1", "secrets")
async def on_secret_update(
    patch: kopf.Patch, headers: Mapping[str, str], dryrun: bool, memo: Any, **kwargs: Any
) -> None:
    """Edits a write before it is stored. One that cannot be judged is stored as it was sent, never
    refused."""
    assert isinstance(memo, Memo)
    old, new = kwargs["old"], kwargs["new"]
    try:
        result = (
            await _review(old, new, patch, headers[WRITER_HEADER], dryrun, memo) if old and new else "doubted"
        )
    except (CannotEdit, UnreadableKubeconfig):  # the operator meets the same, and reports it
        result = "doubted"
    except Exception as error:
        log.error("let a write through unchanged", exc_info=error)
        result = "doubted"
    if not dryrun:
        memo.context.counters["webhook_reviews_total"][result] += 1


async def _review(
    old: Manifest, new: Manifest, patch: kopf.Patch, writer: str, dryrun: bool, memo: Memo
) -> str:
    """Fills in the patch, and returns the `result` label of the metric."""
    admitter = memo.admitter
    if not admitter.can_judge(old):
        return "doubted"
    if dryrun and writer == memo.context.settings.prober:
        annotations = new["metadata"].get("annotations") or {}
        if sum(len((name + value).encode()) for name, value in annotations.items()) > _NEARLY_FULL:
            patch["metadata"] = {"annotations": dict.fromkeys(annotations)}  # a dry run stores nothing
        patch.metadata.annotations[names.PROBE_ANNOTATION] = writer
    elif edited := await admitter.edit(old, new, writer, dryrun):
        text, result = edited
        patch["data"] = {names.CLUSTER_SECRET_KEY: base64.b64encode(text).decode()}
        return result
    return "unchanged"
