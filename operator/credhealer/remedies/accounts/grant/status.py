"""Sums up each grant's Clusters in its status."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from credhealer.controller.context import Context
from credhealer.controller.queue import WorkQueue
from credhealer.core import names
from credhealer.core.api.metadata import Manifest
from credhealer.core.api.times import rfc3339
from credhealer.core.models import TRUTHS, Condition, Verdict
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import CREDENTIAL_GRANTS
from credhealer.remedies.accounts.grant import messages
from credhealer.remedies.accounts.grant.grant import Grant
from credhealer.remedies.accounts.grant.models import MOST_CLUSTERS_LISTED, GrantStatus, UnreadyCluster
from credhealer.remedies.accounts.grant.watch import GrantWatch
from credhealer.remedies.accounts.source import AccountSource

log = logging.getLogger(__name__)

# Seconds between writes of one status, however many Clusters change meanwhile.
_INTERVAL = 1.0
# Seconds for which a status waits for Clusters that have not been looked at, as after a restart.
_PATIENCE = 60.0


class _Standing(NamedTuple):
    """One Cluster that the grant covers, or has yet to be revoked in."""

    namespace: str
    name: str
    is_covered: bool
    verdict: Verdict | None  # None until a pass has judged it by the grant's present spec

    @property
    def shown(self) -> Verdict:
        return self.verdict or messages.NOT_RECONCILED


class GrantStatuses:
    """Writes a grant's status when the grant, or the verdict on one of its Clusters, has changed."""

    def __init__(
        self, context: Context, watch: GrantWatch, source_of: Callable[[str], AccountSource | None]
    ) -> None:
        self._context, self._watch, self._source_of = context, watch, source_of
        self._queue, self._may_write = WorkQueue(), False
        self._waiting_since: dict[str, float] = {}

    def enqueue(self, name: str) -> None:
        self._queue.add_after(_INTERVAL, name)

    def refresh(self) -> None:
        """Enqueues every grant when this replica has begun to lead, or knows all the grants again."""
        could_write, watch = self._may_write, self._watch
        self._may_write = self._context.election.leading and watch.is_complete and watch.clusters.is_healthy
        for name in self._watch.by_name if self._may_write and not could_write else ():
            self.enqueue(name)

    async def run(self) -> None:
        while True:
            name = await self._queue.take()
            try:
                if self._may_write and self._watch.is_complete:
                    await self._reconcile(name)
            except KubeError as error:
                log.debug("cannot write the status of the grant %s. %s", name, error)
                self.enqueue(name)
            finally:
                self._queue.done(name)

    async def _reconcile(self, name: str) -> None:
        grant, stored, now = self._watch.by_name.get(name), self._watch.stored.get(name), time.monotonic()
        clusters = self._clusters_of(grant) if grant else []
        if all(one.verdict for one in clusters):
            self._waiting_since.pop(name, None)
        elif (left := self._waiting_since.setdefault(name, now) + _PATIENCE - now) > 0:
            self._queue.add_after(left, name)
            return
        if (
            grant
            and stored
            and (status := _status(grant, clusters, stored["status"]).manifest()) != stored["status"]
        ):
            body = {
                "apiVersion": names.API_VERSION,
                "kind": names.GRANT_KIND,
                "metadata": {"name": name, "resourceVersion": stored["version"]},
                "spec": grant.spec.manifest(),
                "status": status,
            }
            await self._context.api.update(CREDENTIAL_GRANTS, body, "status")

    def _clusters_of(self, grant: Grant) -> list[_Standing]:
        found, selection = [], self._watch.selections.get(grant.name)
        for key, record in self._context.store.records.items():
            source, cluster = self._source_of(key), record.subject.cluster
            if not (cluster or source or record.selected_by):
                continue
            place = (
                record.subject.namespace,
                cluster.name if cluster and not selection else record.subject.name,
            )
            account = source.accounts.get(grant.name) if source else None
            verdict = account.verdict if account else None
            is_current = account and account.verdict_version == grant.version
            # The store lacks some labels of a Cluster that has very many. The last pass has seen them all.
            subject = (
                source.subject
                if source and source.subject and cluster and cluster.further_labels
                else record.subject
            )
            if self._watch.origin_for(grant, subject):
                found.append(_Standing(*place, True, verdict if is_current else None))
            elif verdict:
                found.append(_Standing(*place, False, verdict))
        for key in selection.origins.keys() - self._context.store.records.keys() if selection else ():
            assert selection
            namespace, _, name = key.partition("/")
            found.append(_Standing(namespace, name, True, selection.without_credential.get(key)))
        return found


def _status(grant: Grant, clusters: list[_Standing], before: Manifest | None) -> GrantStatus:
    matched = [one.verdict for one in clusters if one.is_covered]
    ready = sum(bool(verdict and verdict.status) for verdict in matched)
    by_name = sorted(clusters, key=lambda one: (one.namespace, one.name))
    failed = [one for one in by_name if one.shown.status is False]
    waiting = [one for one in by_name if one.is_covered and one.shown.status is None]
    kind = "Secret" if grant.spec.secrets else "Cluster"
    summary = messages.ready(len(matched), ready, [one.shown.reason for one in failed], bool(waiting), kind)
    last, truth = (before or {}).get("conditions", [{}])[0], TRUTHS[summary.status]
    since = last["lastTransitionTime"] if last.get("status") == truth else rfc3339(time.time())
    condition = Condition(
        type="Ready", status=truth, reason=summary.reason, message=summary.message, last_transition_time=since
    )
    return GrantStatus(
        observed_generation=grant.generation,
        matched_clusters=len(matched),
        ready_clusters=ready,
        failures=_listed(failed) or None,
        failures_omitted=len(failed[MOST_CLUSTERS_LISTED:]) or None,
        waiting=_listed(waiting) or None,
        waiting_omitted=len(waiting[MOST_CLUSTERS_LISTED:]) or None,
        conditions=[condition],
    )


def _listed(clusters: list[_Standing]) -> list[UnreadyCluster]:
    return [
        UnreadyCluster(
            namespace=one.namespace, name=one.name, reason=one.shown.reason, message=one.shown.message
        )
        for one in clusters[:MOST_CLUSTERS_LISTED]
    ]
