"""Puts the operator together, and runs it until it is told to stop."""

import asyncio
import contextlib
import itertools
import logging
import time
from functools import partial

from credhealer import __version__
from credhealer.controller.consumers.agents import Agents
from credhealer.controller.consumers.deployments import Deployments
from credhealer.controller.consumers.providers import Providers
from credhealer.controller.consumers.wirer import Wirer
from credhealer.controller.credentials.reconciler import Reconciler
from credhealer.controller.credentials.services import Services
from credhealer.controller.handlers import subscriptions
from credhealer.controller.handlers.admission import on_update
from credhealer.controller.namespaces import Namespaces
from credhealer.controller.server import Server
from credhealer.controller.settings import Settings
from credhealer.controller.watches import Watches
from credhealer.controller.webhook.admitter import Admitter
from credhealer.controller.webhook.webhook import Webhook
from credhealer.core import names
from credhealer.core.consumers.summary import summary
from credhealer.kube.admission import AdmissionServer
from credhealer.kube.client import Api
from credhealer.kube.leader import Election, lease_name
from credhealer.kube.watching.stopping import listen_for_signals, until_signalled

log = logging.getLogger(__name__)

# Enough to fill the rate limit when a write takes 40 ms, and few enough that a link never waits long for one.
_WORKERS = 8
_TICK = 0.25
# Going through a whole fleet's alarms is worth doing only this often.
_TICKS_PER_ALARM_CHECK = 4
_TICKS_PER_CLEAN_UP = 2400
# Seconds. Slewing moves a clock far less than this in a tick, and a status is no finer.
_CLOCK_STEP = 1.0


class Operator:
    def __init__(self, api: Api, settings: Settings) -> None:
        self._settings = settings
        # Leases and watches do not queue behind a backlog of writes, nor they behind those.
        lease, watch_api = lease_name(settings.install_name), api.with_own_throttle()
        election = Election(api.with_own_throttle(), settings.own_namespace, lease, settings.lease_duration)
        writer = api.fenced(election.may_write_for)

        self._election, self._watches = election, Watches(watch_api, settings.own_namespace)
        self._services = Services(writer, settings)
        self._agents = Agents(watch_api, settings, self._watches, self._services.sightings)
        self._providers = Providers(api.with_own_throttle())
        deployments = Deployments(settings, self._watches, self._providers)
        self._watches.add(*subscriptions.for_credentials(settings, self._services))
        self._watches.add(*subscriptions.for_consumers(settings, self._agents, deployments))
        self._namespaces = Namespaces(self._watches, self._agents, deployments)
        self._wirer = Wirer(
            writer, settings, deployments, election, lambda: bool(self._services.histories.on_trial)
        )
        self._reconciler = Reconciler(self._services, self._watches, self._namespaces.of, election)
        self._webhook = self._new_webhook(api.with_own_throttle()) if settings.webhook_listen else None
        self._server = Server(
            settings.mode, api, election, self._watches, self._namespaces, self._services, self._webhook
        )

    def _new_webhook(self, api: Api) -> Webhook:
        settings, services = self._settings, self._services
        admitter = Admitter(settings, services, self._watches, self._namespaces.of)
        server = AdmissionServer(api, partial(on_update, admitter=admitter))
        return Webhook(api, settings, server, services, self._election)

    async def run(self) -> None:
        """None of its jobs ever ends, so one that does has failed, and takes the process with it."""
        listen_for_signals()
        settings, services = self._settings, self._services
        parts = (self._watches, self._election, self._agents, self._wirer, services.renewer, services.probing)
        async with self._server.listening(*settings.listen) if settings.listen else contextlib.nullcontext():
            log.info("credhealer %s starts as %s, in %s mode", __version__, settings.stamp, settings.mode)
            workers = [self._reconciler.work() for _ in range(_WORKERS)]
            workers += [self._providers.run(), services.scanner.run()]
            workers += [self._webhook.run()] if self._webhook else []
            try:
                await until_signalled(*(part.run() for part in parts), *workers, self._keep_time())
            finally:
                await self._election.resign()
        log.info("stopped")

    async def _keep_time(self) -> None:
        """Queues the credentials that the clock, the agents, our CRD or a change of leader has touched."""
        cache = self._services.cache
        last_term, has_crd, clock_offset = None, True, time.time() - time.monotonic()
        for tick in itertools.count():
            changed, term = self._namespaces.refresh(), self._election.term
            self._services.sightings.admit()
            if term != last_term:
                log.info("this replica now %s", "leads" if term else "stands by")
            # A moment that has passed has no alarm, so a clock that is put back would go unnoticed.
            offset_before, clock_offset = clock_offset, time.time() - time.monotonic()
            touches_all = term != last_term or clock_offset < offset_before - _CLOCK_STEP
            had_crd, has_crd = has_crd, self._watches.has_crd
            touches_all |= has_crd and not had_crd
            for key, cached in cache.credentials.items() if changed or touches_all else ():
                if term != last_term:
                    self._services.stand_down(key)
                if touches_all:
                    cache.touch(key)
                elif cached.subject.namespace in changed:
                    cache.touch(key, stage=changed[cached.subject.namespace])
            last_term = term
            if tick % _TICKS_PER_ALARM_CHECK == 0:
                self._services.queue.ring_alarms()
                self._summarise()
            if tick % _TICKS_PER_CLEAN_UP == 0:
                self._namespaces.forget_all_but({key.partition("/")[0] for key in cache.credentials})
            await asyncio.sleep(_TICK)

    def _summarise(self) -> None:
        known, election = self._namespaces, self._election
        # The Lease keeps this until its next renewal, by when a first list has long ended.
        blind_spots, observe = self._watches.blind_spots(while_starting=False), self._settings.observe
        blind_spots += self._webhook.problems() if self._webhook else []
        notes = (*known.notes, *dict.fromkeys(self._watches.notes()))
        state = summary(
            election.identity, known.consumers, known.agents, blind_spots, observe, known.unwired, notes
        )
        election.remember(names.SUMMARY_ANNOTATION, state.model_dump_json(by_alias=True))
