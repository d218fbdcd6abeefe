"""Secrets. A rotation starts here."""

import kopf

from credhealer.controller.handlers.memo import Memo, deliver_to_watch
from credhealer.controller.store import Store
from credhealer.core.api.metadata import key_of
from credhealer.core.subjects import authority
from credhealer.core.subjects.secret import is_labelled_kubeconfig
from credhealer.kube.watch import WatchEvent, object_unless_deleted

kopf.on.event("v1", "secrets")(deliver_to_watch)


async def on_secret(event: WatchEvent, memo: Memo) -> None:
    """Puts a kubeconfig Secret into the store. The store then enqueues it.

    It is called for each Secret with Cluster API's label or our opt-in label. A cluster's CA and bootstrap
    Secrets have Cluster API's label too. Of those, only the digests of the CA's certificates are kept.
    """
    store, secret, key = memo.context.store, object_unless_deleted(event), key_of(event["object"])
    if secret and is_labelled_kubeconfig(secret):
        store.put_secret(secret)
    else:
        store.refetch_if_relevant(event["object"], is_gone=not secret)
    if key.endswith(authority.CLUSTER_CA_SUFFIX):
        store.put_authorities(
            authority.kubeconfig_beside(key), authority.authorities_in(secret) if secret else ()
        )


async def on_other_secret(event: WatchEvent, store: Store) -> None:
    """Handles an unlabelled Secret that may hold another tool's credential."""
    store.refetch_if_relevant(event["object"], is_gone=not object_unless_deleted(event))
