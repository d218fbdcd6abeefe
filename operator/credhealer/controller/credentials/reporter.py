"""Keeps each CredentialHealth equal to its verdict, and tells of transitions in Events and the log."""

import json
import logging
import sys
import time
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import ValidationError

from credhealer.controller.settings import Settings
from credhealer.controller.state.cache import CredentialCache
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

log = logging.getLogger(__name__)

_TYPE = {"apiVersion": names.API_VERSION, "kind": names.KIND}


def _pack(status: Manifest | None) -> str:
    """A status in the form in which it is kept and compared: a fraction of the size of its objects."""
    return json.dumps(status or {}, sort_keys=True, separators=(",", ":"))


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


@dataclass(slots=True)
class _Ours:
    status: str | None = None  # it outranks what is stored, after an edit by hand
    in_flight: str | None = None
    repaid_at: float = 0


class Reporter:
    def __init__(self, api: Api, settings: Settings, cache: CredentialCache) -> None:
        self._api, self._settings, self._cache = api, settings, cache
        self._stored: dict[str, _Stored] = {}
        self._ours: dict[str, _Ours] = {}

    def claim(self, key: str) -> Claim | None:
        """None if there is no CredentialHealth."""
        return self._stored[key].claim if key in self._stored else None

    def previous(self, key: str) -> Status | None:
        packed = self._ours.get(key, _Ours()).status or (key in self._stored and self._stored[key].status)
        try:
            return Status.model_validate_json(packed) if packed and packed != "{}" else None
        except ValidationError:
            return None

    def put(self, manifest: Manifest) -> None:
        key, metadata, spec = key_of(manifest), manifest["metadata"], manifest.get("spec") or {}
        before, version = self._stored.get(key), metadata["resourceVersion"]
        if before and (version == before.resource_version or is_older(manifest, before.resource_version)):
            return
        stamps = (
            annotation(manifest, name, None) for name in (names.INSTALL_ANNOTATION, names.MODE_ANNOTATION)
        )
        claim = Claim(spec.get("secretName"), spec.get("clusterName"), *(s and sys.intern(s) for s in stamps))
        status, ours = _pack(manifest.get("status")), self._ours.get(key, _Ours())
        own_text = next((text for text in (ours.in_flight, ours.status) if text == status), None)
        self._stored[key] = _Stored(metadata["uid"], version, claim, own_text or status)
        self._cache.ensure(key)
        if not (own_text and before and before.claim == claim):
            self._cache.touch(key)

    def remove(self, key: str) -> None:
        if self._stored.pop(key, None):
            self._cache.touch(key)

    def forget(self, key: str) -> None:
        self._ours.pop(key, None)

    def wait(self, step: Step, status: Status) -> float:
        """A Secret that changes all the time is reported on only now and then."""
        previous, repaid_at = step.assessment.previous, self._ours.get(step.key, _Ours()).repaid_at
        budget = NEWS_BUDGET if is_news(previous, status) else REPORT_BUDGET
        return 0 if status == previous else budget.wait(repaid_at, time.monotonic())

    async def publish(self, step: Step, status: Status, has_crd: bool) -> None:
        key, manifest, ours = step.key, status.manifest(), self._ours.setdefault(step.key, _Ours())
        packed = ours.in_flight = _pack(manifest)
        try:
            if has_crd:
                await self._store(step, manifest, ours)
        except (Conflict, NotFound):
            found = await self._api.get(CREDENTIAL_HEALTHS, *key.split("/"))
            self._stored.pop(key, None)  # after a restore of etcd, what was found is older
            if found:
                self.put(found)
            raise
        finally:
            ours.in_flight = None
        stored = self._stored.get(key)
        ours.status = stored.status if stored and stored.status == packed else packed
        for event in transitions(step.assessment.previous, status):
            log.log(logging.INFO if event.type == "Normal" else logging.WARNING, "%s: %s", key, event.message)
            if stored:
                about = {"namespace": step.subject.namespace, "name": step.subject.name, "uid": stored.uid}
                await post_event(self._api, _TYPE | about, event)

    async def withdraw(self, key: str) -> None:
        if key in self._stored:
            await self._api.delete(CREDENTIAL_HEALTHS, *key.split("/"))
            self._stored.pop(key, None)

    async def _store(self, step: Step, status: Manifest, ours: _Ours) -> None:
        subject, spec, settings = step.subject, spec_of(step.subject), self._settings
        place = {"namespace": subject.namespace, "name": subject.name}
        stamps = {names.INSTALL_ANNOTATION: settings.stamp, names.MODE_ANNOTATION: settings.mode}
        if (stored := self._stored.get(step.key)) is None:
            body = {**_TYPE, "metadata": {**place, "annotations": stamps}, "spec": spec}
            self.put(await self._api.create(CREDENTIAL_HEALTHS, body))
        elif stored.claim != (subject.name, spec.get("clusterName"), settings.stamp, settings.mode):
            metadata = {"annotations": stamps, "resourceVersion": stored.resource_version}
            patch = {"metadata": metadata, "spec": {"clusterName": None, **spec}}
            self.put(await self._api.patch(CREDENTIAL_HEALTHS, subject.namespace, subject.name, patch))
        if (stored := self._stored.get(step.key)) and stored.status != ours.in_flight:
            metadata = {**place, "resourceVersion": stored.resource_version}
            body = {**_TYPE, "metadata": metadata, "spec": spec, "status": status}
            self.put(await self._api.update(CREDENTIAL_HEALTHS, body, "status"))
            ours.repaid_at = REPORT_BUDGET.spend(ours.repaid_at, time.monotonic())
