"""Reads the unlabelled Secrets whose keys suggest a kubeconfig, and keeps only those that hold one."""

from credhealer.controller.queue import WorkQueue
from credhealer.controller.snapshot import LONGEST_DELAY
from credhealer.controller.store import Store
from credhealer.core.api.metadata import Manifest, key_of
from credhealer.core.sources.by_content import may_hold_kubeconfig
from credhealer.core.subjects.secret import by_content, is_exempt
from credhealer.kube.client import Api
from credhealer.kube.errors import Forbidden, KubeError
from credhealer.kube.resources import SECRETS


class Scanner:
    """Has a queue and a worker of its own, so that thousands of unrelated Secrets delay no rotation."""

    def __init__(self, api: Api, store: Store) -> None:
        self._api, self._store, self._queue = api, store, WorkQueue()

    def consider(self, metadata_only: Manifest) -> None:
        if may_hold_kubeconfig(metadata_only) and not is_exempt(metadata_only):
            self._queue.add(key_of(metadata_only))

    async def run(self) -> None:
        while True:
            key = await self._queue.take()
            try:
                if key in self._store.records:  # it changed while it was being read
                    self._store.mark_stale(key)
                elif (secret := await self._api.get(SECRETS, *key.split("/"))) and by_content(secret):
                    self._store.put_secret(secret)
            except KubeError as error:
                if not isinstance(error, Forbidden):
                    self._queue.add_after(LONGEST_DELAY, key)
            finally:
                self._queue.done(key)
