"""The one write that is ever made to a source Secret: its link goes in or comes out."""

import logging
import time
from collections import defaultdict

from credhealer.controller.settings import Settings
from credhealer.controller.state.admission import Admissions
from credhealer.controller.state.cache import CredentialCache
from credhealer.controller.state.retries import LONGEST_DELAY, Retries
from credhealer.controller.state.step import NamespaceState, Step
from credhealer.core import names
from credhealer.core.facts import Subject
from credhealer.core.health import verdict
from credhealer.core.health.link_rules import Action, Admission, LinkContext, needed_write
from credhealer.core.link import CannotEdit, link, unlink
from credhealer.core.writes.pace import Pace
from credhealer.kube.client import Api
from credhealer.kube.errors import Conflict, KubeError, NotFound
from credhealer.kube.resources import SECRETS, Manifest
from credhealer.kube.secrets import amend_key, ask_webhook, write_key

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
        self._paces: dict[str, Pace] = defaultdict(Pace)
        # Taking a link out has a budget of its own, so that it never waits for one that linking spent.
        self._unlinks_repaid_at: dict[str, float] = {}
        cache.listeners.append(self._note_token)

    def may_be_first_link(self, key: str, subject: Subject) -> bool:
        credential = subject.secret and subject.secret.source.allows_links and subject.credential
        return bool(credential and credential.token_file_name and not self._paces[key].was_ever_linked)

    def context(self, namespace: NamespaceState, admission: Admission) -> LinkContext:
        return LinkContext(
            observe=self._settings.observe,
            token_dir=self._settings.token_dir,
            coverage=namespace.coverage,
            unlisted=namespace.unlisted_reader,
            admission=admission,
        )

    async def tend(self, step: Step) -> LinkContext | None:
        """Returns what the plan saw, to report on, or None while a link is held back for a moment."""
        key, pace, now = step.key, self._paces[step.key], time.monotonic()
        context = self.context(step.namespace, self._admissions.of(key, step.subject))
        context = context._replace(budget_spent=pace.is_contested(self._budget, now))
        if context.budget_spent:
            self._cache.touch(key, pace.wait(self._budget, now))
        plan = verdict.plan(step.subject, step.assessment, context)
        action = needed_write(step.subject, plan)
        if action is not Action.LINK and not context.budget_spent:
            pace.release()
        if context.observe or action is None:
            return context
        unlink_wait = self._budget.wait(self._unlinks_repaid_at.get(key, 0), now)
        if wait := (pace.hold(self._budget, now) if action is Action.LINK else unlink_wait):
            self._cache.touch(key, wait)
            return None if action is Action.LINK else context
        try:
            await (self._link(step, plan.path) if action is Action.LINK and plan.path else self._unlink(step))
        except (KubeError, CannotEdit) as error:
            return context._replace(write_failure=self._retries.excuse(key, error))
        return context

    async def release(self, step: Step) -> None:
        """For a Secret that has left our scope."""
        if not self._settings.observe and needed_write(step.subject, None):
            try:
                await self._unlink(step)
            except CannotEdit as error:
                log.warning("%s keeps its link. %s", step.key, error)

    def forget(self, key: str) -> None:
        self._paces.pop(key, None)
        self._unlinks_repaid_at.pop(key, None)

    async def _link(self, step: Step, path: str) -> None:
        text, pace = link(step.kubeconfig(), path), self._paces[step.key]
        is_charged = pace.begin_link(time.monotonic())
        await self._write(step, text, names.LINK_MANAGER)
        if is_charged:
            pace.charge(self._budget, time.monotonic())
        log.debug("linked %s", step.key)

    async def _unlink(self, step: Step) -> None:
        await self._write(step, unlink(step.kubeconfig()), names.UNLINK_MANAGER)
        repaid_at = self._unlinks_repaid_at.get(step.key, 0)
        self._unlinks_repaid_at[step.key] = self._budget.spend(repaid_at, time.monotonic())
        log.info("took the link out of %s", step.key)

    async def _write(self, step: Step, text: bytes, request: str) -> None:
        try:
            written = await self._store(step, text, request)
        except (Conflict, NotFound):
            self._cache.doubt(step.key, after=LONGEST_DELAY)  # the retry comes sooner, and backs off
            raise
        self._cache.put_secret(written)

    async def _store(self, step: Step, text: bytes, request: str) -> Manifest:
        """Through the webhook where there is one, since that wakes no producer and takes no key from it."""
        secret, api = step.subject.secret, self._api
        assert secret and secret.key  # noqa: PT018
        if self._admissions.of(step.key, step.subject) in (Admission.WORKING, Admission.UNPROVEN):
            stored = await ask_webhook(api, step.key, secret.resource_version, request)
        elif secret.applied_by:
            stored = await api.get(SECRETS, secret.namespace, secret.name) or {"metadata": {}}
            if stored["metadata"].get("resourceVersion") != secret.resource_version:
                raise Conflict("The Secret has changed since it was read.")
        else:
            return await write_key(api, step.key, secret.resource_version, secret.key, text)
        return await amend_key(api, stored, secret.key, text)

    def _note_token(self, key: str, before: Subject, after: Subject) -> None:
        if not (after.secret and after.credential):
            return
        if before.credential is None:
            # The server records a write to the second, so this is the least that its age can be.
            age = max(time.time() - (after.secret.written or 0) - 1, 0)
            self._paces[key].note_first_token(time.monotonic() - age)
        elif before.credential.fingerprints.token != after.credential.fingerprints.token:
            self._paces[key].note_new_token(time.monotonic())
        elif before.credential.has_link and not after.credential.has_link:
            self._paces[key].note_erased_link(time.monotonic())
