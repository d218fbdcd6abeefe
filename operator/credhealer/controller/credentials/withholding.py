"""Tells the agents to stop keeping a token file that a copy would send to another server.

An agent sees for itself the copies that it watches. For the others the operator makes a marker: an empty
Secret beside the source, because Secrets are all that an agent watches, and the source must not be changed.
"""

import hashlib
import logging

from credhealer.controller.settings import Settings
from credhealer.controller.state.step import Step
from credhealer.core import names
from credhealer.core.api.metadata import label
from credhealer.core.consumers.reads import digest
from credhealer.core.health import copies
from credhealer.kube.client import APPLY_PATCH, Api
from credhealer.kube.resources import SECRETS

log = logging.getLogger(__name__)


class Withholding:
    def __init__(self, api: Api, settings: Settings) -> None:
        self._api, self._observe = api, settings.observe

    async def reconcile(self, step: Step) -> None:
        """Keeps the marker for as long as the Secret has a redirected copy. Raises KubeError."""
        source, file = step.subject.secret, copies.own_file(step.subject)
        is_needed = any(copy.is_redirected for copy in step.subject.copies)
        was_needed = any(copy.is_redirected for copy in copies.recalled(step.assessment.previous).values())
        if self._observe or not (source and (is_needed or was_needed)):
            return
        name = f"credhealer-withhold-{hashlib.sha256(source.name.encode()).hexdigest()[:16]}"
        found = await self._api.get(SECRETS, source.namespace, name)
        withheld = found and label(found, names.WITHHOLD_LABEL)
        if found and withheld and not is_needed:
            await self._api.delete(SECRETS, source.namespace, name, found["metadata"]["resourceVersion"])
        elif is_needed and file and withheld != digest(file).hex():
            owner = {"apiVersion": "v1", "kind": "Secret", "name": source.name, "uid": source.uid}
            metadata = {"name": name, "labels": {names.WITHHOLD_LABEL: digest(file).hex()}}
            marker = {
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": metadata | {"ownerReferences": [owner]},
            }
            await self._api.patch(SECRETS, source.namespace, name, marker, style=APPLY_PATCH)
            log.warning("told the agents to withdraw the token file of %s, which a copy redirects", step.key)
