"""Each credential's Secret and Cluster, as facts. Watches and our own writes put them in."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from credhealer.controller.state.queue import ACT, WorkQueue
from credhealer.core.api.metadata import key_of
from credhealer.core.facts import ClusterFacts, Subject
from credhealer.core.kubeconfig.address import is_loopback
from credhealer.core.producers import is_for_people
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import secret_facts
from credhealer.kube.client import Api
from credhealer.kube.resources import SECRETS, Manifest, is_older

# Of kubeconfigs that wait for their write: about 5,000 of EKS's. Past that, each is fetched again.
_MOST_TEXT = 16 * 1024 * 1024


class Cached(NamedTuple):
    """Replaced at each change, so that a step can tell that it was overtaken."""

    subject: Subject
    is_doubted: bool = False  # the Secret must be fetched before anything is concluded

    @property
    def selector(self) -> str | None:
        """Of the watch that shows its Secret. Without one, that is missing or unlabelled, and is polled."""
        return self.subject.secret.selector if self.subject.secret else None

    @property
    def in_scope(self) -> bool:
        return bool(self.subject.cluster or (self.selector and not is_for_people(self.subject)))


class CredentialCache:
    def __init__(self, api: Api, queue: WorkQueue) -> None:
        self.credentials: dict[str, Cached] = {}
        # Told of every version, with the one before, since a step sees only the latest.
        self.listeners: list[Callable[[str, Subject, Subject], None]] = []
        self._api, self._queue, self._on_loopback = api, queue, is_loopback(api.server)
        self._texts: dict[str, bytes] = {}
        self._text_size = 0

    def ensure(self, key: str) -> Cached:
        """A report or a mirror may be all that is left of a credential."""
        if key not in self.credentials:
            namespace, _, name = key.partition("/")
            subject = Subject(sys.intern(namespace), name, None, None, None, self._on_loopback)
            self.credentials[sys.intern(key)] = Cached(subject)
        return self.credentials[key]

    def touch(self, key: str, after: float = 0, stage: int = ACT) -> None:
        """Queues a known credential, behind those that expire sooner."""
        if cached := self.credentials.get(key):
            credential = cached.subject.credential
            self._queue.add_after(after, key, credential.validity.end if credential else None, stage)

    def forget(self, key: str) -> None:
        del self.credentials[key]
        self.take_text(key)
        self._queue.set_alarm(key, None)

    def put_secret(self, manifest: Manifest) -> None:
        key = key_of(manifest)
        known = self.ensure(key).subject.secret
        if known and is_older(manifest, known.resource_version):
            # The watch lags behind our own request, or etcd was restored. Only the server knows which.
            self.doubt(key)
        elif not known or known.resource_version != manifest["metadata"]["resourceVersion"]:
            if (text := self._read(key, manifest)) and self._text_size < _MOST_TEXT:
                self._texts[key] = text
                self._text_size += len(text)
            self.touch(key)

    def put_cluster(self, key: str, cluster: ClusterFacts | None) -> None:
        subject = self.ensure(key).subject
        if cluster != subject.cluster:
            self._replace(key, subject._replace(cluster=cluster))
            self.touch(key)
        # Whether a Secret without its label is a Cluster's decides under which key it is read.
        if not cluster or (
            not subject.cluster and subject.secret and subject.secret.cluster_label != cluster.name
        ):
            self.doubt(key)

    def doubt(self, key: str, after: float = 0) -> None:
        if cached := self.credentials.get(key):
            self.credentials[key] = cached._replace(is_doubted=True)
            self.touch(key, after)

    def take_text(self, key: str) -> bytes | None:
        """The kubeconfig is held only from its event until its step."""
        text = self._texts.pop(key, None)
        self._text_size -= len(text or b"")
        return text

    async def fetch(self, key: str) -> bytes | None:
        """Brings the Secret up to date, and returns its kubeconfig. A watch event meanwhile wins."""
        cached = self.credentials[key]
        manifest = await self._api.get(SECRETS, cached.subject.namespace, cached.subject.name)
        if self.credentials[key] is not cached:
            return self.take_text(key)
        self.credentials[key] = cached._replace(is_doubted=False)
        return self._read(key, manifest)

    def _read(self, key: str, manifest: Manifest | None) -> bytes | None:
        subject = self.credentials[key].subject
        facts = inspection = kubeconfig = None
        if manifest:
            facts = secret_facts(manifest, of_cluster=subject.cluster is not None)
            inspection, kubeconfig = inspect_secret(manifest, of_cluster=subject.cluster is not None)
        self.take_text(key)
        self._replace(key, subject._replace(secret=facts, inspection=inspection))
        return kubeconfig.raw if kubeconfig else None

    def _replace(self, key: str, subject: Subject) -> None:
        before = self.credentials[key]
        self.credentials[key] = before._replace(subject=subject)
        for listener in self.listeners:
            listener(key, before.subject, subject)
