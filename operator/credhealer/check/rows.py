"""Judges what was found, as the operator would."""

import asyncio
import time
from collections.abc import Mapping, Sequence

from credhealer.check.table import Row
from credhealer.core.health.verdict import judge
from credhealer.core.models import Status, Verdict
from credhealer.core.subjects.files import Found, Place


def judged(found: list[Found], reported: Mapping[Place, Status], probe: bool) -> list[Row]:
    found.sort(key=lambda each: (each.subject.namespace, each.subject.name))
    reachable: Sequence[Verdict | None] = [None] * len(found)
    if probe:
        from credhealer.check.probing import probe_all

        reachable = asyncio.run(probe_all([each.kubeconfig for each in found]))
    rows, now = [], time.time()
    for (subject, _), verdict in zip(found, reachable, strict=True):
        status = judge(subject, now, reported.get((subject.namespace, subject.name)), reachable=verdict)
        status.fingerprints = None  # a file has no UID to key them with, so a weak password could be guessed
        rows.append(Row(subject, status))
    return rows
