"""Cluster API's Clusters."""

import kopf

from credhealer.controller.handlers.memo import Memo, deliver_to_watch
from credhealer.core.subjects.cluster import cluster_facts, secret_name_of
from credhealer.kube.watch import WatchEvent, object_unless_deleted

kopf.on.event(group="cluster.x-k8s.io", plural="clusters")(deliver_to_watch)


async def on_cluster(event: WatchEvent, memo: Memo) -> None:
    metadata, cluster, context = event["object"]["metadata"], object_unless_deleted(event), memo.context
    key = f"{metadata['namespace']}/{secret_name_of(metadata['name'])}"
    label_keys, keeps_labels = context.settings.cluster_labels, context.store.keeps_cluster_labels
    facts = cluster_facts(cluster, label_keys, keeps_labels) if cluster else None
    context.store.put_cluster(key, facts)
