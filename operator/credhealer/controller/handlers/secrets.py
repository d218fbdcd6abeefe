"""Secrets: those that hold a credential or a cluster's CA, those that may, and our mirrors."""

from typing import Any

from credhealer.controller.credentials.mirrors import Mirrors
from credhealer.controller.state.cache import CredentialCache
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.subjects import authority
from credhealer.core.subjects.secret import in_scope
from credhealer.core.writes.mirror import is_our_mirror
from credhealer.kube.watching.feed import WatchEvent, present


async def on_secret(event: WatchEvent, cache: CredentialCache, **_: Any) -> None:
    if (secret := present(event)) and in_scope(secret):
        cache.put_secret(secret)
    else:
        cache.notice(event["object"], is_gone=not secret)
    if (key := key_of(event["object"])).endswith(authority.CLUSTERS_OWN):
        cache.put_authorities(
            authority.kubeconfig_beside(key), authority.authorities_in(secret) if secret else ()
        )


async def on_other_secret(event: WatchEvent, cache: CredentialCache, **_: Any) -> None:
    cache.notice(event["object"], is_gone=not present(event))


async def on_mirror(event: WatchEvent, mirrors: Mirrors, **_: Any) -> None:
    source, suffix, rest = key_of(event["object"]).rpartition(names.MIRROR_SUFFIX)
    if (secret := present(event)) and is_our_mirror(secret):
        mirrors.put(source, secret, is_fresh=event["type"] is None)
    elif suffix and not rest:
        mirrors.remove(source)
