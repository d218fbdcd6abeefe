"""Secrets. A rotation starts here."""

from typing import Any

import kopf

from credhealer.controller.handlers.memo import Memo, through_its_watch
from credhealer.controller.store import Store
from credhealer.core.api.metadata import key_of
from credhealer.core.subjects import authority
from credhealer.core.subjects.secret import in_scope
from credhealer.kube.watch import WatchEvent, present


@kopf.on.event("v1", "secrets")
@through_its_watch
async def on_secret(event: WatchEvent, memo: Memo, **_: Any) -> None:
    """Handles a Secret with Cluster API's label, or ours. The label is also on a cluster's CA and bootstrap
    data."""
    store, secret, key = memo.context.store, present(event), key_of(event["object"])
    if secret and in_scope(secret):
        store.put_secret(secret)
    else:
        store.notice_secret(event["object"], is_gone=not secret)
    if key.endswith(authority.CLUSTERS_OWN):
        store.put_authorities(
            authority.kubeconfig_beside(key), authority.authorities_in(secret) if secret else ()
        )


async def on_other_secret(event: WatchEvent, store: Store) -> None:
    """Handles an unlabelled Secret that may hold another tool's credential."""
    store.notice_secret(event["object"], is_gone=not present(event))
