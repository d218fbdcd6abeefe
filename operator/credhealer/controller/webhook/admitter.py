"""Asks each remedy what to change in one write of a Secret, unless its producer is in a loop."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from credhealer.controller.context import Context
from credhealer.controller.remedy import Remedy
from credhealer.controller.review import Review, kubeconfig_text
from credhealer.core import names
from credhealer.core.api.metadata import Manifest, key_of
from credhealer.core.kubeconfig import parse
from credhealer.core.writes.loops import LoopGuard
from credhealer.core.writes.rate_limit import Write

log = logging.getLogger(__name__)

# A write with several edits is counted under the first of these.
_RESULTS = ("linked", "unlinked", "swapped")
_OUR_REQUESTS = (names.LINK_MANAGER, names.UNLINK_MANAGER)


class Admitter:
    def __init__(self, context: Context, remedies: Sequence[Remedy[Any]]) -> None:
        self._context, self._remedies = context, remedies

    def can_judge(self, secret: Manifest) -> bool:
        """Returns whether this replica's watches are up to date, and the Secret is this install's."""
        record = self._context.store.records.get(key_of(secret))
        return bool(
            record
            and (record.report is None or record.report.install in (None, self._context.settings.stamp))
            and self._context.namespaces.of(record.subject.namespace).has_synced
            and self._context.watches.are_healthy_for(record.subject.namespace)
        )

    async def edit(self, old: Manifest, new: Manifest, writer: str, dryrun: bool) -> tuple[bytes, str] | None:
        """Returns the kubeconfig to store and the metric's label, or None to store what was sent."""
        if writer == names.FIELD_MANAGER:
            return None
        review = Review(self._context.store.records[key_of(old)], old, new, writer, dryrun)
        answers = [await remedy.admit(review) for remedy in self._remedies]
        is_paused = review.record.loop_wait > 0
        admissions = [one for one in answers if one and not (is_paused and one.kind is Write.ADD)]
        text = b""
        for admission in admissions:
            kubeconfig = review.sent.kubeconfig if review.sent and not text else None
            text = admission.change(kubeconfig or parse(text or kubeconfig_text(new)))
        if not admissions:
            return None
        if not (dryrun or is_paused or writer in _OUR_REQUESTS):
            self._guard_against_loop(review)
        return text, min(
            (one.result for one in admissions), key=lambda result: (*_RESULTS, result).index(result)
        )

    def _guard_against_loop(self, review: Review) -> None:
        record, credential = review.record, review.sent and review.sent.subject.credential
        record.loop = record.loop or LoopGuard()
        token = credential.fingerprints.token if credential else ""
        record.loop.note_edit(review.old["metadata"]["resourceVersion"], token, time.monotonic())
        if record.loop_wait:
            log.warning("%s is rewritten in a loop, so the webhook leaves it alone for a while", record.key)
            self._context.store.enqueue(record.key)
