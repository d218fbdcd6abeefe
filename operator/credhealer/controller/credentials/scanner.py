"""Reads the unlabelled Secrets whose keys suggest a kubeconfig, and keeps only those that hold one."""

from credhealer.controller.state.cache import CredentialCache
from credhealer.controller.state.queue import WorkQueue
from credhealer.controller.state.retries import LONGEST_DELAY
from credhealer.core.api.metadata import Manifest, key_of
from credhealer.core.sources.by_content import may_hold_kubeconfig
from credhealer.core.subjects.secret import by_content, is_exempt
from credhealer.kube.client import Api
from credhealer.kube.errors import Forbidden, KubeError
from credhealer.kube.resources import SECRETS


class Scanner:
    """It has a queue and a worker of its own, so that thousands of unrelated Secrets delay no rotation."""

    def __init__(self, api: Api, cache: CredentialCache) -> None:
        self._api, self._cache, self._queue = api, cache, WorkQueue()

    def consider(self, metadata_only: Manifest) -> None:
        if may_hold_kubeconfig(metadata_only) and not is_exempt(metadata_only):
            self._queue.add(key_of(metadata_only))

    async def run(self) -> None:
        while True:
            key = await self._queue.take()
            try:
                if key in self._cache.credentials:  # it changed while it was being read
                    self._cache.doubt(key)
                elif (secret := await self._api.get(SECRETS, *key.split("/"))) and by_content(secret):
                    self._cache.put_secret(secret)
            except KubeError as error:
                if not isinstance(error, Forbidden):
                    self._queue.add_after(LONGEST_DELAY, key)
            finally:
                self._queue.done(key)
