"""Keeps an issued token in place inside the provider's own write, and tells the leader of the one it
replaced.

The token comes from the old version of the Secret, so every replica can do this, and none has to hold it.
"""

import asyncio
import contextlib
import time

from credhealer.controller.context import Context
from credhealer.controller.queue import WorkQueue
from credhealer.controller.record import Record
from credhealer.core import names
from credhealer.core.api.metadata import Manifest
from credhealer.core.api.times import seconds
from credhealer.core.facts import Subject
from credhealer.core.health import issuing_rules, verdict
from credhealer.core.health.history import describe_swapped
from credhealer.core.health.link_rules import WebhookState
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.link import with_token
from credhealer.core.sources import cluster_api
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.writes.loops import Phase
from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import CREDENTIAL_HEALTHS

# Seconds for which a note waits, so that a provider's burst of writes costs one.
_NOTE_DELAY = 2.0


class Swapper:
    def __init__(self, api: Api, context: Context) -> None:
        self._api, self._context, self._policy = api, context, context.settings.issuing
        self._unsent: dict[str, str] = {}
        self._queue = WorkQueue()

    def swap(
        self, record: Record, old: Manifest, sent: Subject, kubeconfig: Kubeconfig, dryrun: bool
    ) -> bytes | None:
        """Returns the kubeconfig that was sent, with the old version's issued token. None lets it through."""
        status, provided, now = record.previous_status(), sent.credential, time.time()
        vouched = status and status.issued_token
        if not (vouched and provided) or provided.issued_to or record.loop_phase is not Phase.NORMAL:
            return None
        # The status names a token only while the leader finds that it works. So there must be a leader.
        if not self._context.election.healthy:
            return None
        inspection, before = inspect_secret(old, cluster_api.SOURCE)
        stored = inspection.credential
        if not (before and before.token and stored and stored.fingerprints.token == vouched.fingerprint):
            return None
        is_renewal_due = vouched.needs_provider_token or now >= (seconds(vouched.renewal_time) or 0)
        if (
            is_renewal_due or stored.token_file_name != provided.token_file_name
        ):  # a digest of server and user
            return None
        findings, history, _, _ = verdict.assess(sent, now, status)
        if issuing_rules.obstacle(sent, findings, history, self._policy, WebhookState.WORKING):
            return None
        if not issuing_rules.outlasts_provider(stored.validity.end or 0, sent, history, now):
            return None
        text = with_token(kubeconfig, before.token)
        if not dryrun:
            self._tell_leader(record, describe_swapped(provided, now))
        return text

    def _tell_leader(self, record: Record, note: str) -> None:
        """The leader never sees the provider's token, and would otherwise report that it has stopped."""
        if self._context.election.leading:
            record.swapped_token_note = note
            self._context.store.enqueue(record.key)
        else:
            self._unsent[record.key] = note
            self._queue.add_after(_NOTE_DELAY, record.key)

    async def run(self) -> None:
        """Sends a standby's notes, each as an annotation on its CredentialHealth."""
        await asyncio.gather(*(self._send_notes() for _ in range(4)))

    async def _send_notes(self) -> None:
        while True:
            key = await self._queue.take()
            if note := self._unsent.pop(key, None):
                namespace, _, name = key.partition("/")
                patch = {"metadata": {"annotations": {names.SWAPPED_ANNOTATION: note}}}
                with contextlib.suppress(KubeError):  # the leader then asks the provider for another token
                    await self._api.patch(CREDENTIAL_HEALTHS, namespace, name, patch)
            self._queue.done(key)
