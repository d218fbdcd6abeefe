"""Other tools' objects that name a kubeconfig Secret, as `core/readers` describes them."""

from credhealer.controller.store import Store
from credhealer.core.extension.reader import Kind, Reader
from credhealer.kube.watch import WatchEvent, object_unless_deleted


async def on_reader(event: WatchEvent, kind: Kind, reader: Reader, store: Store) -> None:
    for secret in store.uses.put(kind, reader, event["object"], is_gone=not object_unless_deleted(event)):
        store.refresh_uses(secret)
