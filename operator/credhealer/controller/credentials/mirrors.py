"""Creates, updates and deletes mirrors, and says how each stands."""

import logging
import time

from credhealer.controller.credentials.cache import Fleet
from credhealer.controller.entry import Entry
from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import SecretFacts
from credhealer.core.kubeconfig import parse
from credhealer.core.models import Verdict
from credhealer.core.writes.budget import Budget
from credhealer.core.writes.mirror import content_digest, is_our_mirror, mirror_data, mirror_manifest
from credhealer.kube.client import Api
from credhealer.kube.errors import Conflict, NotFound
from credhealer.kube.resources import SECRETS, Manifest

log = logging.getLogger(__name__)


def _kept(name: str, is_contested: bool) -> Verdict:
    if is_contested:
        message = f"Something changes {name} as fast as it is put right. Exempt it from that controller."
        return Verdict(False, Reason.CONTESTED, message)
    return Verdict(True, Reason.CURRENT, f"{name} is current. Its readers depend on the operator being up.")


class Mirrors:
    def __init__(self, api: Api, fleet: Fleet, budget: Budget, observe: bool) -> None:
        self._api, self._fleet, self._budget, self._observe = api, fleet, budget, observe

    def wait(self, entry: Entry) -> float:
        """Until an edit by somebody else may be undone again. A change in the source never waits."""
        return self._budget.wait(entry.mirror_repaid_at, time.monotonic())

    def standing(self, entry: Entry, is_broken: bool) -> Verdict | None:
        """The verdict on a mirror that is wanted, or None if it must be written first."""
        name = entry.name + names.MIRROR_SUFFIX
        if self._observe:
            return Verdict(
                False, Reason.OBSERVE_ONLY, f"The operator only observes. Set its mode to heal to get {name}."
            )
        if len(name) > names.LONGEST_NAME:
            return Verdict(
                False, Reason.NAME_TOO_LONG, "The mirror's name would be too long. Shorten the Secret's."
            )
        if not (is_broken or entry.credential):
            return Verdict(
                None, Reason.SOURCE_NOT_READY, f"There is no source yet (see Ready). {name} follows it."
            )
        if is_broken:
            state = "keeps its last good content" if entry.mirror else "is made once that is mended"
            return Verdict(
                False, Reason.SOURCE_NOT_READY, f"The source is not usable (see Ready). {name} {state}."
            )
        is_right = entry.mirror and entry.mirror.digest == entry.mirror_digest
        is_contested = self.wait(entry) > 0
        if is_right or (entry.mirror_digest and is_contested):
            return _kept(name, is_contested)
        return None

    async def write(self, entry: Entry, source: SecretFacts, raw: bytes) -> Verdict:
        """Raises CannotEdit."""
        wanted = mirror_manifest(source, mirror_data(parse(raw)))
        name, digest = wanted["metadata"]["name"], content_digest(wanted)
        is_repair, entry.mirror_digest = entry.mirror_digest == digest, digest
        if entry.mirror is None and (found := await self._api.get(SECRETS, source.namespace, name)):
            if not is_our_mirror(found):
                message = f"A Secret {name} exists that credhealer did not make. Rename or delete it."
                return Verdict(False, Reason.NAME_TAKEN, message)
            self._fleet.put_mirror(found, fetched=True)
        if entry.mirror is None or entry.mirror.digest != digest:
            try:
                self._fleet.put_mirror(await self._store(entry, wanted))
            except (Conflict, NotFound):
                entry.mirror = None  # the next try looks at it afresh
                raise
            if is_repair:
                entry.mirror_repaid_at = self._budget.spend(entry.mirror_repaid_at, time.monotonic())
            log.debug("wrote the mirror of %s", entry.key)
        return _kept(name, is_contested=self.wait(entry) > 0)

    async def delete(self, entry: Entry) -> None:
        if entry.mirror is None or self._observe:
            return
        name = entry.name + names.MIRROR_SUFFIX
        # Looked at again, because a Secret that is somebody else's by now must not go.
        found = await self._api.get(SECRETS, entry.namespace, name)
        if found and is_our_mirror(found):
            await self._api.delete(SECRETS, entry.namespace, name, found["metadata"]["resourceVersion"])
            log.info("deleted the mirror of %s", entry.key)
        entry.mirror = None

    async def _store(self, entry: Entry, wanted: Manifest) -> Manifest:
        if entry.mirror and entry.mirror.immutable:
            await self.delete(entry)
        if entry.mirror is None:
            return await self._api.create(SECRETS, wanted)
        patch = {
            "metadata": {**wanted["metadata"], "resourceVersion": entry.mirror.resource_version},
            "data": dict.fromkeys(entry.mirror.keys) | wanted["data"],
        }
        return await self._api.patch(SECRETS, entry.namespace, wanted["metadata"]["name"], patch)
