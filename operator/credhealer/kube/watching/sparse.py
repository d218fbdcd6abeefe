"""A watch over many objects of which few matter. kopf would remember each one that it was sent."""

import asyncio
from collections.abc import Callable

from credhealer.core.api.metadata import key_of
from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import Manifest
from credhealer.kube.watching.feed import WATCH_SECONDS, WATCH_TIMEOUT, Feed, WatchEvent
from credhealer.kube.watching.redelivery import redeliver
from credhealer.kube.watching.stopping import until_one_ends

# Each try lists everything again.
_RETRY_DELAY = 5.0


class SparseFeed(Feed):
    matters: Callable[[Manifest], bool]
    only_metadata = True

    async def follow(self, api: Api) -> None:
        """Until it is cancelled."""
        await until_one_ends(self._keep_current(api), redeliver(api, self))

    async def _keep_current(self, api: Api) -> None:
        while True:
            try:
                version = await self._list(api)
                while version:
                    version = await self._watch(api, version)
            except KubeError as error:
                self.failed(error)
            await asyncio.sleep(_RETRY_DELAY)

    async def _list(self, api: Api) -> str:
        """Returns a version from before it. What the watch then repeats is known by its own version."""
        before = await api.look_up(self.resource, self.namespace, "metadata.name=credhealer-none")
        self.begin_list()
        listed = api.list(
            self.resource, self.namespace, self.labels, self.fields, only_metadata=self.only_metadata
        )
        async for item in listed:
            await self._deliver({"type": None, "object": item})
        await self.end_list()
        self.reached()
        return str(before["metadata"]["resourceVersion"])

    async def _watch(self, api: Api, version: str) -> str:
        """Returns the version to go on from, or none if the server no longer has it."""
        query = {"labelSelector": self.labels, "fieldSelector": self.fields, "resourceVersion": version}
        query |= {"timeoutSeconds": str(WATCH_SECONDS), "allowWatchBookmarks": "true"}
        async for event in api.watch(self.resource, self.namespace, query, WATCH_TIMEOUT, self.only_metadata):
            if event["type"] == "ERROR":
                return ""
            if event["type"] != "BOOKMARK":
                await self._deliver(event)
            version = event["object"]["metadata"]["resourceVersion"]
        self.reached()
        await asyncio.sleep(0.1)  # a proxy may end every watch at once
        return version

    async def _deliver(self, event: WatchEvent) -> None:
        if (key_of(event["object"]) in self._revisions or self.matters(event["object"])) and self.admits(
            event
        ):
            await self.handle(event)
