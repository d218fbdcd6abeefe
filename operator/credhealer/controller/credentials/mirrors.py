"""Creates, updates and deletes mirrors. All is kept under the key of the mirror's source."""

import logging
import time
from typing import NamedTuple

from credhealer.controller.settings import Settings
from credhealer.controller.state.cache import CredentialCache
from credhealer.controller.state.queue import RECHECK
from credhealer.controller.state.retries import LONGEST_DELAY, Retries
from credhealer.controller.state.step import Step
from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.extension.reader import State
from credhealer.core.facts import SecretFacts
from credhealer.core.health import mirror_rules
from credhealer.core.link import CannotEdit
from credhealer.core.models import Verdict
from credhealer.core.readers import READERS
from credhealer.core.writes.mirror import (
    content_digest,
    further_keys,
    has_users_label,
    is_made_on_request,
    is_our_mirror,
    is_waking,
    mirror_data,
    mirror_manifest,
    source_uid,
    token_end,
)
from credhealer.kube.client import Api
from credhealer.kube.errors import Conflict, KubeError, NotFound
from credhealer.kube.resources import SECRETS, Manifest, is_older

log = logging.getLogger(__name__)

_WAKE_LABELS = (names.MIRROR_WAKING_LABEL, *(reader.wake_label[0] for reader in READERS if reader.wake_label))


class _Stored(NamedTuple):
    resource_version: str
    digest: bytes
    keys: tuple[str, ...]
    immutable: bool
    is_waking: bool
    has_users_label: bool  # then it wakes its readers already, and the label is not ours to take off
    token_end: float | None


class _Wanted(NamedTuple):
    source_version: str = ""
    is_waking: bool = False
    further_keys: tuple[str, ...] = ()
    digest: bytes = b""
    repaid_at: float = 0  # of the budget for undoing others' edits; a change in the source never waits


class Mirrors:
    def __init__(self, api: Api, settings: Settings, cache: CredentialCache, retries: Retries) -> None:
        self._api, self._observe, self._budget = api, settings.observe, settings.link_budget
        self._cache, self._retries = cache, retries
        self._stored: dict[str, _Stored] = {}
        self._wanted: dict[str, _Wanted] = {}
        # The mirrors that an earlier release made, which stay unasked, each with the UID of its source.
        self._inherited: dict[str, str] = {}

    def has(self, key: str) -> bool:
        return key in self._stored

    def put(self, key: str, manifest: Manifest, is_fresh: bool = False) -> None:
        if self.has(key) and not is_fresh and is_older(manifest, self._stored[key].resource_version):
            return
        version, keys = manifest["metadata"]["resourceVersion"], tuple(manifest.get("data") or ())
        self._stored[key] = _Stored(
            version,
            content_digest(manifest),
            keys,
            bool(manifest.get("immutable")),
            is_waking(manifest),
            has_users_label(manifest, _WAKE_LABELS),
            token_end(manifest),
        )
        if is_made_on_request(manifest):
            self._inherited.pop(key, None)
        else:
            self._inherited[key] = source_uid(manifest)
        self._cache.ensure(key)
        if not self._is_right(key):
            self._cache.touch(key)

    def remove(self, key: str) -> None:
        if self._stored.pop(key, None):
            self._cache.touch(key)

    def forget(self, key: str) -> None:
        self._wanted.pop(key, None)
        if not self.has(key):
            self._inherited.pop(key, None)

    async def tend(self, step: Step) -> Verdict | None:
        key, source = step.key, step.subject.secret
        is_allowed = source.source.allows_links if source else step.subject.cluster
        is_requested, remark = mirror_rules.is_requested(step.subject), ""
        try:
            if source and key in self._inherited and not self.has(key):
                await self._look_for_inherited(key, source)
        except KubeError as error:
            return Verdict(False, Reason.WRITE_FAILED, self._retries.excuse(key, error))
        if not is_requested:
            unlisted = step.namespace.unwatched_reader if self.has(key) else None
            remark = mirror_rules.why_it_stays(key in self._inherited, unlisted)
        is_wanted = is_allowed and (is_requested or remark)
        try:
            if not (is_wanted and source):
                await self.delete(key)
        except KubeError as error:
            cause = self._retries.excuse(key, error)
            return Verdict(False, Reason.DELETE_FAILED, f"The mirror should go, but is still there. {cause}")
        if not is_wanted:
            return None
        findings, stored = step.assessment.findings, self._stored.get(key)
        obstacle = mirror_rules.obstacle(step.subject, findings, self._observe, self.has(key))
        is_harmless = stored and mirror_rules.only_looks_expired(step.subject, findings, stored.token_end)
        if not source or (obstacle and (self._observe or not is_harmless)):
            return obstacle
        try:
            kept = await self._keep(step, source, remark)
        except (KubeError, CannotEdit) as error:
            return Verdict(False, Reason.WRITE_FAILED, self._retries.excuse(key, error))
        return obstacle or kept

    async def delete(self, key: str) -> None:
        if not self.has(key) or self._observe:
            return
        namespace, _, name = (key + names.MIRROR_SUFFIX).partition("/")
        # Looked at again, because a Secret that is somebody else's by now must not go.
        found = await self._api.get(SECRETS, namespace, name)
        if found and is_our_mirror(found):
            await self._api.delete(SECRETS, namespace, name, found["metadata"]["resourceVersion"])
            log.info("deleted the mirror of %s", key)
        self._stored.pop(key, None)

    async def _look_for_inherited(self, key: str, source: SecretFacts) -> None:
        """Finds out why an inherited mirror has left the watch, and lets go of one that a user deleted.

        It may instead have lost its label, or have been collected with a source that was then made again.
        """
        found = await self._api.get(SECRETS, source.namespace, source.name + names.MIRROR_SUFFIX)
        if found and is_our_mirror(found):
            self.put(key, found)
        elif self._inherited.get(key) in (source.uid, ""):
            del self._inherited[key]

    def _is_right(self, key: str) -> bool:
        return self.has(key) and self._stored[key].digest == self._wanted.get(key, _Wanted()).digest

    def _wait(self, key: str) -> float:
        return self._budget.wait(self._wanted.get(key, _Wanted()).repaid_at, time.monotonic())

    async def _keep(self, step: Step, source: SecretFacts, remark: str) -> Verdict:
        key, name = step.key, source.name + names.MIRROR_SUFFIX
        before = self._wanted.get(key, _Wanted())
        # Only while a reader waits: left on, it would cost each reader a reconcile at every rotation.
        is_woken_anyway = self.has(key) and self._stored[key].has_users_label
        uses = () if is_woken_anyway else step.subject.uses
        waiting = [use for use in uses if use.is_of_mirror and use.state in (State.FAILING, State.UNKNOWN)]
        wake_labels = dict(filter(None, (use.reader.wake_label for use in waiting)))
        cause = (source.resource_version, bool(wake_labels), further_keys(step.subject.uses))
        if before[:3] != cause or not (self._is_right(key) or self._wait(key)):
            manifest = mirror_manifest(source, mirror_data(step.kubeconfig(), cause[2]), wake_labels)
            wanted = _Wanted(*cause, content_digest(manifest), before.repaid_at)
            if not self.has(key) and (found := await self._api.get(SECRETS, source.namespace, name)):
                if not is_our_mirror(found):
                    self._cache.touch(key, LONGEST_DELAY, RECHECK)
                    return mirror_rules.name_taken(name)
                self.put(key, found)
            if not (self.has(key) and self._stored[key].digest == wanted.digest):
                await self._write(key, manifest)
                if before.digest == wanted.digest:
                    wanted = wanted._replace(repaid_at=self._budget.spend(wanted.repaid_at, time.monotonic()))
            self._wanted[key] = wanted  # only now, or a new token that met a conflict would count as a repair
        if wait := self._wait(key):
            self._cache.touch(key, wait, RECHECK)
        return mirror_rules.kept(name, wait > 0, remark)

    async def _write(self, key: str, manifest: Manifest) -> None:
        metadata = manifest["metadata"]
        try:
            if self.has(key) and self._stored[key].immutable:
                await self.delete(key)
            if stored := self._stored.get(key):
                labels = dict.fromkeys(_WAKE_LABELS if stored.is_waking else ()) | metadata["labels"]
                patch = {
                    "metadata": {**metadata, "labels": labels, "resourceVersion": stored.resource_version},
                    "data": dict.fromkeys(stored.keys) | manifest["data"],
                }
                self.put(key, await self._api.patch(SECRETS, metadata["namespace"], metadata["name"], patch))
            else:
                if key not in self._inherited:
                    metadata["annotations"] = {names.MIRROR_ON_REQUEST_ANNOTATION: "true"}
                self.put(key, await self._api.create(SECRETS, manifest))
        except (Conflict, NotFound):
            self._stored.pop(key, None)  # the next try looks at it afresh
            raise
        log.debug("wrote the mirror of %s", key)
