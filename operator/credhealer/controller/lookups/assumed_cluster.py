"""Stands in for a Secret's Cluster while Clusters cannot be listed, as when their conversion webhook is down.

Waiting for the list would let mirrors go stale, and leave links in front of a new Cluster API. Taking the
Cluster for deleted would lose what the report records. So a pass goes ahead with an assumed Cluster, and each
remedy leaves alone whatever the real one would decide.
"""

from credhealer.controller.context import Context
from credhealer.controller.record import Record
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import ClusterFacts
from credhealer.core.producers import is_for_people


def assume_cluster(context: Context, record: Record) -> bool:
    """Gives the record an assumed Cluster, or takes it away again. Returns False if the pass must wait."""
    subject = record.subject
    if context.namespaces.of(subject.namespace).knows_clusters:
        if subject.cluster and subject.cluster.is_assumed:  # the list would have replaced it, if it existed
            context.store.put_cluster(record.key, None)
        return True
    if subject.cluster or is_for_people(subject):
        return True
    if subject.cluster_name is None:
        # Without a labelled Secret, only the Cluster can say whether the report still has a reason to exist.
        return not (record.report and record.report.cluster_name)
    previous = record.previous_status()
    connected = previous and previous.condition("Connected")
    assumed = ClusterFacts(
        subject.cluster_name,
        endpoint=None,
        provisioned=True,
        paused=bool(connected and connected.reason == Reason.PAUSED),
        deleting=bool(connected and connected.reason == Reason.DELETING),
        link_annotation="never" if previous and previous.opted_out_by_cluster else None,
        mirror_annotation=None,
        control_plane=None,
        control_plane_group=None,
        is_assumed=True,
    )
    context.store.put_cluster(record.key, assumed)
    return True
