"""Brings one credential to its plan: first its link, then its mirror, and then its status.

A Secret's way is one line: handler, cache, queue, and here. The rules that the services follow are in
`core/health`.
"""

import asyncio
import random
from collections.abc import Callable

from credhealer.controller.credentials.other_installs import RECHECK_INTERVAL
from credhealer.controller.credentials.services import Services
from credhealer.controller.state.cache import Cached
from credhealer.controller.state.queue import ACT, RECHECK, REPORT
from credhealer.controller.state.step import NamespaceState, NeedsKubeconfig, Step
from credhealer.controller.watches import Watches
from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.health import verdict
from credhealer.core.health.history import recall
from credhealer.core.health.link_rules import LinkContext
from credhealer.core.models import Verdict
from credhealer.core.sources import ALL_OTHERS
from credhealer.kube.errors import KubeError
from credhealer.kube.leader import Election
from credhealer.kube.resources import CREDENTIAL_HEALTHS, SECRETS
from credhealer.kube.watching.feed import Feed

# Long enough for the namespace's state to have caught up.
_READER_WAIT = 0.5


class Reconciler:
    def __init__(
        self, services: Services, watches: Watches, state_of: Callable[[str], NamespaceState], lead: Election
    ) -> None:
        self._services, self._queue, self._cache = services, services.queue, services.cache
        self._watches, self._state_of, self._election = watches, state_of, lead

    async def work(self) -> None:
        while True:
            key = await self._queue.take()
            try:
                if cached := self._cache.credentials.get(key):
                    await self._reconcile(key, cached)
            except NeedsKubeconfig:
                self._cache.doubt(key)
            except Exception as error:
                self._services.retries.retry(key, error)
            finally:
                self._queue.done(key)
            await asyncio.sleep(0)  # a backlog that needs no request would otherwise hold the loop

    async def _reconcile(self, key: str, cached: Cached) -> None:
        namespace = cached.subject.namespace
        state = self._state_of(namespace)
        if not self._election.leading:
            self._stand_by(key, cached)
            return
        if not state.is_settled:
            return
        # Readers' CRDs are looked for only every few seconds, which is not enough before a first link.
        may_be_first_link = self._services.linker.may_be_first_link(key, cached.subject)
        if may_be_first_link and await self._watches.has_missed_a_reader(namespace):
            self._cache.touch(key, _READER_WAIT)
            return
        cached, text = self._cache.credentials[key], self._cache.take_text(key)
        # With a watch down, the clock would have us call a token expired that has long been replaced.
        if cached.is_doubted or not self._is_in_sight(cached):
            text = await self._cache.fetch(key)
        try:
            await self._converge(key, state, text)
        finally:
            self._expect(key, namespace)

    async def _converge(self, key: str, state: NamespaceState, text: bytes | None) -> None:
        services, cached = self._services, self._cache.credentials[key]

        def is_overtaken() -> bool:
            """Whatever did that, our own link included, has queued it again."""
            return cached.is_doubted or self._cache.credentials[key] is not cached

        if not is_overtaken() and await services.other_installs.keep(key, cached):
            services.stand_down(key)
            self._cache.touch(key, RECHECK_INTERVAL * random.uniform(1, 2), RECHECK)
            return
        previous = services.reporter.previous(key)
        subject = await services.copies.complete(key, cached.subject, previous, self._state_of)
        history = services.histories.get(key) or recall(previous)
        subject = subject._replace(
            same_server_as=services.duplicates.other_secret(key, subject),
            is_suspended=await services.suspensions.is_suspended(key, subject, history),
        )
        if is_overtaken():
            return
        assessment = services.histories.assess(key, subject, previous, services.probing.latest(key))
        step = Step(key, subject, assessment, state, text)
        if not cached.in_scope or self._cache.is_coming_mirror(key):
            await self._retire(step)
            return
        if not (cached.selector or self._is_in_sight(cached)):
            services.retries.poll(key)
        moments = (services.renewer.tend(step), verdict.next_change(subject, step.assessment))
        alarm = min(filter(None, moments), default=None)
        self._queue.set_alarm(key, alarm)
        failures = services.retries.failures.get(key)
        try:
            await services.withholding.reconcile(step)
        except KubeError as error:  # the link must come out all the same
            services.retries.retry(key, error)
        context = await services.linker.tend(step)
        if is_overtaken():
            return
        mirrored = await services.mirrors.tend(step)
        if is_overtaken() or context is None:
            return
        if self._queue.stage_of(key) == ACT and self._queue.has_actions_waiting:
            self._cache.touch(key, stage=REPORT)
            return
        await self._report(step, context, mirrored, alarm)
        if services.retries.failures.get(key) == failures:
            services.retries.succeeded(key)

    async def _report(
        self, step: Step, context: LinkContext, mirrored: Verdict | None, alarm: float | None
    ) -> None:
        services, reachable = self._services, self._services.probing.verdict(step)
        witnessed = services.witness.look(step)._replace(
            is_probe_outdated=services.probing.is_outdated(step.key)
        )
        if latest := services.histories.get(step.key):
            history = step.assessment.history._replace(trial=latest.trial)
            step = step._replace(assessment=step.assessment._replace(history=history))
        moments = (alarm, witnessed.usage.next_change(step.assessment.now))
        self._queue.set_alarm(step.key, min(filter(None, moments), default=None))
        status = verdict.conclude(step.subject, step.assessment, context, reachable, mirrored, witnessed)
        services.metrics.record(step, status)
        if await services.reporter.publish(step, status, self._watches.has_crd):
            services.metrics.count_change(step, status)
            if status.trial and not status.trial.failure and witnessed.usage.reason == Reason.NOT_RELOADING:
                self._cache.touch(step.key)  # which ends the trial

    async def _retire(self, step: Step) -> None:
        """The Secret and its Cluster are gone, or the Secret has lost its label: we leave nothing behind."""
        services, key = self._services, step.key
        services.metrics.forget(key)
        await services.linker.release(step)
        await services.reporter.withdraw(key)  # first, so that a mirror that will not go cannot freeze it
        await services.mirrors.delete(key)
        cached = self._cache.credentials[key]
        if not cached.may_discover and self._cache.uses.has_strict_reader(key):
            services.retries.poll(key)  # it gets no report, but may become a copy of a linked Secret
        elif not cached.in_scope:
            services.forget(key)

    def _stand_by(self, key: str, cached: Cached) -> None:
        services = self._services
        self._cache.take_text(key)
        has_remains = cached.subject.cluster or services.reporter.claim(key) or services.mirrors.has(key)
        is_awaited = cached.is_sighted or (cached.may_discover and cached.subject.is_named)
        is_awaited |= self._cache.uses.has_strict_reader(key)
        is_gone = not (has_remains or is_awaited) and (cached.is_doubted or not cached.in_scope)
        (services.forget if is_gone else services.stand_down)(key)

    def _feed_of(self, cached: Cached) -> Feed | None:
        """The watch that shows its Secret. With none, that is polled."""
        is_discovered = cached.may_discover and cached.subject.secret and cached.is_discoverable
        selector = cached.selector or (is_discovered and not cached.subject.cluster and ALL_OTHERS)
        return self._watches.feed(SECRETS, cached.subject.namespace, selector) if selector else None

    def _is_in_sight(self, cached: Cached) -> bool:
        feed = self._feed_of(cached)
        return feed is not None and feed.healthy

    def _expect(self, key: str, namespace: str) -> None:
        """What comes and goes while a watch is down is never shown by it, and would be believed for ever."""
        cached, feed = self._cache.credentials.get(key), self._watches.feed
        if cached and not cached.is_doubted and (showing := self._feed_of(cached)):
            showing.expect(key)
        if self._services.mirrors.has(key):
            feed(SECRETS, namespace, names.MIRROR_SELECTOR).expect(key + names.MIRROR_SUFFIX)
        if self._services.reporter.claim(key):
            feed(CREDENTIAL_HEALTHS, namespace).expect(key)
