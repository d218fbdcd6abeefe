"""Cluster API's Clusters."""

from typing import Any

import kopf

from credhealer.controller.handlers.memo import Memo, routed_through_watch
from credhealer.core.subjects.cluster import cluster_facts, secret_name_of
from credhealer.kube.watch import WatchEvent, object_unless_deleted


@kopf.on.event(group="cluster.x-k8s.io", plural="clusters")
@routed_through_watch
async def on_cluster(event: WatchEvent, memo: Memo, **_: Any) -> None:
    metadata, cluster, context = event["object"]["metadata"], object_unless_deleted(event), memo.context
    key = f"{metadata['namespace']}/{secret_name_of(metadata['name'])}"
    settings = context.settings
    facts = (
        cluster_facts(cluster, settings.cluster_labels, settings.issue_tokens or settings.grants)
        if cluster
        else None
    )
    context.store.put_cluster(key, facts)
