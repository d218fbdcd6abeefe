"""Runs kopf: one instance for each resource and selector, since it takes only one selector for a resource.

So too, a CRD that comes or goes restarts no other watch. kopf is given no way to write: it keeps no
annotations, finalizers or copies of a Secret.
"""

import asyncio
import contextlib
import itertools
import logging
import os
from typing import Any

import kopf

from credhealer.kube.client import REQUEST_TIMEOUT, SCAN_TIMEOUT, Api
from credhealer.kube.errors import Forbidden, KubeError
from credhealer.kube.resources import Resource
from credhealer.kube.watching.feed import WATCH_SECONDS, WATCH_TIMEOUT, Feed, Phase
from credhealer.kube.watching.kopf_session import RETRY_DELAY, KopfSession, pause_before_retry
from credhealer.kube.watching.redelivery import redeliver
from credhealer.kube.watching.stopping import listen_for_signals, until_one_ends

log = logging.getLogger(__name__)

# Discovery needs no rights, unlike a watch on CRDs, and costs the server next to nothing.
_DISCOVERY_INTERVAL = 3.0
# Seldom, since each refusal is a line in somebody's audit log.
_OPTIONAL_RIGHT_INTERVAL = 300.0

# kopf's own name for itself comes from the passwd file, which has no entry for a pod's user.
os.environ.setdefault("POD_ID", "credhealer")


class _NoDiffs(kopf.MultiDiffBaseStorage):
    """kopf would copy each object, Secrets too, for change handlers, of which there are none."""

    def build(self, **_: Any) -> Any:
        return None


def _settings(served: Resource, feed: Feed) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    if feed.labels:
        settings.watching.label_selectors[served.group, served.version, served.plural] = feed.labels
    if feed.fields:
        settings.watching.field_selectors[served.group, served.version, served.plural] = feed.fields
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.client_timeout = WATCH_TIMEOUT
    settings.networking.request_timeout = SCAN_TIMEOUT if feed.labels else REQUEST_TIMEOUT
    settings.networking.error_backoffs = itertools.repeat(RETRY_DELAY)
    settings.queueing.idle_timeout = 0.1  # an idle worker holds its last object
    settings.scanning.disabled = True  # it needs cluster-wide rights; `follow` finds a late CRD
    settings.posting.enabled = False
    settings.persistence.finalizer = "credhealer.io/unused"  # or it strips other kopf operators' finalizer
    settings.persistence.diffbase_storage = _NoDiffs([])
    settings.process.ultimate_exiting_timeout = None  # or stopping kopf would kill the process
    return settings


async def follow(api: Api, feeds: list[Feed]) -> None:
    """Keeps the feeds current until it is cancelled. They differ only in their namespace."""
    while True:
        try:
            served = await api.discover(feeds[0].resource)
            if served and feeds[0].is_optional and not await _is_allowed(api, served, feeds):
                await asyncio.sleep(_OPTIONAL_RIGHT_INTERVAL)
                continue
            for feed in feeds:
                await feed.discovered(is_served=served is not None)
            await (_run_kopf(api, served, feeds) if served else asyncio.sleep(_DISCOVERY_INTERVAL))
        except KubeError as error:
            for feed in feeds:
                feed.failed(error)
            await pause_before_retry()


async def _is_allowed(api: Api, served: Resource, feeds: list[Feed]) -> bool:
    """One namespace stands for all, since the chart grants them the same."""
    with contextlib.suppress(Forbidden):
        await api.look_up(served, feeds[0].namespace, "metadata.name=credhealer-none")
        return True
    for feed in feeds:
        if feed.phase is not Phase.FORBIDDEN:
            log.info("doing without %s, which may not be listed", feed)
        await feed.discovered(is_served=False)  # what it knew can no longer be kept current
        feed.phase = Phase.FORBIDDEN
    return False


async def _run_kopf(api: Api, served: Resource, feeds: list[Feed]) -> None:
    """Until it gives up, as it does on a removed CRD or an expired page."""
    namespaces = [feed.namespace for feed in feeds if feed.namespace]
    async with contextlib.aclosing(KopfSession(api, served, feeds)) as session:
        # Registered only now, since which version of another project's CRD is served was not known.
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry)(session.login)
        kopf.on.event(*served, when=session.admits, registry=registry)(session.handle)
        tasks = await kopf.spawn_tasks(
            registry=registry,
            settings=_settings(served, feeds[0]),
            standalone=True,
            clusterwide=not namespaces,
            namespaces=namespaces,
        )
        listen_for_signals()  # kopf has just taken the signals for itself
        with contextlib.suppress(Exception):  # its text may quote a Secret, and kopf has logged it
            await until_one_ends(*tasks, session.must_restart.wait(), *(redeliver(api, one) for one in feeds))
    raise KubeError(f"The watch on {served.plural} ended, and is being started again.")
