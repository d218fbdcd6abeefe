"""Keeps an issued token in place inside the provider's own write, and tells the leader of the swap.

The token comes from the old version of the Secret, so every replica can do this, and none has to hold it.
"""

import asyncio
import contextlib
import time
from functools import partial
from typing import NamedTuple

from credhealer.controller.context import Context
from credhealer.controller.queue import WorkQueue
from credhealer.controller.record import Record
from credhealer.controller.review import Admission, Review
from credhealer.core import names
from credhealer.core.api.times import seconds
from credhealer.core.facts import Subject
from credhealer.core.health import verdict
from credhealer.core.health.history import describe_swapped
from credhealer.core.kubeconfig.editing import with_token
from credhealer.core.sources import cluster_api
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.writes.rate_limit import Write
from credhealer.core.writes.webhook import WebhookState
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import CREDENTIAL_HEALTHS
from credhealer.remedies.accounts.controller import AccountController
from credhealer.remedies.accounts.issued_token import rules as issuing_rules
from credhealer.remedies.accounts.settings import AccountSettings
from credhealer.remedies.accounts.state import Now
from credhealer.workload import tokens
from credhealer.workload.client import WorkloadError, connect
from credhealer.workload.login import Login, Unsupported, login_of
from credhealer.workload.tokens import AccountToken, account_token

# Seconds for which a note waits, so that a provider's burst of writes costs one.
_NOTE_DELAY = 2.0
# Seconds for which a write waits for the workload cluster. The webhook's shortest timeout is 1.
_LONGEST_WAIT = 0.8
# Seconds for which its answer holds for further writes of the same token.
_STILL_TRUE = 5.0


class _Check(NamedTuple):
    tokens: tuple[str, str]  # the fingerprints of ours and of the provider's
    started_at: float
    result: asyncio.Task[bool]


class Swapper:
    def __init__(self, context: Context, settings: AccountSettings, controller: AccountController) -> None:
        self._api, self._context = context.unfenced_api.with_own_throttle(), context
        self._policy, self._controller = issuing_rules.policy_of(settings), controller
        self._unsent: dict[str, str] = {}
        self._queue = WorkQueue()

    async def swap(self, review: Review) -> Admission | None:
        """Returns the edit that puts the old version's issued token into the write. None lets it through."""
        if not (
            self._policy.is_on and review.sent and (token := self._token_to_keep(review, review.sent.subject))
        ):
            return None
        (sent, kubeconfig), record = review.sent, review.record
        try:
            login = login_of(kubeconfig)
        except Unsupported:
            return None
        if not (sent.credential and await self._may_swap(record, token, login)):
            return None
        if not review.is_dry_run:
            self._tell_leader(record, describe_swapped(sent.credential, time.time()))
            if (source := self._controller.source(record.key)) and source.points_at(login):
                source.remember_provider(sent, login, Now.read(), is_in_secret=False).is_administrator = True
                if source.needs_provider_token:
                    self._controller.enqueue_all(source)
        return Admission(Write.ADD, partial(with_token, token=token.text), "swapped")

    def _token_to_keep(self, review: Review, sent: Subject) -> AccountToken | None:
        """Returns the old version's issued token, if the status vouches for it and it may stay."""
        status, provided, now = review.record.previous_status(), sent.credential, time.time()
        vouched = status and status.issued_token
        if not (vouched and provided and sent.cluster) or provided.issued_to or review.record.loop_wait:
            return None
        # The status names a token only while the leader finds that it works. So there must be a leader.
        if not self._context.election.healthy:
            return None
        inspection, before = inspect_secret(review.old, cluster_api.SOURCE)
        stored = inspection.credential
        if not (before and before.token and stored and stored.fingerprints.token == vouched.fingerprint):
            return None
        is_renewal_due = vouched.needs_provider_token or now >= (seconds(vouched.renewal_time) or 0)
        is_elsewhere = stored.token_file_name != provided.token_file_name  # a digest of server and user
        if is_renewal_due or is_elsewhere:
            return None
        findings, history, _, _ = verdict.assess(sent, now, status)
        # Only the pass reads all the labels of a Cluster that has very many, and its status vouches.
        policy = self._policy._replace(selector=()) if sent.cluster.further_labels else self._policy
        if issuing_rules.obstacle(sent, findings, history, policy, WebhookState.WORKING):
            return None
        token = account_token(before.token, self._context.settings.stamp)
        return token if token and issuing_rules.outlasts_provider(token.expiry, sent, history, now) else None

    async def _may_swap(self, record: Record, token: AccountToken, provider: Login) -> bool:
        """Asks the workload cluster, and returns False if it has not said yes in time.

        The write then goes through, and the leader puts our token back once it has had an answer.
        """
        last, now = record.extras.of(_Check), time.monotonic()
        both = (names.short_digest(token.text), names.short_digest(provider.token))
        if not (
            last and (not last.result.done() or (last.tokens == both and now - last.started_at < _STILL_TRUE))
        ):
            last = record.extras[_Check] = _Check(
                both, now, asyncio.create_task(self._check(token, provider))
            )
        await asyncio.wait([last.result], timeout=_LONGEST_WAIT)
        return last.tokens == both and last.result.done() and last.result.result()

    async def _check(self, token: AccountToken, provider: Login) -> bool:
        """Returns whether our token works, and the provider's is an administrator's."""
        with contextlib.suppress(WorkloadError):
            async with connect(provider, self._context.settings.probe_allow) as cluster:
                works = (await tokens.check(cluster, token, is_administrator=True)).works
                return works and await tokens.is_administrator(cluster, provider.token)
        return False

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
