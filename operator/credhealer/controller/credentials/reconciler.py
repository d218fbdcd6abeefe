"""Brings one credential to its plan: first its link, then its mirror, and then its status."""

import asyncio
import logging
import random
import time
from collections.abc import Callable

from credhealer.controller.consumers.readers import FluxReaders
from credhealer.controller.credentials.cache import Fleet
from credhealer.controller.credentials.linker import Linker, needed_write
from credhealer.controller.credentials.metrics import readings
from credhealer.controller.credentials.mirrors import Mirrors
from credhealer.controller.credentials.other_installs import RECHECK_INTERVAL, Rivals
from credhealer.controller.credentials.probing import Probing
from credhealer.controller.credentials.queue import ACT, RECHECK, REPORT, WorkQueue
from credhealer.controller.credentials.renewer import Renewer
from credhealer.controller.credentials.reporter import Reporter
from credhealer.controller.entry import Entry
from credhealer.controller.namespaces import Outlook, Surroundings
from credhealer.controller.settings import Settings
from credhealer.controller.watches import Sources
from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Severity, Subject
from credhealer.core.health import renewal
from credhealer.core.health import verdict as status
from credhealer.core.health.history import recall
from credhealer.core.health.link_rules import Action, Arrangement
from credhealer.core.health.verdict import Assessment
from credhealer.core.kubeconfig.address import is_loopback
from credhealer.core.link import CannotEdit
from credhealer.core.models import Verdict
from credhealer.core.writes import mirror
from credhealer.core.writes.budget import LINK_BUDGET
from credhealer.kube.client import Api
from credhealer.kube.errors import Conflict, KubeError, NotFound, NotLeader, Terminating

log = logging.getLogger(__name__)

_FIRST_RETRY, _LONGEST_RETRY = 0.05, 30.0
# A write that fails fewer times than this is retried without a word in the status.
_FAILURES_TO_REPORT = 4
# No watch shows a Secret that has none of our labels, so it is fetched: soon at first, then this often.
_LONGEST_POLL = 30.0
# Long enough for the namespace's outlook to have caught up.
_FLUX_WAIT = 0.5


class _NeedsKubeconfig(Exception):
    """A write is due, and the kubeconfig is no longer in memory."""


class Reconciler:
    def __init__(
        self,
        api: Api,
        settings: Settings,
        queue: WorkQueue,
        fleet: Fleet,
        flux: FluxReaders,
        sources: Sources,
        surroundings: Surroundings,
        probing: Probing | None,
        renewer: Renewer,
        is_leading: Callable[[], bool],
    ) -> None:
        self._api, self._settings, self._queue, self._fleet = api, settings, queue, fleet
        self._flux, self._sources, self._surroundings = flux, sources, surroundings
        self._probing, self._is_leading = probing, is_leading
        self._renewer = renewer if settings.renewal_requests and not settings.observe else None
        self._on_loopback = is_loopback(api.server)
        budget = LINK_BUDGET._replace(interval=settings.link_interval)
        self._linker = Linker(api, fleet, budget)
        self._mirrors = Mirrors(api, fleet, budget, settings.observe)
        self._reporter = Reporter(api, fleet, settings)
        self._rivals = Rivals(api, settings)

    async def work(self) -> None:
        while True:
            key = await self._queue.take()
            try:
                if entry := self._fleet.entries.get(key):
                    await self._attempt(entry)
            finally:
                self._queue.done(key)
            if self._queue.has_work:
                await asyncio.sleep(0)  # a backlog that needs no request would otherwise hold the loop

    async def _attempt(self, entry: Entry) -> None:
        try:
            await self._reconcile(entry)
            return
        except NotLeader:
            pass
        except (Conflict, NotFound):
            log.debug("%s changed under us", entry.key)
        except Terminating as error:
            log.debug("%s: %s", entry.key, error)
            self._queue.add_after(_LONGEST_RETRY, entry.key, stage=RECHECK)
            return
        except KubeError as error:
            level = logging.WARNING if entry.failures + 1 == _FAILURES_TO_REPORT else logging.DEBUG
            log.log(level, "%s: %s", entry.key, error)
        except Exception:
            log.exception("cannot reconcile %s", entry.key)
        self._retry(entry)

    def _retry(self, entry: Entry) -> None:
        delay = min(_FIRST_RETRY * 2 ** min(entry.failures, 10), _LONGEST_RETRY)
        entry.failures += 1
        stage = ACT if entry.failures <= _FAILURES_TO_REPORT else RECHECK
        self._queue.add_after(delay * random.uniform(0.5, 1), entry.key, entry.expiry, stage)

    async def _reconcile(self, entry: Entry) -> None:
        outlook = self._surroundings.of(entry.namespace)
        if not (self._is_leading() and outlook.is_settled):
            self._stand_by(entry)
            return
        # Flux's CRDs are looked for only every few seconds, which is not enough before a first link.
        is_never_linked = (
            entry.credential and entry.credential.token_file_name and not entry.pace.was_ever_linked
        )
        if is_never_linked and await self._sources.has_missed_flux(self._api, entry.namespace):
            self._queue.add_after(_FLUX_WAIT, entry.key, entry.expiry)
            return
        raw, scope = self._fleet.pending.take(entry.key), self._sources.scope(entry.namespace)
        # With a watch down, the clock would have us call a token expired that has long been replaced.
        is_in_sight = entry.is_watched and scope.cluster_secrets.healthy and scope.opted_in_secrets.healthy
        if entry.must_fetch or not is_in_sight:
            raw = await self._fleet.fetch_secret(self._api, entry)
        try:
            await self._converge(entry, outlook, raw)
        except _NeedsKubeconfig:
            if raw := await self._fleet.fetch_secret(self._api, entry):
                await self._converge(entry, outlook, raw)
            else:
                self._fleet.touch(entry.key)
        finally:
            scope.expect(entry)

    def _stand_by(self, entry: Entry) -> None:
        if not self._is_leading():
            self._fleet.pending.drop(entry.key)
            entry.disown()
            if (entry.must_fetch or not entry.secret) and not (entry.cluster or entry.health or entry.mirror):
                self._fleet.forget(entry)

    async def _converge(self, entry: Entry, outlook: Outlook, raw: bytes | None) -> None:
        if entry.must_fetch:
            return  # it was doubted while it was being fetched, and is queued again
        changes, subject = entry.changes, entry.subject(self._on_loopback)
        assessment = status.assess(subject, time.time(), entry.previous(), entry.history)
        if self._rivals.claims(entry) and await self._defers(entry, subject, assessment):
            return
        if entry.changes != changes:
            return
        if not entry.in_scope:
            await self._retire(entry, raw)
            return
        if not entry.is_watched:
            entry.fetches += 1
            self._queue.add_after(min(2 ** min(entry.fetches, 10), _LONGEST_POLL), entry.key, stage=RECHECK)
        self._tend_renewal(entry, subject, assessment)
        failures = entry.failures
        arrangement = await self._tend_link(entry, subject, assessment, outlook, raw)
        if entry.changes != changes:
            self._fleet.touch(entry.key)
            return
        mirrored = await self._tend_mirror(entry, subject, assessment, outlook, raw)
        if arrangement is None:
            return
        if entry.changes != changes or self._queue.has_actions_waiting:
            self._queue.add(entry.key, entry.expiry, REPORT)
            return
        await self._report(entry, assessment, arrangement, mirrored)
        if entry.failures == failures:
            entry.failures = 0

    def _tend_renewal(self, entry: Entry, subject: Subject, assessment: Assessment) -> None:
        """Also sets the alarm, which a report that fails or waits must not take with it."""
        moment = renewal.next_request(subject, assessment.history) if self._renewer else None
        if self._renewer and moment and moment <= assessment.now:
            self._renewer.add(entry)
            moment = None
        moments = filter(None, (moment, status.next_change(subject, assessment)))
        self._queue.set_alarm(entry.key, min(moments, default=None))

    def _arrangement(self, entry: Entry, outlook: Outlook, write_failure: str = "") -> Arrangement:
        return Arrangement(
            observe=self._settings.observe,
            token_dir=self._settings.token_dir,
            coverage=outlook.coverage,
            flux_readers=self._flux.of(entry.key) or (() if outlook.knows_flux else None),
            budget_spent=self._linker.is_contested(entry),
            write_failure=write_failure,
        )

    async def _tend_link(
        self,
        entry: Entry,
        subject: Subject,
        assessment: Assessment,
        outlook: Outlook,
        raw: bytes | None,
    ) -> Arrangement | None:
        """Returns what to report on, or None while a link is held back for a moment.

        With no write, that is what the plan saw, whatever the time is now.
        """
        arrangement = self._arrangement(entry, outlook)
        plan = status.plan(subject, assessment, arrangement)
        action = None if self._settings.observe else needed_write(entry, plan)
        if action is None:
            return arrangement
        if wait := self._linker.hold(entry, action):
            self._queue.add_after(wait, entry.key, entry.expiry)
            return None if action is Action.LINK else arrangement
        if raw is None:
            raise _NeedsKubeconfig
        try:
            await self._linker.write(entry, raw, plan.path if action is Action.LINK else None)
        except (Conflict, NotFound):
            entry.must_fetch = True
            raise
        except (KubeError, CannotEdit) as error:
            return self._arrangement(entry, outlook, self._give_up_for_now(entry, error))
        return self._arrangement(entry, outlook)

    async def _tend_mirror(
        self,
        entry: Entry,
        subject: Subject,
        assessment: Assessment,
        outlook: Outlook,
        raw: bytes | None,
    ) -> Verdict | None:
        is_named = self._flux.of(entry.key) or self._flux.of(entry.key + names.MIRROR_SUFFIX)
        is_wanted = mirror.is_requested(subject) or is_named or (entry.mirror and not outlook.knows_flux)
        if not is_wanted or subject.secret is None:
            try:
                await self._mirrors.delete(entry)
            except (Conflict, NotFound):
                raise
            except KubeError as error:
                cause = self._give_up_for_now(entry, error)
                return Verdict(
                    False, Reason.DELETE_FAILED, f"The mirror should go, but is still there. {cause}"
                )
        if not is_wanted:
            return None
        is_broken = any(found.severity is Severity.ERROR for found in assessment.findings)
        verdict = self._mirrors.standing(entry, is_broken)
        if verdict or subject.secret is None:
            return verdict
        if raw is None:
            raise _NeedsKubeconfig
        try:
            return await self._mirrors.write(entry, subject.secret, raw)
        except (Conflict, NotFound):
            raise
        except (KubeError, CannotEdit) as error:
            return Verdict(False, Reason.WRITE_FAILED, self._give_up_for_now(entry, error))

    def _give_up_for_now(self, entry: Entry, error: KubeError | CannotEdit) -> str:
        """Raises while a quick retry may still succeed. After that, the status should say what is wrong."""
        if isinstance(error, Terminating):
            self._queue.add_after(_LONGEST_RETRY, entry.key, stage=RECHECK)
        elif isinstance(error, KubeError):
            if isinstance(error, NotLeader) or entry.failures < _FAILURES_TO_REPORT:
                raise error
            self._retry(entry)
        return str(error)

    async def _report(
        self, entry: Entry, assessment: Assessment, arrangement: Arrangement, mirrored: Verdict | None
    ) -> None:
        subject, previous, history = entry.subject(self._on_loopback), assessment.previous, assessment.history
        changes, past, reachable = entry.changes, entry.history, None
        if self._probing:
            is_as_reported = recall(previous).fingerprints == history.fingerprints
            reachable = self._probing.verdict(entry, assessment.said_before("Reachable"), is_as_reported)
        verdict = status.conclude(subject, assessment, arrangement, reachable, mirrored)
        entry.readings = readings(subject, history, verdict)
        if mirrored and mirrored.reason in (Reason.NAME_TAKEN, Reason.CONTESTED):
            delay = self._mirrors.wait(entry) if mirrored.reason == Reason.CONTESTED else _LONGEST_POLL
            self._queue.add_after(delay, entry.key, stage=RECHECK)
        if arrangement.budget_spent:
            self._queue.add_after(self._linker.link_wait(entry), entry.key, entry.expiry)
        entry.is_unreported = True
        if wait := self._reporter.wait(entry, previous, verdict):
            self._queue.add_after(wait, entry.key, entry.expiry, REPORT)
            return
        await self._reporter.publish(entry, subject, previous, verdict, self._sources.has_crd)
        if entry.changes == changes and entry.history is past:
            entry.history, entry.is_unreported = None, False

    async def _defers(self, entry: Entry, subject: Subject, assessment: Assessment) -> bool:
        entry.disown()
        ours = status.conclude(subject, assessment, None, None, None) if entry.in_scope else None
        if await self._rivals.has_lapsed(entry, entry.previous(), ours):
            return False
        self._queue.add_after(RECHECK_INTERVAL * random.uniform(1, 2), entry.key, stage=RECHECK)
        return True

    async def _retire(self, entry: Entry, raw: bytes | None) -> None:
        """The Secret and its Cluster are gone, or the Secret has lost its label: we leave nothing behind."""
        entry.readings = None
        if entry.has_link and raw and entry.secret and not (self._settings.observe or entry.secret.immutable):
            try:
                await self._linker.write(entry, raw, None)
            except CannotEdit as error:
                log.warning("%s keeps its link. %s", entry.key, error)
        await self._reporter.withdraw(entry)  # first, so that a mirror that will not go cannot freeze it
        await self._mirrors.delete(entry)
        if not entry.in_scope:
            self._fleet.forget(entry)
