"""Creates, updates and deletes a Secret's mirror, and reports `Mirrored`."""

import asyncio
import logging
import time
from dataclasses import dataclass
from functools import partial

from credhealer.controller.context import Context
from credhealer.controller.queue import RECHECK
from credhealer.controller.record import Record
from credhealer.controller.remedy import Plan, Remedy
from credhealer.controller.reversal import Blocker, Reversal
from credhealer.controller.snapshot import LONGEST_DELAY, Snapshot
from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.extension.reader import State
from credhealer.core.facts import SecretFacts
from credhealer.core.health.verdict import StatusPart
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.kubeconfig.editing import CannotEdit
from credhealer.core.models import Verdict
from credhealer.core.subjects.mirror import is_our_mirror
from credhealer.kube.errors import Conflict, KubeError, NotFound, ReadOnly
from credhealer.kube.informer import Informer
from credhealer.kube.resources import SECRETS, Manifest
from credhealer.remedies.mirror import rules as mirror_rules
from credhealer.remedies.mirror import stored as mirrors
from credhealer.remedies.mirror.content import (
    content_digest,
    further_keys,
    mirror_data,
    mirror_manifest,
)
from credhealer.remedies.mirror.readers import abandoned_mirrors
from credhealer.remedies.mirror.refresh import refresh_mirror
from credhealer.remedies.mirror.stored import WAKE_LABELS, MirrorProgress, StoredMirror

log = logging.getLogger(__name__)

# Seconds. Listing mirrors' readers is only for information, and must not use up an uninstall hook's time.
_REPORT_TIMEOUT = 60.0


@dataclass(slots=True)
class MirrorPlan(Plan):
    is_wanted: bool
    remark: str = ""  # why it is kept, if nothing asks for it
    has_vanished: bool = False  # an inherited mirror has left the watch, and we must find out why


class Mirror(Remedy[MirrorPlan]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        for scope in context.settings.scopes:
            handler = partial(mirrors.on_mirror, context=context)
            context.watches.add(Informer(SECRETS, scope, handler, names.MIRROR_SELECTOR))

    def plan(self, snapshot: Snapshot) -> MirrorPlan | None:
        subject, stored, progress = (
            snapshot.subject,
            snapshot.record.owned.of(StoredMirror),
            snapshot.leader.extras.of(MirrorProgress),
        )
        has_vanished = not stored and progress is not None and progress.inherited_from is not None
        is_requested = mirror_rules.is_requested(subject)
        if not (stored or has_vanished or is_requested):
            return None
        is_inherited = has_vanished or (stored is not None and stored.inherited_from is not None)
        unlisted = snapshot.namespace.unwatched_reader if stored else None
        remark = "" if is_requested else mirror_rules.why_it_stays(subject, is_inherited, unlisted)
        is_allowed = snapshot.is_in_scope and (
            subject.secret.source.allows_links if subject.secret else subject.cluster
        )
        return MirrorPlan(bool(is_allowed and (is_requested or remark)), remark, has_vanished)

    async def apply(self, snapshot: Snapshot, plan: MirrorPlan) -> StatusPart:
        source = snapshot.subject.secret
        try:
            if plan.has_vanished and source:
                await self._look_for_inherited(snapshot, source)
                plan = self.plan(snapshot) or MirrorPlan(is_wanted=False)
            if not (plan.is_wanted and source) and (failure := await self._delete_or_explain(snapshot)):
                return StatusPart({"Mirrored": failure})
            verdict = await self._keep(snapshot, plan.remark) if plan.is_wanted else None
        except ReadOnly:
            verdict = mirror_rules.only_observed(snapshot.subject) if plan.is_wanted else None
        except (KubeError, CannotEdit) as error:
            verdict = Verdict(False, Reason.WRITE_FAILED, snapshot.raise_or_describe_failure(error))
        return StatusPart({"Mirrored": verdict})

    @classmethod
    async def revert_blockers(cls, reversal: Reversal) -> list[Blocker]:
        return [blocker for mirror in await abandoned_mirrors(reversal) if (blocker := mirror.blocker())]

    @classmethod
    async def revert(cls, reversal: Reversal) -> None:
        """Keeps each mirror, since a pod may mount it, and says how to remove it."""
        try:
            async with asyncio.timeout(_REPORT_TIMEOUT):
                for mirror in await abandoned_mirrors(reversal):
                    reversal.say(mirror.how_to_remove())
        except (KubeError, TimeoutError):
            reversal.say(
                f"Not every mirror was named. List them with: kubectl get secret -A -l {names.MIRROR_LABEL}"
            )

    @classmethod
    async def follow_secret(cls, reversal: Reversal, secret: SecretFacts, kubeconfig: Kubeconfig) -> None:
        await refresh_mirror(reversal.api, secret, kubeconfig)

    async def _keep(self, snapshot: Snapshot, remark: str) -> Verdict | None:
        """Brings the mirror up to date, unless its source is unusable."""
        subject, findings = snapshot.subject, snapshot.assessment.findings
        stored = snapshot.record.owned.of(StoredMirror)
        obstacle = mirror_rules.obstacle(subject, findings, stored is not None)
        is_harmless = stored and mirror_rules.only_looks_expired(subject, findings, stored.token_end)
        if not subject.secret or (obstacle and not is_harmless):
            return obstacle
        kept = await self._copy(snapshot, subject.secret, remark)
        return obstacle or kept

    async def _copy(self, snapshot: Snapshot, source: SecretFacts, remark: str) -> Verdict:
        record, name, budget = (
            snapshot.record,
            source.name + names.MIRROR_SUFFIX,
            self.context.settings.link_budget,
        )
        progress, stored = snapshot.leader.extras.ensure(MirrorProgress), record.owned.of(StoredMirror)
        # Readers are woken only while they wait. Left on, the label would cost each a reconcile at every
        # rotation.
        uses = () if stored and stored.has_users_label else snapshot.subject.uses
        waiting = [use for use in uses if use.is_of_mirror and use.state in (State.FAILING, State.UNKNOWN)]
        wake_labels = dict(filter(None, (use.reader.wake_label for use in waiting)))
        inputs = (source.resource_version, bool(wake_labels), further_keys(snapshot.subject.uses))
        may_repair = not budget.wait(progress.bucket_full_at, time.monotonic())
        if inputs != progress.inputs or (may_repair and not mirrors.is_up_to_date(record)):
            manifest = mirror_manifest(source, mirror_data(snapshot.kubeconfig(), inputs[2]), wake_labels)
            digest = content_digest(manifest)
            if not stored and (found := await self.context.api.get(SECRETS, source.namespace, name)):
                if not is_our_mirror(found):
                    snapshot.requeue.after(LONGEST_DELAY, RECHECK)
                    return mirror_rules.name_taken(name)
                mirrors.remember(self.context, record.key, found)
            if not ((stored := record.owned.of(StoredMirror)) and stored.digest == digest):
                await self._write(record, manifest, progress)
                if progress.digest == digest:
                    progress.bucket_full_at = budget.spend(progress.bucket_full_at, time.monotonic())
            # Only now, or a new token that met a conflict would count as a repair.
            progress.inputs, progress.digest = inputs, digest
        if wait := budget.wait(progress.bucket_full_at, time.monotonic()):
            snapshot.requeue.after(wait, RECHECK)
        return mirror_rules.kept(name, wait > 0, remark)

    async def _write(self, record: Record, manifest: Manifest, progress: MirrorProgress) -> None:
        api, metadata = self.context.api, manifest["metadata"]
        try:
            if (stored := record.owned.of(StoredMirror)) and stored.immutable:
                await self._delete(record)
            if stored := record.owned.of(StoredMirror):
                labels = dict.fromkeys(WAKE_LABELS if stored.is_waking else ()) | metadata["labels"]
                patch = {
                    "metadata": {**metadata, "labels": labels, "resourceVersion": stored.resource_version},
                    "data": dict.fromkeys(stored.keys) | manifest["data"],
                }
                written = await api.patch(SECRETS, metadata["namespace"], metadata["name"], patch)
            else:
                if progress.inherited_from is None:
                    metadata["annotations"] = {names.MIRROR_ON_REQUEST_ANNOTATION: "true"}
                written = await api.create(SECRETS, manifest)
        except (Conflict, NotFound):
            mirrors.forget(record)  # the next try looks at it afresh
            raise
        mirrors.remember(self.context, record.key, written)
        log.debug("wrote the mirror of %s", record.key)

    async def _delete_or_explain(self, snapshot: Snapshot) -> Verdict | None:
        try:
            await self._delete(snapshot.record)
        except ReadOnly:
            raise
        except KubeError as error:
            message = f"The mirror should go, but is still there. {snapshot.raise_or_describe_failure(error)}"
            return Verdict(False, Reason.DELETE_FAILED, message)
        return None

    async def _delete(self, record: Record) -> None:
        if StoredMirror not in record.owned:
            return
        namespace, _, name = (record.key + names.MIRROR_SUFFIX).partition("/")
        # Looked at again, because a Secret that is somebody else's by now must not go.
        found = await self.context.api.get(SECRETS, namespace, name)
        if found and is_our_mirror(found):
            await self.context.api.delete(SECRETS, namespace, name, found["metadata"]["resourceVersion"])
            log.info("deleted the mirror of %s", record.key)
        mirrors.forget(record)

    async def _look_for_inherited(self, snapshot: Snapshot, source: SecretFacts) -> None:
        """Finds out why an inherited mirror has left the watch, and lets go of one that a user deleted.

        It may instead have lost its label, or have been collected with a source that was then made again.
        """
        found = await self.context.api.get(SECRETS, source.namespace, source.name + names.MIRROR_SUFFIX)
        progress = snapshot.leader.extras.ensure(MirrorProgress)
        if found and is_our_mirror(found):
            mirrors.remember(self.context, snapshot.key, found)
        elif progress.inherited_from in (source.uid, ""):
            progress.inherited_from = None


REMEDY = Mirror
