"""The objects of each reader in `core/readers`."""

from typing import Any

from credhealer.controller.state.cache import CredentialCache
from credhealer.core.extension.reader import Kind, Reader
from credhealer.kube.watching.feed import WatchEvent, present


async def on_use(event: WatchEvent, kind: Kind, reader: Reader, cache: CredentialCache, **_: Any) -> None:
    for secret in cache.uses.put(kind, reader, event["object"], is_gone=not present(event)):
        cache.follow_uses(secret)
