"""Cluster API's Clusters."""

from typing import Any

from credhealer.controller.state.cache import CredentialCache
from credhealer.core.subjects.cluster import cluster_facts, secret_name_of
from credhealer.kube.watching.feed import WatchEvent, present


async def on_cluster(
    event: WatchEvent, cache: CredentialCache, label_keys: tuple[str, ...], **_: Any
) -> None:
    metadata, cluster = event["object"]["metadata"], present(event)
    key = f"{metadata['namespace']}/{secret_name_of(metadata['name'])}"
    cache.put_cluster(key, cluster_facts(cluster, label_keys) if cluster else None)
