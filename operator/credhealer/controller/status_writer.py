"""Keeps a credential's CredentialHealth equal to its status, and posts Events for notable changes."""

import time

from credhealer.controller.context import Context
from credhealer.controller.queue import REPORT
from credhealer.controller.record import Record, pack
from credhealer.controller.snapshot import Snapshot
from credhealer.core import names
from credhealer.core.health.events import has_condition_change, transitions
from credhealer.core.models import Status, spec_of
from credhealer.core.writes.budget import CONDITION_CHANGE_BUDGET, REPORT_BUDGET
from credhealer.kube.errors import Conflict, NotFound
from credhealer.kube.events import post_event
from credhealer.kube.resources import CREDENTIAL_HEALTHS, Manifest, is_older

_TYPE = {"apiVersion": names.API_VERSION, "kind": names.KIND}


async def write_status(context: Context, snapshot: Snapshot, status: Status) -> bool:
    """Writes the status if it has changed. Returns False if the rate limit puts that off."""
    record, leader, previous = snapshot.record, snapshot.leader, snapshot.assessment.previous
    budget = CONDITION_CHANGE_BUDGET if has_condition_change(previous, status) else REPORT_BUDGET
    wait = budget.wait(leader.status_bucket_full_at, time.monotonic())
    if wait and status != record.stored_status():
        snapshot.requeue.after(wait, REPORT)
        return False
    manifest = status.manifest()
    leader.last_sent_status = packed = pack(manifest)
    try:
        if context.watches.has_crd:
            await _create_or_claim(context, snapshot)
            await _update(context, snapshot, manifest, packed)
    except (Conflict, NotFound):
        found = await context.report_api.get(CREDENTIAL_HEALTHS, *record.key.split("/"))
        record.report = None
        if found:
            context.store.put_report(found)
        raise
    finally:
        context.watches.track_for_deletion(record)
    leader.last_written_status = packed
    for event in transitions(previous, status):
        about = {"namespace": snapshot.subject.namespace, "name": snapshot.subject.name}
        await post_event(
            context.report_api, _TYPE | about | {"uid": record.report and record.report.uid}, event
        )
    return True


async def delete_report(context: Context, record: Record) -> None:
    if record.report:
        await context.report_api.delete(CREDENTIAL_HEALTHS, *record.key.split("/"))
        record.report = None


async def _create_or_claim(context: Context, snapshot: Snapshot) -> None:
    """Makes sure that the CredentialHealth exists, has the right spec, and is marked as this install's."""
    api, settings, subject, report = (
        context.report_api,
        context.settings,
        snapshot.subject,
        snapshot.record.report,
    )
    marks, spec = (
        {names.INSTALL_ANNOTATION: settings.stamp, names.MODE_ANNOTATION: settings.mode},
        spec_of(subject),
    )
    if report is None:
        metadata: Manifest = {"namespace": subject.namespace, "name": subject.name, "annotations": marks}
        context.store.put_report(
            await api.create(CREDENTIAL_HEALTHS, {**_TYPE, "metadata": metadata, "spec": spec})
        )
    elif report.spec_and_owner != (subject.name, spec.get("clusterName"), settings.stamp, settings.mode):
        metadata = {"annotations": marks, "resourceVersion": report.resource_version}
        patch = {"metadata": metadata, "spec": {"clusterName": None, **spec}}
        context.store.put_report(await api.patch(CREDENTIAL_HEALTHS, subject.namespace, subject.name, patch))


async def _update(context: Context, snapshot: Snapshot, status: Manifest, packed: str) -> None:
    record, leader, subject = snapshot.record, snapshot.leader, snapshot.subject
    if not record.report or record.report.status == packed:
        return
    metadata = {
        "namespace": subject.namespace,
        "name": subject.name,
        "resourceVersion": record.report.resource_version,
    }
    body = {**_TYPE, "metadata": metadata, "spec": spec_of(subject), "status": status}
    written = await context.report_api.update(CREDENTIAL_HEALTHS, body, "status")
    is_superseded = record.report and is_older(written, record.report.resource_version)
    # An older CRD drops the fields that it lacks, and writing them again would not help.
    context.store.put_report(written | {"status": status}, is_latest=not is_superseded)
    leader.status_bucket_full_at = REPORT_BUDGET.spend(leader.status_bucket_full_at, time.monotonic())
