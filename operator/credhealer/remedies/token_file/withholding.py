"""Tells the agents to stop keeping a token file that a copy would send to another server.

An agent sees for itself the copies that it watches. For the others the operator makes a marker: an empty
Secret beside the source, because Secrets are all that an agent watches, and the source must not be changed.
"""

import hashlib
import logging

from credhealer.controller.context import Context
from credhealer.controller.snapshot import Snapshot
from credhealer.core import names
from credhealer.core.api.metadata import label
from credhealer.kube.client import APPLY_PATCH
from credhealer.kube.resources import SECRETS
from credhealer.remedies.token_file.copies import rules as copies
from credhealer.remedies.token_file.usage.reads import digest

log = logging.getLogger(__name__)


async def sync_withhold_marker(context: Context, snapshot: Snapshot) -> None:
    """Keeps the marker for as long as the Secret has a redirected copy. Raises KubeError."""
    source, file = snapshot.subject.secret, copies.own_file(snapshot.subject)
    is_needed = any(copy.is_redirected for copy in snapshot.subject.copies)
    was_needed = any(copy.is_redirected for copy in copies.recalled(snapshot.assessment.previous).values())
    if not (source and (is_needed or was_needed)):
        return
    name = f"credhealer-withhold-{hashlib.sha256(source.name.encode()).hexdigest()[:16]}"
    found = await context.api.get(SECRETS, source.namespace, name)
    withheld = found and label(found, names.WITHHOLD_LABEL)
    if found and withheld and not is_needed:
        await context.api.delete(SECRETS, source.namespace, name, found["metadata"]["resourceVersion"])
    elif is_needed and file and withheld != digest(file).hex():
        owner = {"apiVersion": "v1", "kind": "Secret", "name": source.name, "uid": source.uid}
        metadata = {"name": name, "labels": {names.WITHHOLD_LABEL: digest(file).hex()}}
        marker = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata | {"ownerReferences": [owner]},
        }
        await context.api.patch(SECRETS, source.namespace, name, marker, style=APPLY_PATCH)
        log.warning("told the agents to withdraw the token file of %s, which a copy redirects", snapshot.key)
