"""Adds to a credential what other objects say about it: a duplicate, or a paused control plane."""

import time
from contextlib import suppress
from dataclasses import dataclass

from credhealer.controller.context import Context
from credhealer.controller.queue import RECHECK
from credhealer.controller.record import LeaderState, Record
from credhealer.controller.snapshot import LONGEST_DELAY, Requeue
from credhealer.core.facts import ClusterFacts, Subject
from credhealer.core.health.freshness import renewal_due
from credhealer.core.health.history import recall
from credhealer.core.models import Status
from credhealer.core.subjects.suspension import may_be_suspended_by
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import CLUSTERS
from credhealer.kube.suspension import is_suspended_by


@dataclass(slots=True)
class _Suspension:
    """The last answer to whether renewal is suspended."""

    is_suspended: bool = False
    valid_until: float = 0


async def with_related_objects(
    context: Context, record: Record, leader: LeaderState, previous: Status | None, requeue: Requeue
) -> Subject:
    """Returns the record's subject, completed. For an ordinary credential this makes no request."""
    store, subject = context.store, record.subject
    sharing = store.servers.sharing(subject)
    if len(sharing) > 2:  # nothing tells us when those change
        requeue.after(LONGEST_DELAY, RECHECK)
    return subject._replace(
        cluster=await _with_all_labels(context, subject),
        same_server_as=next((other.partition("/")[2] for other in sharing if other != record.key), ""),
        is_suspended=await _is_suspended(context, subject, leader, previous, requeue),
    )


async def _with_all_labels(context: Context, subject: Subject) -> ClusterFacts | None:
    """Returns the Cluster with all its labels. The store keeps only some, and a selector must see all."""
    cluster = subject.cluster
    if not (cluster and cluster.further_labels):
        return cluster
    with suppress(KubeError):
        served = await context.api.discover(CLUSTERS)
        if found := served and await context.api.get(served, subject.namespace, cluster.name):
            return cluster._replace(all_labels=tuple(found["metadata"].get("labels", {}).items()))
    context.store.enqueue(f"{subject.namespace}/{subject.name}", LONGEST_DELAY)
    return cluster._replace(is_assumed=True)


async def _is_suspended(
    context: Context, subject: Subject, leader: LeaderState, previous: Status | None, requeue: Requeue
) -> bool:
    """Returns whether a late renewal is explained by a paused control plane or a hibernated shoot."""
    ref = may_be_suspended_by(subject)
    due = renewal_due(subject, leader.history or recall(previous)) if ref else None
    if not (ref and due and due <= time.time()):
        leader.extras.pop(_Suspension, None)
        return False
    answer = leader.extras.ensure(_Suspension)
    if answer.valid_until <= time.monotonic():
        with suppress(KubeError):  # the last answer stands
            answer.is_suspended = await is_suspended_by(context.api, ref)
        answer.valid_until = time.monotonic() + LONGEST_DELAY
    requeue.after(answer.valid_until - time.monotonic(), RECHECK)
    return answer.is_suspended
