"""CredentialHealths, which are watched so that an edit is undone and a restart rewrites nothing."""

from credhealer.controller.store import Store
from credhealer.core.api.metadata import key_of
from credhealer.kube.watch import WatchEvent, object_unless_deleted


async def on_report(event: WatchEvent, store: Store) -> None:
    if health := object_unless_deleted(event):
        store.put_report(health, is_latest=event["type"] is None)
    else:
        store.remove_report(key_of(event["object"]))
