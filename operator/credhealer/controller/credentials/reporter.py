"""Keeps each CredentialHealth equal to its verdict, and tells of transitions in Events and the log."""

import json
import time
from typing import NamedTuple

from pydantic import ValidationError

from credhealer.controller.settings import Settings
from credhealer.controller.state.cache import CredentialCache
from credhealer.controller.state.queue import REPORT
from credhealer.controller.state.step import Step
from credhealer.core import names
from credhealer.core.api.metadata import annotation, key_of
from credhealer.core.health.events import is_news, transitions
from credhealer.core.models import Status, spec_of
from credhealer.core.writes.budget import NEWS_BUDGET, REPORT_BUDGET
from credhealer.kube.client import Api
from credhealer.kube.errors import Conflict, NotFound
from credhealer.kube.events import post_event
from credhealer.kube.resources import CREDENTIAL_HEALTHS, Manifest, is_older

_TYPE = {"apiVersion": names.API_VERSION, "kind": names.KIND}
_STAMPS = (names.INSTALL_ANNOTATION, names.MODE_ANNOTATION)


def _pack(status: Manifest | None) -> str:
    """A status in the form in which it is kept and compared: a fraction of the size of its objects."""
    return json.dumps(status or {}, sort_keys=True, separators=(",", ":"))


def _unpack(packed: str) -> Status | None:
    try:
        return None if packed == "{}" else Status.model_validate_json(packed)
    except ValidationError:
        return None


class Claim(NamedTuple):
    """What a CredentialHealth says that it describes, and whose it says that it is."""

    secret_name: str | None
    cluster_name: str | None
    install: str | None
    mode: str | None


class _Stored(NamedTuple):
    uid: str
    resource_version: str
    claim: Claim
    status: str


class Reporter:
    def __init__(self, api: Api, settings: Settings, cache: CredentialCache) -> None:
        self._api, self._settings, self._cache = api, settings, cache
        self._stored: dict[str, _Stored] = {}
        self._ours: dict[str, str] = {}  # it outranks what is stored, after an edit by hand
        self._written: dict[str, str] = {}  # the same, or what is on its way
        self._repaid_at: dict[str, float] = {}

    def claim(self, key: str) -> Claim | None:
        """None if there is no CredentialHealth."""
        return self._stored[key].claim if key in self._stored else None

    def stored(self, key: str) -> Status | None:
        return _unpack(self._stored[key].status) if key in self._stored else None

    def previous(self, key: str) -> Status | None:
        return _unpack(self._ours[key]) if key in self._ours else self.stored(key)

    def put(self, manifest: Manifest, is_fresh: bool = False) -> None:
        """A watch may lag behind our own write. A list `is_fresh`, though older after a restore of etcd."""
        key, metadata, spec = key_of(manifest), manifest["metadata"], manifest.get("spec") or {}
        before = self._stored.get(key)
        is_known = before and before.resource_version == metadata["resourceVersion"]
        if before and not is_fresh and (is_known or is_older(manifest, before.resource_version)):
            return
        install, mode = (annotation(manifest, name, None) for name in _STAMPS)
        claim = Claim(spec.get("secretName"), spec.get("clusterName"), install, mode)
        status = _pack(manifest.get("status"))
        if is_ours := status == self._written.get(key):
            status = self._written[key]  # so that memory holds one copy
        self._stored[key] = _Stored(metadata["uid"], metadata["resourceVersion"], claim, status)
        self._cache.ensure(key)
        if not (before and before.claim == claim and is_ours):
            self._cache.touch(key)

    def remove(self, key: str) -> None:
        if self._stored.pop(key, None):
            self._cache.touch(key)

    def forget(self, key: str) -> None:
        for kept in (self._ours, self._written, self._repaid_at):
            kept.pop(key, None)

    async def publish(self, step: Step, status: Status, has_crd: bool) -> bool:
        """False if it has to wait: what changes all the time is reported on only now and then."""
        key, previous, manifest = step.key, step.assessment.previous, status.manifest()
        budget = NEWS_BUDGET if is_news(previous, status) else REPORT_BUDGET
        wait = budget.wait(self._repaid_at.get(key, 0), time.monotonic())
        if wait and status != self.stored(key):
            self._cache.touch(key, wait, REPORT)
            return False
        self._written[key] = packed = _pack(manifest)
        try:
            if has_crd:
                await self._store(step, manifest, packed)
        except (Conflict, NotFound):
            found = await self._api.get(CREDENTIAL_HEALTHS, *key.split("/"))
            self._stored.pop(key, None)
            if found:
                self.put(found)
            raise
        self._ours[key] = packed
        for event in transitions(previous, status):
            uid = self._stored[key].uid if key in self._stored else None
            about = {"namespace": step.subject.namespace, "name": step.subject.name, "uid": uid}
            await post_event(self._api, _TYPE | about, event)
        return True

    async def withdraw(self, key: str) -> None:
        if key in self._stored:
            await self._api.delete(CREDENTIAL_HEALTHS, *key.split("/"))
            self._stored.pop(key, None)

    async def _store(self, step: Step, status: Manifest, packed: str) -> None:
        subject, spec, settings = step.subject, spec_of(step.subject), self._settings
        place = {"namespace": subject.namespace, "name": subject.name}
        stamps = dict(zip(_STAMPS, (settings.stamp, settings.mode), strict=True))
        if (stored := self._stored.get(step.key)) is None:
            body = {**_TYPE, "metadata": {**place, "annotations": stamps}, "spec": spec}
            self.put(await self._api.create(CREDENTIAL_HEALTHS, body))
        elif stored.claim != (subject.name, spec.get("clusterName"), settings.stamp, settings.mode):
            metadata = {"annotations": stamps, "resourceVersion": stored.resource_version}
            patch = {"metadata": metadata, "spec": {"clusterName": None, **spec}}
            self.put(await self._api.patch(CREDENTIAL_HEALTHS, subject.namespace, subject.name, patch))
        if (stored := self._stored.get(step.key)) and stored.status != packed:
            metadata = {**place, "resourceVersion": stored.resource_version}
            body = {**_TYPE, "metadata": metadata, "spec": spec, "status": status}
            written = await self._api.update(CREDENTIAL_HEALTHS, body, "status")
            # An older CRD drops the fields that it lacks, and writing them again would not help.
            is_superseded = step.key in self._stored and is_older(
                written, self._stored[step.key].resource_version
            )
            self.put(written | {"status": status}, is_fresh=not is_superseded)
            repaid_at = self._repaid_at.get(step.key, 0)
            self._repaid_at[step.key] = REPORT_BUDGET.spend(repaid_at, time.monotonic())
