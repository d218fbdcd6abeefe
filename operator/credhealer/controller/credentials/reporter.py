"""Keeps each CredentialHealth equal to its verdict, and tells of transitions in Events and the log."""

import logging
import time

from credhealer.controller.credentials.cache import Fleet
from credhealer.controller.entry import Entry, pack
from credhealer.controller.settings import Settings
from credhealer.core import names
from credhealer.core.facts import Subject
from credhealer.core.health.events import change_needing_reconnect, is_news, transitions
from credhealer.core.models import Status, spec_of
from credhealer.core.writes.budget import NEWS_BUDGET, REPORT_BUDGET
from credhealer.kube.client import Api
from credhealer.kube.errors import Conflict, NotFound
from credhealer.kube.events import post_event
from credhealer.kube.resources import CREDENTIAL_HEALTHS, Manifest

log = logging.getLogger(__name__)

_TYPE = {"apiVersion": names.API_VERSION, "kind": names.KIND}


class Reporter:
    def __init__(self, api: Api, fleet: Fleet, settings: Settings) -> None:
        self._api, self._fleet, self._settings = api, fleet, settings

    def wait(self, entry: Entry, previous: Status | None, status: Status) -> float:
        """A Secret that changes all the time is reported on only now and then."""
        now = time.monotonic()
        wait = REPORT_BUDGET.wait(entry.reports_repaid_at, now)
        if not wait or status == previous:
            return 0
        return NEWS_BUDGET.wait(entry.reports_repaid_at, now) if is_news(previous, status) else wait

    async def publish(
        self, entry: Entry, subject: Subject, previous: Status | None, status: Status, has_crd: bool
    ) -> None:
        manifest = status.manifest()
        packed = pack(manifest)
        if has_crd:
            entry.status_in_flight = packed
            try:
                await self._store(entry, subject, manifest, packed)
            except (Conflict, NotFound):
                await self._fetch(entry)
                raise
            finally:
                entry.status_in_flight = None
        entry.status = entry.health.status if entry.health and entry.health.status == packed else packed
        if change := change_needing_reconnect(previous, status):
            counts = entry.other_changes = entry.other_changes or {}
            counts[change] = counts.get(change, 0) + 1
        for event in transitions(previous, status):
            log.log(
                logging.INFO if event.type == "Normal" else logging.WARNING,
                "%s: %s",
                entry.key,
                event.message,
            )
            if entry.health:
                about = {
                    **_TYPE,
                    "namespace": subject.namespace,
                    "name": subject.name,
                    "uid": entry.health.uid,
                }
                await post_event(self._api, about, event)

    async def withdraw(self, entry: Entry) -> None:
        if entry.health:
            await self._api.delete(CREDENTIAL_HEALTHS, entry.namespace, entry.name)
            entry.health = None

    async def _store(self, entry: Entry, subject: Subject, status: Manifest, packed: bytes) -> None:
        spec, settings = spec_of(subject), self._settings
        place = {"namespace": subject.namespace, "name": subject.name}
        stamps = {names.INSTALL_ANNOTATION: settings.stamp, names.MODE_ANNOTATION: settings.mode}
        wanted = (subject.name, spec.get("clusterName"), settings.stamp, settings.mode)
        if (stored := entry.health) is None:
            body = {**_TYPE, "metadata": {**place, "annotations": stamps}, "spec": spec}
            self._fleet.put_health(await self._api.create(CREDENTIAL_HEALTHS, body))
        elif stored.claims != wanted:
            metadata = {"annotations": stamps, "resourceVersion": stored.resource_version}
            patch = {"metadata": metadata, "spec": {"clusterName": None, **spec}}
            self._fleet.put_health(
                await self._api.patch(CREDENTIAL_HEALTHS, subject.namespace, subject.name, patch)
            )
        if (stored := entry.health) and stored.status != packed:
            metadata = {**place, "resourceVersion": stored.resource_version}
            body = {**_TYPE, "metadata": metadata, "spec": spec, "status": status}
            self._fleet.put_health(await self._api.update(CREDENTIAL_HEALTHS, body, "status"))
            entry.reports_repaid_at = REPORT_BUDGET.spend(entry.reports_repaid_at, time.monotonic())

    async def _fetch(self, entry: Entry) -> None:
        if found := await self._api.get(CREDENTIAL_HEALTHS, entry.namespace, entry.name):
            self._fleet.put_health(found, fetched=True)
        else:
            entry.health = None
