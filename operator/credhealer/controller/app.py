"""Puts the operator together, and runs it until it is told to stop.

An event goes from a handler to the store, which enqueues its credential. A worker then calls `reconcile`.
"""

import asyncio
import contextlib
import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from credhealer import __version__
from credhealer.controller import resync
from credhealer.controller.context import Context
from credhealer.controller.handlers.memo import Memo
from credhealer.controller.handlers.watches import watch_credentials, watch_other_secrets
from credhealer.controller.kopf_runner import run_kopf
from credhealer.controller.namespaces import Namespaces
from credhealer.controller.probing import Probing
from credhealer.controller.reconcile import Reconciler
from credhealer.controller.remedy import Remedy
from credhealer.controller.scanner import Scanner
from credhealer.controller.server import Server
from credhealer.controller.settings import Settings
from credhealer.controller.store import Store
from credhealer.controller.watches import Watches
from credhealer.controller.webhook.admitter import Admitter
from credhealer.controller.webhook.webhook import Webhook
from credhealer.controller.workers import run_workers
from credhealer.kube.admission import AdmissionServer
from credhealer.kube.client import Api
from credhealer.kube.kopf_session import KopfSession
from credhealer.kube.leader import Election, lease_name
from credhealer.kube.tasks import listen_for_signals, until_signalled

log = logging.getLogger(__name__)


async def run_operator(api: Api, flags: Mapping[str, Any], kinds: Sequence[type[Remedy[Any]]]) -> None:
    """Runs with those kinds of remedy until SIGTERM, or until one of its tasks fails."""
    listen_for_signals()
    settings = Settings.model_validate(flags)
    # The Lease and the watches have their own rate limits, so that a backlog of writes holds neither up.
    lease, watch_api = lease_name(settings.install_name), api.with_own_throttle()
    election = Election(api.with_own_throttle(), settings.own_namespace, lease, settings.lease_duration)
    leader_api = api.fenced(election.may_write_for)
    store, watches = Store(leader_api, settings), Watches(watch_api, settings)
    election.on_elected = watches.changed.set
    context = Context(
        api=leader_api.read_only() if settings.mode == "observe" else leader_api,
        report_api=leader_api,
        unfenced_api=watch_api,
        settings=settings,
        flags=flags,
        store=store,
        watches=watches,
        namespaces=Namespaces(watches),
        election=election,
        counters=defaultdict(Counter),
    )

    remedies, probing = [kind(context) for kind in kinds], Probing(context)
    store.listeners.extend(remedies)
    memo = Memo(context, Admitter(context, remedies), AdmissionServer(), KopfSession(watch_api, {}))
    webhook = (
        Webhook(api.with_own_throttle(), context, memo.admission_server) if settings.webhook_listen else None
    )
    scanner = Scanner(api.with_own_throttle(), store)
    watch_credentials(memo)
    if settings.discover:
        watch_other_secrets(context, scanner)

    server = Server(context, remedies, webhook)
    async with server.listening(*settings.listen) if settings.listen else contextlib.nullcontext():
        log.info("credhealer %s starts as %s, in %s mode", __version__, settings.stamp, settings.mode)
        try:
            await until_signalled(
                run_kopf(watch_api, memo),
                run_workers(context, Reconciler(context, remedies, probing)),
                resync.follow_namespaces(context, remedies),
                resync.follow_clock(context, remedies, webhook.problems if webhook else list),
                watches.run(),
                election.run(),
                probing.run(),
                scanner.run(),
                asyncio.gather(*(remedy.run() for remedy in remedies)),
                *([webhook.run()] if webhook else []),
            )
        finally:
            await election.resign()
    log.info("stopped")
