"""Puts the operator together, and runs it until it is told to stop."""

import asyncio
import contextlib
import gc
import itertools
import logging
import time

from credhealer import __version__
from credhealer.controller import stop_signal
from credhealer.controller.consumers.agents import AgentTracker
from credhealer.controller.consumers.deployments import Consumers
from credhealer.controller.consumers.readers import FluxReaders
from credhealer.controller.consumers.wirer import Wirer
from credhealer.controller.credentials.cache import Fleet
from credhealer.controller.credentials.probing import Probing
from credhealer.controller.credentials.queue import WorkQueue
from credhealer.controller.credentials.reconciler import Reconciler
from credhealer.controller.credentials.renewer import Renewer
from credhealer.controller.namespaces import Surroundings
from credhealer.controller.server import Server
from credhealer.controller.settings import Settings
from credhealer.controller.watches import Sources
from credhealer.kube.client import Api
from credhealer.kube.leader import Election, lease_name

log = logging.getLogger(__name__)

# Enough to fill the rate limit when a write takes 40 ms, and few enough that a link never waits long for one.
_WORKERS = 8
_TICK = 0.25
# At the default of 700, every rotation would start a collection.
_ALLOCATIONS_PER_COLLECTION = 5000
# Going through a whole fleet's alarms is worth doing only this often.
_TICKS_PER_ALARM_CHECK = 4
_TICKS_PER_CLEAN_UP = 2400
# Seconds. Slewing moves a clock far less than this in a tick, and a status is no finer.
_CLOCK_STEP = 1.0


class CannotListen(Exception):
    pass


class Operator:
    def __init__(self, api: Api, settings: Settings) -> None:
        self._settings = settings
        # Leases, watches and probes do not queue behind a backlog of writes, nor they behind those.
        lease = lease_name(settings.install_name)
        self._election = Election(
            api.with_own_throttle(), settings.own_namespace, lease, settings.lease_duration
        )
        self._watch_api = api.with_own_throttle()
        writer = api.fenced(self._election.may_write_for)

        self._queue = WorkQueue()
        self._fleet = Fleet(self._queue)
        self._agents = AgentTracker(self._watch_api, settings)
        flux, consumers = FluxReaders(self._fleet.touch), Consumers(settings)
        self._sources = Sources(settings, self._fleet, flux, [*self._agents.feeds.values(), *consumers.feeds])
        self._surroundings = Surroundings(self._sources, self._agents, consumers)
        self._wirer = Wirer(writer, settings, consumers, self._election)
        self._probing = Probing(api.with_own_throttle(), self._fleet, settings) if settings.probe else None
        self._renewer = Renewer(writer.with_own_throttle(), self._fleet)
        self._reconciler = Reconciler(
            writer,
            settings,
            self._queue,
            self._fleet,
            flux,
            self._sources,
            self._surroundings,
            self._probing,
            self._renewer,
            is_leading=lambda: self._election.leading,
        )
        self._server = Server(
            settings.mode,
            api,
            self._election,
            self._sources,
            self._surroundings,
            self._fleet,
            self._queue,
            self._renewer,
        )

    async def run(self) -> None:
        stop_signal.listen()
        gc.freeze()  # the collector need not walk the imported modules again and again
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        async with contextlib.AsyncExitStack() as stack:
            if self._settings.listen:
                try:
                    await stack.enter_async_context(self._server.listening(*self._settings.listen))
                except OSError as error:
                    raise CannotListen(
                        f"Cannot listen on that address ({error.strerror}): change --listen."
                    ) from None
            log.info(
                "credhealer %s starts as %s, in %s mode",
                __version__,
                self._settings.stamp,
                self._settings.mode,
            )
            stack.push_async_callback(self._election.resign)
            await self._run_tasks()
        log.info("stopped")

    async def _run_tasks(self) -> None:
        """None of these ever ends, so one that does has failed, and takes the process with it."""
        jobs = [
            self._election.run(),
            self._agents.run(),
            self._wirer.run(),
            self._renewer.run(),
            self._keep_time(),
            *self._sources.watches(self._watch_api),
            *(self._reconciler.work() for _ in range(_WORKERS)),
            *([self._probing.run()] if self._probing else []),
        ]
        tasks = [*map(asyncio.create_task, jobs), asyncio.create_task(stop_signal.received.wait())]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for task in done:
            task.result()

    async def _keep_time(self) -> None:
        """Queues the credentials that the clock, the agents, our CRD or a change of leader has touched."""
        last_term, has_crd, clock_offset = None, True, time.time() - time.monotonic()
        for tick in itertools.count():
            changed, term = self._surroundings.refresh(), self._election.term
            if term != last_term:
                log.info("this replica now %s", "leads" if term else "stands by")
            # A moment that has passed has no alarm, so a clock that is put back would go unnoticed.
            offset_before, clock_offset = clock_offset, time.time() - time.monotonic()
            touches_all = term != last_term or clock_offset < offset_before - _CLOCK_STEP
            had_crd, has_crd = has_crd, self._sources.has_crd
            touches_all |= has_crd and not had_crd
            if changed or touches_all:
                for entry in self._fleet.entries.values():
                    if term != last_term:
                        entry.disown()
                    if touches_all or entry.namespace in changed:
                        self._fleet.touch(entry.key)
            last_term = term
            if tick % _TICKS_PER_ALARM_CHECK == 0:
                self._queue.ring_alarms()
            if tick % _TICKS_PER_CLEAN_UP == 0:
                self._surroundings.forget_all_but({entry.namespace for entry in self._fleet.entries.values()})
            await asyncio.sleep(_TICK)
