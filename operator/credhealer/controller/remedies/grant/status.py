"""Sums up each grant's Clusters in its status."""

import asyncio
import logging
import time

from credhealer.controller.context import Context
from credhealer.controller.remedies.grant.state import Grants, ProgressByGrant
from credhealer.core import names
from credhealer.core.api.metadata import Manifest
from credhealer.core.api.times import rfc3339
from credhealer.core.facts import Subject
from credhealer.core.grants import messages
from credhealer.core.grants.grant import Grant
from credhealer.core.grants.models import MOST_FAILURES_LISTED, Failure, GrantStatus
from credhealer.core.models import TRUTHS, Condition, Verdict
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import CREDENTIAL_GRANTS

log = logging.getLogger(__name__)

# Seconds between writes of one status, however many Clusters change meanwhile.
_INTERVAL = 2.0
# Seconds for which a status waits for Clusters that have not been looked at, as after a restart.
_PATIENCE = 60.0


async def keep_statuses(context: Context, grants: Grants) -> None:
    waiting_since: dict[str, float] = {}
    while True:
        await asyncio.sleep(_INTERVAL)
        if not (grants.has_changed and context.election.leading and grants.are_known):
            continue
        grants.has_changed, now = False, time.monotonic()
        waiting_since = {name: since for name, since in waiting_since.items() if name in grants.by_name}
        for grant in list(grants.by_name.values()):
            clusters = _clusters_of(context, grant)
            if all(verdict for _, verdict in clusters):
                waiting_since.pop(grant.name, None)
            elif now - waiting_since.setdefault(grant.name, now) < _PATIENCE:
                grants.has_changed = True
                continue
            try:
                await _write(context, grants, grant, clusters)
            except KubeError as error:
                log.debug("cannot write the status of the grant %s. %s", grant.name, error)
                grants.has_changed = True


def _clusters_of(context: Context, grant: Grant) -> list[tuple[Subject, Verdict | None]]:
    """Returns the Clusters that match or have yet to be revoked, each with how it stands, if that is
    known."""
    found: list[tuple[Subject, Verdict | None]] = []
    for record in context.store.records.values():
        by_grant = record.leader.extras.of(ProgressByGrant) if record.leader else None
        progress = by_grant.get(grant.name) if by_grant else None
        if grant.covers(record.subject):
            is_current = progress and progress.judged_version == grant.version
            found.append((record.subject, progress.verdict if progress and is_current else None))
        elif progress and progress.verdict:
            found.append((record.subject, progress.verdict))
    return found


async def _write(
    context: Context, grants: Grants, grant: Grant, clusters: list[tuple[Subject, Verdict | None]]
) -> None:
    stored = grants.stored.get(grant.name)
    if not stored or grants.by_name.get(grant.name) is not grant:  # it changed during another's write
        return
    status = _status(grant, clusters, stored["status"]).manifest()
    if status != stored["status"]:
        metadata = {"name": grant.name, "resourceVersion": stored["version"]}
        body = {
            "apiVersion": names.API_VERSION,
            "kind": names.GRANT_KIND,
            "metadata": metadata,
            "status": status,
        }
        await context.api.update(CREDENTIAL_GRANTS, body | {"spec": grant.spec.manifest()}, "status")


def _status(
    grant: Grant, clusters: list[tuple[Subject, Verdict | None]], before: Manifest | None
) -> GrantStatus:
    matched = [verdict for subject, verdict in clusters if grant.covers(subject)]
    ready = sum(bool(verdict and verdict.status) for verdict in matched)
    failed = sorted(
        (subject.namespace, subject.cluster_name or "", verdict)
        for subject, verdict in clusters
        if verdict and verdict.status is False
    )
    summary = messages.ready(len(matched), ready, [verdict for _, _, verdict in failed])
    last, truth = (before or {}).get("conditions", [{}])[0], TRUTHS[summary.status]
    since = last["lastTransitionTime"] if last.get("status") == truth else rfc3339(time.time())
    condition = Condition(
        type="Ready", status=truth, reason=summary.reason, message=summary.message, last_transition_time=since
    )
    listed = [
        Failure(namespace=namespace, name=name, reason=verdict.reason, message=verdict.message)
        for namespace, name, verdict in failed[:MOST_FAILURES_LISTED]
    ]
    return GrantStatus(
        observed_generation=grant.generation,
        matched_clusters=len(matched),
        ready_clusters=ready,
        failures=listed or None,
        failures_omitted=len(failed) - len(listed) or None,
        conditions=[condition],
    )
