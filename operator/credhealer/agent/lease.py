"""The Lease by which an agent tells the operator that its files are current, and which are read."""

import hashlib
import os
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

from credhealer.agent.api import Api, Failure
from credhealer.agent.backoff import Backoff
from credhealer.agent.reads import ReadLog
from credhealer.agent.settings import Settings
from credhealer.agent.stream import Manifest
from credhealer.core import names

ANNOTATION_BYTES = 255 * 1024  # the API server allows an object 256 KiB


def lease_name(settings: Settings) -> str:
    """Returns the name of the agent's Lease. It is stable, so a restarted agent takes over its own Lease."""
    stable = settings.pod_name
    if not stable or len(stable) > 236:  # a name has at most 253 characters
        place = os.fsencode(f"{stable or os.uname().nodename}\0{settings.token_dir}")
        stable = hashlib.sha256(place).hexdigest()[:16]
    return f"credhealer-agent-{stable}"


class Lease:
    def __init__(
        self,
        settings: Settings,
        api: Api,
        reads: ReadLog | None = None,
        unserved: Callable[[], dict[str, str]] = dict,
    ) -> None:
        self._unserved = unserved
        self._settings = settings
        self._reads = reads
        self._api = api
        self._name = lease_name(settings)
        self._lock = threading.Lock()
        self._version: str | None = None
        self._released = False

    def keep(self, current: threading.Event) -> None:
        """Renews the Lease in an endless loop, pausing while the token files are not current."""
        backoff = Backoff("get, create and update the agent's Lease")
        while True:
            current.wait()
            try:
                with self._lock:
                    if not self._released:
                        self._renew()
            except Failure as failure:
                backoff.wait(failure)
            else:
                backoff.failures = 0
                time.sleep(self._settings.lease_interval)

    def release(self, *, only_if_unchanged: bool) -> None:
        """Deletes the Lease and stops renewing it.

        A watcher whose supervisor has died passes `only_if_unchanged`, to spare a Lease that a successor
        renewed.
        """
        with self._lock:
            self._released = True
            if only_if_unchanged and not self._version:
                return
            options = {"preconditions": {"resourceVersion": self._version}} if only_if_unchanged else None
            try:
                self._api.call("DELETE", f"{self._collection()}/{self._name}", options)
            except Failure as failure:
                if failure.status not in (404, 409):
                    raise

    def _renew(self) -> None:
        path = f"{self._collection()}/{self._name}"
        if self._version:
            try:
                self._write("PUT", path)
                return
            except Failure as failure:
                if failure.status not in (404, 409):
                    raise
        try:
            found = self._api.call("GET", path)
        except Failure as failure:
            if failure.status != 404:
                raise
            self._version = None
            self._write("POST", self._collection())
        else:
            self._version = found["metadata"]["resourceVersion"]
            self._write("PUT", path)

    def _write(self, method: str, path: str) -> None:
        self._version = self._api.call(method, path, self._manifest())["metadata"]["resourceVersion"]

    def _collection(self) -> str:
        namespace = self._settings.own_namespace or self._api.login.get().namespace
        return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"

    def _manifest(self) -> Manifest:
        settings = self._settings
        metadata: Manifest = {
            "name": self._name,
            "resourceVersion": self._version,
            "labels": {names.AGENT_LABEL: "true"},
            "annotations": {
                names.AGENT_TOKEN_DIR_ANNOTATION: settings.token_dir,
                names.AGENT_NAMESPACES_ANNOTATION: ",".join(settings.namespaces) or names.ALL_NAMESPACES,
                **self._unserved(),
            },
        }
        room = ANNOTATION_BYTES - sum(map(len, metadata["annotations"].values()))
        if self._reads and (seen := self._reads.report()) and len(seen) <= room:
            metadata["annotations"][names.AGENT_READS_ANNOTATION] = seen
        if settings.pod_name and settings.pod_uid:
            pod = {"apiVersion": "v1", "kind": "Pod", "name": settings.pod_name, "uid": settings.pod_uid}
            metadata["ownerReferences"] = [pod]
        return {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": metadata,
            "spec": {
                "holderIdentity": settings.pod_name or os.uname().nodename,
                "renewTime": datetime.fromtimestamp(time.time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            },
        }
