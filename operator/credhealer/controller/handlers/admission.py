"""Updates of Clusters' Secrets, before they are stored."""

import base64
from collections.abc import Mapping
from typing import Any

import kopf

from credhealer.controller.webhook.admitter import Admitter
from credhealer.core import names
from credhealer.core.api.metadata import Manifest
from credhealer.core.kubeconfig import UnreadableKubeconfig
from credhealer.core.link import CannotEdit
from credhealer.kube.admission import WRITER_HEADER


async def on_update(
    old: Manifest | None,
    new: Manifest | None,
    patch: kopf.Patch,
    headers: Mapping[str, str],
    dryrun: bool,
    admitter: Admitter,
    **_: Any,
) -> None:
    writer, result = headers[WRITER_HEADER], "unchanged"
    if not (old and new and admitter.can_judge(old)):
        result = "doubted"
    elif dryrun and writer == admitter.prober:
        patch.metadata.annotations[names.PROBE_ANNOTATION] = writer
    else:
        try:
            if text := admitter.edit(old, new, writer):
                patch["data"] = {names.CLUSTER_SECRET_KEY: base64.b64encode(text).decode()}
                result = "unlinked" if writer == names.UNLINK_MANAGER else "linked"
        except (CannotEdit, UnreadableKubeconfig):  # the operator meets the same, and reports it
            result = "doubted"
    if not dryrun:
        admitter.count(result)
