"""Runs kopf: one instance for each resource, so that a CRD that comes or goes restarts no other watch.

kopf is given no way to write: it keeps no annotations, finalizers or copies of a Secret. When it gives up,
as it does on a removed CRD or an expired page, it is started again.
"""

import asyncio
import itertools
import os
from typing import Any

import kopf

from credhealer.controller import stop_signal
from credhealer.controller.kopf_session import KopfSession
from credhealer.kube.client import PAGE_SIZE, REQUEST_TIMEOUT, SCAN_TIMEOUT, WATCH_SECONDS, WATCH_TIMEOUT, Api
from credhealer.kube.errors import Unreachable
from credhealer.kube.feed import Feed
from credhealer.kube.resources import Resource
from credhealer.kube.watch import RETRY_DELAY, whenever_served

# kopf's own name for itself comes from the passwd file, which has no entry for a pod's user.
os.environ.setdefault("POD_ID", "credhealer")


class _NoDiffs(kopf.MultiDiffBaseStorage):
    """kopf would copy each object, Secrets too, for change handlers, of which there are none."""

    def build(self, **_: Any) -> Any:
        return None


def _settings(resource: Resource, labels: str) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    if labels:
        settings.watching.label_selectors[resource.group, resource.version, resource.plural] = labels
    settings.watching.chunk_size = PAGE_SIZE
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.client_timeout = WATCH_TIMEOUT
    settings.networking.request_timeout = SCAN_TIMEOUT if labels else REQUEST_TIMEOUT
    settings.networking.error_backoffs = itertools.repeat(RETRY_DELAY)
    settings.queueing.idle_timeout = 0.02  # an idle worker holds its last object
    settings.scanning.disabled = True  # it needs cluster-wide rights; `whenever_served` finds a late CRD
    settings.posting.enabled = False
    settings.persistence.finalizer = "credhealer.io/unused"  # or it strips other kopf operators' finalizer
    settings.persistence.diffbase_storage = _NoDiffs([])
    settings.process.ultimate_exiting_timeout = None  # or stopping kopf would kill the process
    return settings


async def follow_with_kopf(api: Api, feeds: list[Feed]) -> None:
    """Keeps the feeds current until it is cancelled. They differ only in their namespace."""
    namespaces = [feed.namespace for feed in feeds if feed.namespace]

    async def run(served: Resource) -> None:
        async with KopfSession(api, served, feeds) as session:
            # Registered only now, since which version of another project's CRD is served was not known.
            registry = kopf.OperatorRegistry()
            kopf.on.login(registry=registry)(session.login)
            kopf.on.event(*served, when=session.admits, registry=registry)(feeds[0].handler)
            tasks = await kopf.spawn_tasks(
                registry=registry,
                settings=_settings(served, feeds[0].labels),
                standalone=True,
                clusterwide=not namespaces,
                namespaces=namespaces,
            )
            stop_signal.listen()  # kopf has just taken the signals for itself
            tasks = [*tasks, asyncio.create_task(session.must_restart.wait())]
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        raise Unreachable(f"The watch on {served.plural} ended, and is being started again.")

    await whenever_served(api, feeds, run)
