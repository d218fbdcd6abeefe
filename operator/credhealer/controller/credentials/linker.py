"""Puts the link into a source Secret and takes it out, within that Secret's rate limit."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Awaitable

from credhealer.controller.settings import Settings
from credhealer.controller.state.admission import Admissions
from credhealer.controller.state.cache import CredentialCache
from credhealer.controller.state.retries import LONGEST_DELAY, Retries
from credhealer.controller.state.step import NamespaceState, Step
from credhealer.core import names
from credhealer.core.facts import SecretFacts, Subject
from credhealer.core.health import verdict
from credhealer.core.health.link_rules import Action, Admission, LinkContext, Plan, needed_write
from credhealer.core.link import CannotEdit, link, unlink
from credhealer.core.writes.contention import GRACE, Contention
from credhealer.core.writes.rate_limit import RateLimit, Write
from credhealer.kube.client import Api
from credhealer.kube.errors import ApiError, Conflict, KubeError, NotFound, NotLeader
from credhealer.kube.resources import SECRETS, Manifest
from credhealer.kube.secrets import amend_key, ask_webhook, disown_key, write_key

log = logging.getLogger(__name__)


class Linker:
    def __init__(
        self,
        api: Api,
        settings: Settings,
        cache: CredentialCache,
        retries: Retries,
        admissions: Admissions,
    ) -> None:
        self._api, self._settings, self._budget = api, settings, settings.link_budget
        self._cache, self._retries, self._admissions = cache, retries, admissions
        self._limits: dict[str, RateLimit] = defaultdict(lambda: RateLimit(self._budget))
        self._contentions: dict[str, Contention] = defaultdict(Contention)
        cache.listeners.append(self._note_revision)

    def may_be_first_link(self, key: str, subject: Subject) -> bool:
        credential = subject.secret and subject.secret.source.allows_links and subject.credential
        return bool(
            credential and credential.token_file_name and self._contentions[key].linked_at == -math.inf
        )

    def is_intermittent(self, key: str) -> bool:
        """Whether the Secret has its link only now and then."""
        return key in self._contentions and self._contentions[key].is_intermittent

    def context(self, namespace: NamespaceState, admission: Admission) -> LinkContext:
        return LinkContext(
            observe=self._settings.observe,
            token_dir=self._settings.token_dir,
            coverage=namespace.coverage,
            unlisted=namespace.unlisted_reader,
            admission=admission,
        )

    async def tend(self, step: Step) -> LinkContext | None:
        """Makes the write that is due, if the rate limit allows it.

        Returns the context to report on, or None while a link is delayed too briefly to be worth reporting.
        """
        key, contention = step.key, self._contentions[step.key]
        context = self.context(step.namespace, self._admissions.of(key, step.subject))
        if context.observe:
            return context
        plan = verdict.plan(step.subject, step.assessment, context)
        write = _write_due(step.subject, plan)
        wait = self._wait(key, write)
        self._follow_contention(step, plan, context.admission, write)
        if wait:
            self._cache.touch(key, wait)
            if write is Write.LINK and not contention.is_intermittent:
                self._cache.touch(key, GRACE)
                return None
        elif write is not None:
            try:
                await self._write(step, write, plan.path)
            except (KubeError, CannotEdit) as error:
                failure = self._retries.excuse(key, error)
                if write is not Write.DISOWN:  # a link that is in place heals, whoever owns the key
                    contention.end()
                    return context._replace(write_failure=failure)
        return context._replace(budget_spent=contention.is_fought, is_intermittent=contention.is_intermittent)

    async def release(self, step: Step) -> None:
        """For a Secret that has left our scope."""
        if not self._settings.observe and needed_write(step.subject, None):
            try:
                await self._write(step, Write.UNLINK)
            except CannotEdit as error:
                log.warning("%s keeps its link. %s", step.key, error)

    def forget(self, key: str) -> None:
        self._limits.pop(key, None)
        self._contentions.pop(key, None)

    def _wait(self, key: str, write: Write | None) -> float:
        if write is None:
            return 0
        wait = self._limits[key].wait(write, time.monotonic())
        return max(wait, self._admissions.loop_wait(key)) if write is Write.LINK else wait

    def _follow_contention(self, step: Step, plan: Plan, admission: Admission, write: Write | None) -> None:
        key, contention, now = step.key, self._contentions[step.key], time.monotonic()
        if admission is Admission.PAUSED:
            if not contention.is_fought:
                log.warning("%s is rewritten in a loop, so it stays unlinked for ten minutes", key)
            contention.note_loop()
            self._cache.touch(key, self._admissions.loop_wait(key))
        elif plan.action is not Action.LINK and not step.namespace.coverage.is_restarting:
            contention.end()
        elif write is Write.LINK:
            if self._wait(key, write):
                contention.note_delay(now)
        elif contention.is_intermittent and plan.action is Action.LINK:
            # The link is there. It has lasted once it has stood for a whole interval.
            if (left := contention.linked_at + self._budget.interval - now) > 0:
                self._cache.touch(key, left)
            else:
                contention.end()

    async def _write(self, step: Step, write: Write, path: str | None = None) -> None:
        key, secret = step.key, step.subject.secret
        assert secret
        if write is Write.LINK:
            assert path
            text = link(step.kubeconfig(), path)
            # Noted first, since the producer's reaction can overtake the API server's answer.
            self._contentions[key].note_link(time.monotonic())
            await self._send(key, secret, self._store(step, text, names.LINK_MANAGER))
            log.debug("linked %s", key)
        elif write is Write.UNLINK:
            text = unlink(step.kubeconfig())
            self._admissions.note_unlink(key)
            await self._send(key, secret, self._store(step, text, names.UNLINK_MANAGER))
            log.info("took the link out of %s", key)
        else:
            await self._send(key, secret, self._disown(secret))
            log.debug("left the key of %s without an owner, for kubectl apply --server-side", key)

    async def _send(self, key: str, secret: SecretFacts, request: Awaitable[Manifest]) -> None:
        """Awaits a write, and charges it to the rate limit unless it was certainly not stored."""
        limit = self._limits[key]
        try:
            written = await request
        except KubeError as error:
            if isinstance(error, Conflict | NotFound):
                self._cache.doubt(key, after=LONGEST_DELAY)  # the retry comes sooner, and backs off
            elif not isinstance(error, ApiError | NotLeader):
                limit.charge(secret.resource_version, time.monotonic())
            raise
        limit.charge(secret.resource_version, time.monotonic())
        self._cache.put_secret(written)

    async def _read(self, secret: SecretFacts) -> Manifest:
        stored = await self._api.get(SECRETS, secret.namespace, secret.name)
        if not stored or stored["metadata"]["resourceVersion"] != secret.resource_version:
            raise Conflict("The Secret has changed since it was read.")
        return stored

    async def _disown(self, secret: SecretFacts) -> Manifest:
        assert secret.key
        return await disown_key(self._api, await self._read(secret), secret.key)

    async def _store(self, step: Step, text: bytes, request: str) -> Manifest:
        """Through the webhook where there is one, since that wakes no producer and takes no key from it."""
        secret, api = step.subject.secret, self._api
        assert secret and secret.key  # noqa: PT018
        if self._admissions.of(step.key, step.subject) in (Admission.WORKING, Admission.UNPROVEN):
            stored = await ask_webhook(api, step.key, secret.resource_version, request)
        elif secret.applied_by:
            stored = await self._read(secret)
        else:
            return await write_key(api, step.key, secret.resource_version, secret.key, text)
        return await amend_key(api, stored, secret.key, text)

    def _note_revision(self, key: str, before: Subject, after: Subject) -> None:
        old, new = before.credential, after.credential
        if new and new.token_file_name:
            has_new_token = not old or old.fingerprints.token != new.fingerprints.token
            had_link = bool(old and old.has_link)
            self._contentions[key].note_revision(had_link, new.has_link, has_new_token, time.monotonic())


def _write_due(subject: Subject, plan: Plan) -> Write | None:
    if action := needed_write(subject, plan):
        return Write.LINK if action is Action.LINK else Write.UNLINK
    return Write.DISOWN if subject.secret and subject.secret.link_blocks_takeover else None
