"""Lists and watches what kopf cannot.

kopf takes one selector for each resource, cannot ask for metadata alone, and remembers every object that it
is sent. It also finds a new CRD only with cluster-wide rights.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from credhealer.core.api.metadata import key_of
from credhealer.kube.client import Api
from credhealer.kube.errors import Forbidden, KubeError
from credhealer.kube.resources import Manifest, Resource
from credhealer.kube.tasks import pause_before_retry
from credhealer.kube.watch import WATCH_SECONDS, WATCH_TIMEOUT, Phase, Watch, WatchEvent

log = logging.getLogger(__name__)

# Discovery needs no rights, unlike a watch on CRDs, and costs the server next to nothing.
DISCOVERY_INTERVAL = 3.0
# Seldom, since each refusal is a line in somebody's audit log.
_OPTIONAL_RIGHT_INTERVAL = 300.0


class Informer(Watch):
    only_metadata = False
    # For a watch over many objects of which few matter. The others are neither delivered nor remembered.
    keeps: Callable[[Manifest], bool] | None = None

    async def run(self, api: Api) -> None:
        """Keeps the handler up to date until it is cancelled, through errors and a CRD that comes and
        goes."""
        while True:
            try:
                served = await api.discover(self.resource)
                if served and self.is_optional and not await self._is_allowed(api, served):
                    await asyncio.sleep(_OPTIONAL_RIGHT_INTERVAL)
                    continue
                await self.note_discovery(is_served=served is not None)
                if served:
                    await self._follow(api, served, await self._list(api, served))
                else:
                    await asyncio.sleep(DISCOVERY_INTERVAL)
            except KubeError as error:
                self.note_failure(error)
                await pause_before_retry()

    async def _is_allowed(self, api: Api, served: Resource) -> bool:
        with contextlib.suppress(Forbidden):
            await api.look_up(served, self.namespace)
            return True
        if self.phase is not Phase.FORBIDDEN:
            log.info("doing without %s, which may not be listed", self)
        await self.note_discovery(is_served=False)  # what it knew can no longer be kept up to date
        self.phase = Phase.FORBIDDEN
        return False

    async def _list(self, api: Api, served: Resource) -> str:
        """Delivers every object, and returns the resourceVersion to watch from."""
        self.begin_list()
        version = ""
        async for page in api.pages(
            served, self.namespace, self.labels, self.fields, None, self.only_metadata
        ):
            self.note_success()
            version = page["metadata"]["resourceVersion"]
            for item in page.pop("items"):
                await self._offer({"type": None, "object": item})
        await self.end_list()
        return version

    async def _follow(self, api: Api, served: Resource, version: str) -> None:
        """Watches again and again, and returns when a new list is needed."""
        query = {"labelSelector": self.labels, "fieldSelector": self.fields, "allowWatchBookmarks": "true"}
        query["timeoutSeconds"] = str(WATCH_SECONDS)
        was_cut = False
        while True:
            is_open = False
            try:
                if was_cut and await self.was_restored(api, served, version):
                    return None
                query["resourceVersion"] = version
                async with api.watch(
                    served, self.namespace, query, WATCH_TIMEOUT, self.only_metadata
                ) as events:
                    self.note_success()
                    is_open, was_cut = True, False
                    async for event in events:
                        if event["type"] == "ERROR":  # usually, that version has been compacted away
                            return await asyncio.sleep(0.1)
                        version = event["object"]["metadata"]["resourceVersion"]
                        if event["type"] != "BOOKMARK":
                            await self._offer(event)
                await asyncio.sleep(0.1)  # a proxy may end every watch at once
            except KubeError as error:
                was_cut = True
                if not is_open:  # a connection that is cut is no failure if the next is accepted
                    self.note_failure(error)
                    if error.status in (404, 504):  # its CRD, or that version, no longer exists
                        return await pause_before_retry()
                await (asyncio.sleep(0.1) if is_open else pause_before_retry())

    async def _offer(self, event: WatchEvent) -> None:
        if not self.keeps or key_of(event["object"]) in self or self.keeps(event["object"]):
            await self.deliver(event)
