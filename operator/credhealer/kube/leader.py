"""Leader election on a Lease, with no reliance on two machines' clocks agreeing.

A standby waits a whole lease duration from when it saw the last renewal. The leader may write for
only two thirds of one from when it sent that renewal, so it has stopped before another starts.
"""

import asyncio
import contextlib
import logging
import math
import socket
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime

from credhealer.kube.client import Api
from credhealer.kube.errors import Conflict, KubeError
from credhealer.kube.resources import LEASES, Manifest

log = logging.getLogger(__name__)


def lease_name(install_name: str) -> str:
    return f"{install_name}-leader"


class Election:
    def __init__(self, api: Api, namespace: str, name: str, duration: float) -> None:
        self.on_elected: Callable[[], None] = lambda: None
        self._api, self._namespace, self._name, self._duration = api, namespace, name, duration
        self.identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._lease: Manifest | None = None
        self._unchanged_since = self._may_write_until = 0.0
        self._trouble: str | None = None
        self._outdated = True
        self._terms = 0
        self.annotations: dict[str, str] = {}  # that this replica puts on the Lease from the moment it leads
        self._unsaved: dict[str, str] = {}

    def __str__(self) -> str:
        return f"the Lease {self._namespace}/{self._name}"

    def may_write_for(self) -> float:
        return self._may_write_until - time.monotonic()

    @property
    def leading(self) -> bool:
        return self.may_write_for() > 0

    @property
    def term(self) -> int | None:
        """Counts this replica's spells as leader, however short the gap between them. None on standby."""
        return self._terms if self.leading else None

    @property
    def healthy(self) -> bool:
        return self._lease is not None and not self._trouble

    @property
    def lease_uid(self) -> str:
        """The UID of the Lease, or "" while there is none."""
        return str((self._lease or {}).get("metadata", {}).get("uid", ""))

    def recall(self, annotation: str) -> str:
        """Returns a value that this or an earlier leader stored on the Lease with `remember`."""
        saved = (self._lease or {}).get("metadata", {}).get("annotations", {})
        return str(self._unsaved.get(annotation, saved.get(annotation, "")))

    def remember(self, annotation: str, value: str) -> None:
        """Stores a value on the Lease with the next renewal."""
        self._unsaved[annotation] = value

    async def run(self) -> None:
        while True:
            try:
                # Room for another try before the right to write runs out.
                async with asyncio.timeout(self._duration / 3):
                    await self._take_turn()
                self._trouble = None
            except Conflict:
                self._outdated = True
            except (KubeError, TimeoutError) as error:
                trouble = str(error) or "The API server did not answer in time."
                if trouble != self._trouble:
                    log.warning("cannot use %s; its namespace must exist. %s", self, trouble)
                self._trouble = trouble
            await asyncio.sleep(self._duration / (8 if self.leading else 15))

    async def resign(self) -> None:
        """Lets a standby take over at once. Call it only when all writing has stopped."""
        if not self.leading:
            return
        self._may_write_until = 0
        with contextlib.suppress(KubeError, TimeoutError):
            async with asyncio.timeout(2):  # well inside any grace period
                lease = await self._api.get(LEASES, self._namespace, self._name)
                if lease and lease["spec"].get("holderIdentity") == self.identity:
                    await self._api.update(LEASES, {**lease, "spec": {**lease["spec"], "holderIdentity": ""}})

    async def _take_turn(self) -> None:
        if not self.leading or self._outdated or self._trouble:
            await self._look()
        spec = (self._lease or {}).get("spec", {})
        holder = spec.get("holderIdentity")
        if holder and holder != self.identity:
            self._may_write_until = 0
            self._unsaved.clear()
            if time.monotonic() - self._unchanged_since < spec.get("leaseDurationSeconds", self._duration):
                return
        sent = time.monotonic()
        lease = self._claim(spec)
        exists = "resourceVersion" in lease["metadata"]
        self._lease = await (self._api.update if exists else self._api.create)(LEASES, lease)
        if not self.leading:
            self._terms += 1
            self.on_elected()
        self._may_write_until = sent + self._duration * 2 / 3

    async def _look(self) -> None:
        lease = await self._api.get(LEASES, self._namespace, self._name)
        self._outdated = False
        if lease is None and self._lease is not None:
            # Deleted by hand: its holder does not know yet, and is owed the same wait.
            self._lease["metadata"] = {"annotations": self._lease["metadata"].get("annotations", {})}
            return
        if lease is None or self._lease is None or lease["spec"] != self._lease["spec"]:
            self._unchanged_since = time.monotonic()
        self._lease = lease

    def _claim(self, spec: Manifest) -> Manifest:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {**spec, "renewTime": now, "leaseDurationSeconds": math.ceil(self._duration)}
        if spec.get("holderIdentity") != self.identity:
            transitions = spec.get("leaseTransitions", -1) + 1
            spec |= {"holderIdentity": self.identity, "acquireTime": now, "leaseTransitions": transitions}
        metadata = {
            **(self._lease or {}).get("metadata", {}),
            "namespace": self._namespace,
            "name": self._name,
        }
        metadata["annotations"] = {**metadata.get("annotations", {}), **self.annotations, **self._unsaved}
        return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}
