"""Stand-ins for the producers that a link gets in the way of: they apply, watch, or write in a loop."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import urllib3

from e2e.local import manifests
from e2e.local.api import ApiError
from e2e.local.manifests import Manifest, encode, secret_value
from e2e.local.provider import MANAGER, Provider

_POLL = 0.02


@dataclass
class Applier(Provider):
    """Writes by server-side apply, without force. A conflict is counted, and the token is lost."""

    conflicts: int = 0
    stored: int = 0  # the revisions that its writes made, after the first
    _metadata: Manifest = field(default_factory=dict)
    _version: str = ""

    def create(self, cluster: bool = True, **metadata: Any) -> Self:
        usual = manifests.control_plane_owner(self.name, "AzureASOManagedControlPlane")
        owners = metadata.setdefault("ownerReferences", [self.owner or usual])
        self.owner, self._metadata = owners[0] if owners else usual, metadata
        self.rotate()
        self.stored = 0
        if cluster:
            self.api.create(self.cluster())
        return self

    def rotate(self, token: str | None = None) -> str:
        token = token or self.issue(self.lifetime)
        before = self.api.find("Secret", self.namespace, self.secret_name)
        try:
            written = self.api.apply(self._wanted(token), MANAGER)
        except ApiError as error:
            if error.status != 409:
                raise
            self.conflicts += 1
        else:
            self.stored += written != before
            self._note(token, written)
        return token

    def dry_run(self, token: str) -> bytes:
        """Returns the kubeconfig that a rotation to that token would store."""
        return secret_value(self.api.apply(self._wanted(token), MANAGER, dryRun="All"))

    def _wanted(self, token: str) -> Manifest:
        return manifests.cluster_secret(self.namespace, self.name, self._kubeconfig(token), **self._metadata)


@dataclass
class Watcher(Provider):
    """While it is entered, it answers each new revision that is not what it wants with an update."""

    conflicts: int = 0
    stored: int = 0  # the revisions that its writes made, after the first
    stamp: Callable[[], str] | None = None  # for an annotation that it sets in each update
    mints_after: float | None = None  # if set, it answers with a new token, after that many seconds
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _stopping: threading.Event = field(default_factory=threading.Event)

    def rotate(self, token: str | None = None) -> str:
        token = token or self.issue(self.lifetime)
        with self._lock:
            while not (written := self._update(self.secret(), token)):
                continue
            self._note(token, written)
        return token

    def _update(self, secret: Manifest, token: str) -> Manifest | None:
        wanted = secret | {"data": {key: encode(value) for key, value in self._new_data(token).items()}}
        if self.stamp:
            wanted["metadata"] = secret["metadata"] | {"annotations": {"written": self.stamp()}}
        try:
            written = self.api.update(wanted, fieldManager=MANAGER)
        except ApiError as error:
            if error.status != 409:
                raise
            self.conflicts += 1
            return None
        self.stored += written["metadata"]["resourceVersion"] != secret["metadata"]["resourceVersion"]
        return written

    def _answer(self, secret: Manifest) -> None:
        if self.mints_after is None:
            self._update(secret, self.token)
        elif not self._stopping.wait(self.mints_after):
            token = self.issue(self.lifetime)
            if written := self._update(secret, token):
                self._note(token, written)

    def _follow(self) -> None:
        answered = None
        while not self._stopping.wait(_POLL):
            with self._lock:
                try:
                    secret = self.secret()
                    if secret != answered and secret_value(secret) != self._kubeconfig(self.token):
                        self._answer(secret)
                    answered = secret
                except (ApiError, urllib3.exceptions.HTTPError):
                    continue  # like a controller, it looks again

    def __enter__(self) -> Self:
        self._stopping.clear()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()


@dataclass
class Looper(Watcher):
    """While it is entered, it loops: it reads its Secret, works, writes a new token, and rests."""

    work: float = 0
    rest: float = 0
    on_write: Callable[[bytes], None] = lambda _: None  # gets each kubeconfig as it was stored

    def _follow(self) -> None:
        while not self._stopping.wait(self.rest):
            secret, token = self.secret(), self.issue(self.lifetime)
            if not self._stopping.wait(self.work) and (written := self._update(secret, token)):
                self._note(token, written)
                self.on_write(self.written)
