"""Runs the one kopf operator, and restarts it when the Cluster CRD comes, goes or changes its version."""

import asyncio
import contextlib
import os

import kopf

from credhealer.controller.handlers import admission, clusters, lifecycle, secrets  # noqa: F401 - they register themselves
from credhealer.controller.handlers.memo import Memo
from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError
from credhealer.kube.informer import DISCOVERY_INTERVAL, Informer
from credhealer.kube.kopf_session import KopfSession
from credhealer.kube.resources import CLUSTERS, Resource
from credhealer.kube.tasks import listen_for_signals, pause_before_retry, until_one_ends
from credhealer.kube.watch import Watch

# Seconds between looks at a Cluster CRD that is installed. A version that is retired shows sooner, as a 404.
_VERSION_INTERVAL = 60.0

# kopf's own name for itself comes from the passwd file, which has no entry for a pod's user.
os.environ.setdefault("POD_ID", "credhealer")


async def run_kopf(api: Api, memo: Memo) -> None:
    """Runs until it is cancelled."""
    watches = [watch for watch in memo.context.watches if not isinstance(watch, Informer)]
    while True:
        try:
            await _run_once(api, memo, watches, await api.discover(CLUSTERS))
        except KubeError as error:
            for watch in watches:
                watch.note_failure(error)
            await pause_before_retry()


async def _run_once(api: Api, memo: Memo, watches: list[Watch], served_clusters: Resource | None) -> None:
    """Returns when the Cluster CRD has changed. Raises KubeError if kopf gives up, as on an expired page."""
    served = {}
    for watch in watches:
        resource = served_clusters if watch.resource == CLUSTERS else watch.resource
        await watch.note_discovery(is_served=resource is not None)
        if resource:
            served[watch] = resource
    absent = [watch for watch in watches if watch not in served]
    namespaces = memo.context.settings.namespaces
    memo.session = KopfSession(api, served)
    crd_change = asyncio.create_task(_until_crd_changes(api, served_clusters, absent))
    async with contextlib.aclosing(memo.session):
        tasks = await kopf.spawn_tasks(
            memo=memo, standalone=True, clusterwide=not namespaces, namespaces=namespaces
        )
        listen_for_signals()  # kopf has just taken the signals for itself
        with contextlib.suppress(Exception):  # its text may quote a Secret, and kopf has logged it
            await until_one_ends(*tasks, memo.session.must_restart.wait(), crd_change)
    if crd_change.cancelled():
        raise KubeError("The watch ended, and is being started again.")


async def _until_crd_changes(api: Api, served: Resource | None, absent: list[Watch]) -> None:
    while True:
        await asyncio.sleep(_VERSION_INTERVAL if served else DISCOVERY_INTERVAL)
        try:
            if await api.discover(CLUSTERS) != served:
                return
            for watch in absent:
                watch.note_success()
        except KubeError as error:
            for watch in absent:
                watch.note_failure(error)
