"""Puts the operator together, and runs it until it is told to stop.

An event goes from a handler to the store, which enqueues its credential. A worker then calls `reconcile`.
"""

import contextlib
import logging
from collections import Counter, defaultdict

from credhealer import __version__
from credhealer.controller import resync
from credhealer.controller.consumers.agents import Agents
from credhealer.controller.consumers.deployments import Deployments
from credhealer.controller.consumers.namespaces import Namespaces
from credhealer.controller.consumers.providers import Providers
from credhealer.controller.consumers.read_reports import ReadReports
from credhealer.controller.consumers.wirer import Wirer
from credhealer.controller.context import Context
from credhealer.controller.handlers.memo import Memo
from credhealer.controller.handlers.watches import watch_consumers, watch_credentials, watch_other_secrets
from credhealer.controller.kopf_runner import run_kopf
from credhealer.controller.probing import Probing
from credhealer.controller.reconcile import Reconciler
from credhealer.controller.remedies import all_remedies
from credhealer.controller.scanner import Scanner
from credhealer.controller.server import Server
from credhealer.controller.settings import Settings
from credhealer.controller.store import Store
from credhealer.controller.watches import Watches
from credhealer.controller.webhook.admitter import Admitter
from credhealer.controller.webhook.swapper import Swapper
from credhealer.controller.webhook.webhook import Webhook
from credhealer.controller.workers import run_workers
from credhealer.kube.admission import AdmissionServer
from credhealer.kube.client import Api
from credhealer.kube.kopf_session import KopfSession
from credhealer.kube.leader import Election, lease_name
from credhealer.kube.tasks import listen_for_signals, until_signalled

log = logging.getLogger(__name__)


async def run_operator(api: Api, settings: Settings) -> None:
    """Runs until SIGTERM. None of its tasks ever ends, so one that does has failed, and ends the process."""
    listen_for_signals()
    # The Lease and the watches have their own rate limits, so that a backlog of writes holds neither up.
    lease, watch_api = lease_name(settings.install_name), api.with_own_throttle()
    election = Election(api.with_own_throttle(), settings.own_namespace, lease, settings.lease_duration)
    leader_api = api.fenced(election.may_write_for)
    store, watches = Store(leader_api, settings), Watches(watch_api, settings)
    election.on_elected = watches.changed.set

    agents, providers = (
        Agents(watch_api, settings, watches, ReadReports(store)),
        Providers(api.with_own_throttle()),
    )
    deployments = Deployments(settings, watches, providers)
    wirer = Wirer(leader_api, settings, deployments, election)
    namespaces = Namespaces(watches, agents, deployments)
    context = Context(leader_api, settings, store, watches, namespaces, election, defaultdict(Counter))

    remedies, probing = [remedy(context) for remedy in all_remedies()], Probing(context)
    swapper = Swapper(api.with_own_throttle(), context)
    memo = Memo(context, Admitter(context, swapper), AdmissionServer(), KopfSession(watch_api, {}))
    webhook = (
        Webhook(api.with_own_throttle(), context, memo.admission_server) if settings.webhook_listen else None
    )
    scanner = Scanner(api.with_own_throttle(), store)
    watch_credentials(memo)
    watch_consumers(context, agents, deployments)
    if settings.discover:
        watch_other_secrets(context, scanner)

    server = Server(context, webhook)
    async with server.listening(*settings.listen) if settings.listen else contextlib.nullcontext():
        log.info("credhealer %s starts as %s, in %s mode", __version__, settings.stamp, settings.mode)
        try:
            await until_signalled(
                run_kopf(watch_api, memo),
                run_workers(context, Reconciler(context, remedies, probing)),
                resync.follow_namespaces(context),
                resync.follow_clock(context, webhook.problems if webhook else list),
                watches.run(),
                election.run(),
                agents.run(),
                providers.run(),
                wirer.run(),
                probing.run(),
                scanner.run(),
                *(remedy.run() for remedy in remedies),
                *([webhook.run(), swapper.run()] if webhook else []),
            )
        finally:
            await election.resign()
    log.info("stopped")
