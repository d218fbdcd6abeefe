"""The account controller's queue and workers. A key names a source, and one of its accounts."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

from credhealer.controller.context import Context
from credhealer.controller.queue import ACT, RECHECK, WorkQueue
from credhealer.core.health import clean_up
from credhealer.kube.throttle import Throttle
from credhealer.remedies.accounts import decisions, status_record
from credhealer.remedies.accounts.environment import Environment
from credhealer.remedies.accounts.reconcile import AccountReconciler, RequeueAfter
from credhealer.remedies.accounts.revocation.revoker import Revoker
from credhealer.remedies.accounts.settings import AccountSettings
from credhealer.remedies.accounts.source import AccountSource
from credhealer.remedies.accounts.state import ISSUED, Account, Now
from credhealer.remedies.accounts.survey import NotDeleted, Survey, survey
from credhealer.workload.client import TIMEOUT, Connector, NotLeading, WorkloadError, connect

log = logging.getLogger(__name__)

# In place of an account's name, for work on a whole source. No grant can have these names.
SURVEY, REVOKE, RENEW = "*", "!", "~"
# A cluster that does not answer holds a worker for one timeout, and then moves to the slow queue.
# Each busy worker's connection takes a third of a MiB.
_WORKERS, _SLOW_WORKERS = 32, 8
# To one server, of the connections that may make an account or get a token. Checks and the revoker are not
# limited.
_CONNECTIONS_A_SECOND = 50
# Servers share these by their address's hash, so that none has to be forgotten when its cluster goes.
_THROTTLES = 256
# Seconds. The least time between two reconciles that no event asked for, and the time after one that crashed.
_SHORTEST_DELAY, _AFTER_A_CRASH = 0.1, 30.0
# Seconds between counts of the fleet, which sets the time between checks.
_COUNT_INTERVAL = 5.0


class AccountController:
    def __init__(self, context: Context, settings: AccountSettings) -> None:
        self._context, self._settings = context, settings
        self._queue, self._slow_queue = WorkQueue(), WorkQueue()
        self._slow: set[str] = set()  # the sources whose last reconcile met a timeout
        # A source has one reconcile at a time. Each that is busy has the names that wait for it.
        self._busy: dict[str, dict[str, int]] = {}
        self._throttles = [Throttle(_CONNECTIONS_A_SECOND) for _ in range(_THROTTLES)]
        self._clusters, self._tokens, self._counted_at = 0, 0, -math.inf
        self._recorded_names: set[str] = set()
        # The work on a whole source, by what stands for it in a key. Self-renewal adds its own.
        self.jobs: dict[str, Callable[[AccountSource], Awaitable[RequeueAfter]]] = {
            SURVEY: self._survey,
            REVOKE: self._revoke,
        }

    def __len__(self) -> int:
        """The keys that wait, but for those of clusters that do not answer, which always have some."""
        return len(self._queue)

    def source(self, key: str) -> AccountSource | None:
        record = self._context.store.records.get(key)
        return record.leader.extras.of(AccountSource) if record and record.leader else None

    def enqueue(self, source_key: str, name: str, after: float = 0, priority: int = ACT) -> None:
        self._queue.add_after(after, f"{source_key}|{name}", priority=priority)

    def enqueue_all(self, source: AccountSource) -> None:
        for name in (*source.accounts, *([] if source.survey_at is None else [SURVEY])):
            self.enqueue(source.key, name)
        if source.revocations.are_pending:
            self.enqueue(source.key, REVOKE)

    async def run(self) -> None:
        workers = [self._work(self._queue) for _ in range(_WORKERS)]
        workers += [self._work(self._slow_queue) for _ in range(_SLOW_WORKERS)]
        await asyncio.gather(self._enqueue_due_alarms(), *workers)

    async def _enqueue_due_alarms(self) -> None:
        """Enqueues the accounts whose renewal is due. That is by the wall clock, which may jump."""
        while True:
            self._queue.add_due_alarms()
            await asyncio.sleep(1)

    async def _work(self, queue: WorkQueue) -> None:
        while True:
            key = await queue.take()
            (source_key, _, name), priority = key.partition("|"), queue.priority_of(key)
            try:
                if source_key in self._busy:
                    self._busy[source_key][name] = priority
                elif source_key in self._slow and queue is self._queue:
                    self._slow_queue.add(key, priority=priority)
                elif source := self.source(source_key):
                    await self._reconcile_and_requeue(source, name)
                else:
                    self._slow.discard(source_key)
            finally:
                queue.done(key)
            await asyncio.sleep(0)  # a backlog that needs no request would otherwise hold the event loop

    async def _reconcile_and_requeue(self, source: AccountSource, name: str) -> None:
        if self._may_work_for(source, name) <= 0:
            return  # the next leader starts from the status
        self._busy[source.key], started = {}, time.monotonic()
        try:
            job = self.jobs.get(name)
            look = await (job(source) if job else self._reconcile(source, name))
        except NotLeading:
            return
        except Exception as error:
            log.error("cannot reconcile an account of %s", source.key, exc_info=error)
            look = RequeueAfter(_AFTER_A_CRASH, None)
        finally:
            (self._slow.add if time.monotonic() - started >= TIMEOUT else self._slow.discard)(source.key)
            for waiting, priority in self._busy.pop(source.key).items():
                self.enqueue(source.key, waiting, priority=priority)
        self._queue.set_alarm(f"{source.key}|{name}", look.moment)
        if look.delay < math.inf:
            account = source.accounts.get(name)
            is_routine = (
                account.is_wanted and account.held and account.held.works if account else name != REVOKE
            )
            self.enqueue(source.key, name, max(look.delay, _SHORTEST_DELAY), RECHECK if is_routine else ACT)

    async def _reconcile(self, source: AccountSource, name: str) -> RequeueAfter:
        """Reconciles one account, and has the source's Secret reconciled if that has any news for it."""
        account = source.accounts.get(name)
        if not account or account.is_on_hold:
            return RequeueAfter(math.inf, None)
        before = account.visible_state()
        look = await AccountReconciler(self._environment(source, account), source, account).reconcile()
        if account.visible_state() != before or account.is_awaited:
            self._context.store.enqueue(source.key)
        return look

    async def _revoke(self, source: AccountSource) -> RequeueAfter:
        revocations = source.revocations

        def failures() -> tuple[str, str]:
            return revocations.deleting.failure, revocations.confirming.failure

        revoker = Revoker(self.connector(source, REVOKE), source, self._settings.account_namespace)
        before = failures()
        try:
            due_at = await revoker.run()
            # Readers are out until this is done, so it must not queue behind the rest of a fleet.
            for name in (
                sorted(source.accounts) if revoker.has_news and self._may_work_for(source) > 0 else ()
            ):
                await self._reconcile(source, name)
                self.enqueue(source.key, name)
        finally:
            if revoker.has_news or failures() != before:
                self._context.store.enqueue(source.key)
        return RequeueAfter(due_at - time.monotonic(), None)

    async def _survey(self, source: AccountSource) -> RequeueAfter:
        now, attempts = Now.read(), source.surveying
        if source.survey_at is None or not source.administrators(source.address, now):
            return RequeueAfter(math.inf, None)  # a new login enqueues it again
        if (delay := max(source.survey_at, attempts.retry_at) - now.monotonic) > 0:
            return RequeueAfter(delay, None)
        source.survey_at = None
        before = [account.visible_state() for account in source.accounts.values()]
        try:
            found = await survey(self.connector(source), source, self._has_cluster, self._is_recorded)
        except WorkloadError as error:
            log.debug("cannot look for accounts in the cluster of %s. %s", source.key, error)
            if isinstance(error, NotDeleted) and not isinstance(attempts.error, NotDeleted):
                for name in (one.service_account.name for one in error.found):
                    log.warning(
                        "cannot delete an unused account in the cluster of %s. %s Run there: %s",
                        source.key,
                        error,
                        clean_up.of_account(name),
                    )
            attempts.fail(error, now)
            source.survey_at = 0
            return RequeueAfter(attempts.retry_at - now.monotonic, None)
        finally:
            if before != [account.visible_state() for account in source.accounts.values()]:
                self._context.store.enqueue(source.key)
        attempts.succeed()
        for name in found.unmarked:
            log.warning(
                "the cluster of %s has an account of an earlier release that nothing here uses. Unless "
                "another management cluster does, run there: %s",
                source.key,
                clean_up.of_account(name),
            )
        self._note_others(source, found)
        delay = min((seconds + 1 for _, seconds in found.in_use), default=math.inf)
        if source.held_elsewhere:  # so that one that a user deletes comes off the list
            delay = min(delay, self._context.settings.probe_interval)
        if delay < math.inf and source.survey_at is None:
            source.survey_at = now.monotonic + delay
        return RequeueAfter(delay, None)

    def _note_others(self, source: AccountSource, found: Survey) -> None:
        """Lists the accounts that another management cluster holds, and warns of those that never lapse."""
        # An account that came with its token may be found before its reconcile has taken it over.
        others, before = [one for one, _ in found.in_use if not source.knows(one.uid)], source.held_elsewhere
        source.held_elsewhere = [
            status_record.as_held_elsewhere(source, one) for one in others if one.marks.source == source.key
        ]
        if source.held_elsewhere != before:
            self._context.store.enqueue(source.key)
        credential = source.subject.credential if source.subject else None
        in_secret = credential.issued_to if credential else None
        for one in (one for one in others if one.service_account.name != in_secret):
            if one.marks.has_token_secrets and all(one.uid != listed.uid for listed in before):
                log.warning(
                    "the cluster of %s has an account with Secret-based tokens that nothing here uses. "
                    "Unless another management cluster does, run there: %s",
                    source.key,
                    clean_up.of_account(one.service_account.name),
                )

    def _environment(self, source: AccountSource, account: Account) -> Environment:
        self._count_fleet()
        return Environment(
            self.connector(source),
            self._settings.account_namespace,
            self._settings.issued_token_drain,
            decisions.timing(
                account.grant == ISSUED, self._clusters, self._tokens, self._context.settings.probe_interval
            ),
            self.throttle(source),
            self._context.counters["token_requests_total"],
        )

    def throttle(self, source: AccountSource) -> Throttle:
        return self._throttles[hash(source.address) % _THROTTLES]

    def connector(self, source: AccountSource, name: str = "") -> Connector:
        may_work_for: Callable[[], float] = partial(self._may_work_for, source, name)
        return partial(connect, allowed=self._context.settings.probe_allow, may_work_for=may_work_for)

    def _may_work_for(self, source: AccountSource, name: str = "") -> float:
        """Returns the seconds for which this replica may still make requests to that source's cluster.

        A Cluster that is gone is contacted only to revoke: `clusterctl move` may have taken it elsewhere.
        """
        is_allowed = source.may_sign_in or (source.subject and name in (REVOKE, RENEW))
        is_ours = self.source(source.key) is source and is_allowed
        return self._context.api.may_write_for() if is_ours else 0

    def _has_cluster(self, key: str) -> bool:
        """Returns whether a Cluster here has the Secret with that key, or a grant may start from it."""
        record = self._context.store.records.get(key)
        return bool(record and (record.subject.cluster or record.selected_by or record.has_leftovers))

    def _is_recorded(self, name: str) -> bool:
        self._count_fleet()
        return name in self._recorded_names

    def _count_fleet(self) -> None:
        if time.monotonic() - self._counted_at < _COUNT_INTERVAL:
            return
        sources = [one for key in self._context.store.records if (one := self.source(key)) and one.accounts]
        accounts = [account for source in sources for account in source.accounts.values()]
        self._clusters, self._tokens, self._counted_at = len(sources), len(accounts), time.monotonic()
        self._recorded_names = {one.service_account.name for account in accounts for one in account.tracked}
