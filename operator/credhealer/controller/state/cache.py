"""Each credential's Secret and Cluster, as facts. Watches and our own writes put them in."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from credhealer.controller.state.allowance import Allowances
from credhealer.controller.state.queue import ACT, WorkQueue
from credhealer.controller.state.uses import Uses
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.facts import ClusterFacts, Subject
from credhealer.core.kubeconfig.address import is_loopback
from credhealer.core.producers import is_for_people
from credhealer.core.sources import cluster_api
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import by_content, is_exempt, may_be_discovered, secret_facts
from credhealer.kube.client import Api
from credhealer.kube.resources import SECRETS, Manifest, is_older

# Of kubeconfigs that wait for their write: about 5,000 of EKS's. Past that, each is fetched again.
_MOST_TEXT = 16 * 1024 * 1024


class Cached(NamedTuple):
    """Replaced at each change, so that a step can tell that it was overtaken."""

    subject: Subject
    may_discover: bool
    is_doubted: bool = False  # the Secret must be fetched before anything is concluded
    is_sighted: bool = False  # and a watch has shown that it may hold a credential
    weight: int = 0  # how much of its namespace's allowance it uses

    @property
    def selector(self) -> str | None:
        """Of the watch that shows its whole Secret. With none, that is missing, unlabelled or discovered."""
        return self.subject.secret.selector if self.subject.secret else None

    @property
    def is_discoverable(self) -> bool:
        return self.subject.secret.is_discovered if self.subject.secret else self.subject.is_named

    @property
    def in_scope(self) -> bool:
        is_labelled = self.selector and not is_for_people(self.subject)
        return bool(self.subject.cluster or is_labelled or (self.may_discover and self.is_discoverable))


class CredentialCache:
    def __init__(self, api: Api, queue: WorkQueue, uses: Uses, discover: bool) -> None:
        self.credentials: dict[str, Cached] = {}
        self.uses, self._discover = uses, discover
        self._authorities: dict[str, tuple[bytes, ...]] = {}  # by the key of the kubeconfig that they are for
        # Told of every version, with the one before, since a step sees only the latest.
        self.listeners: list[Callable[[str, Subject, Subject], None]] = []
        self._api, self._queue, self._on_loopback = api, queue, is_loopback(api.server)
        self._texts: dict[str, bytes] = {}
        self._text_size = 0
        self._allowances = Allowances()

    def ensure(self, key: str) -> Cached | None:
        """Returns the credential's record, which is made if need be. None if its namespace has no room."""
        namespace, _, name = key.partition("/")
        if key not in self.credentials and self._allowances.add_report(namespace):
            subject = Subject(sys.intern(namespace), name, None, None, None, self._on_loopback)
            subject = subject._replace(uses=self.uses.of(key), authorities=self._authorities.get(key, ()))
            self.credentials[sys.intern(key)] = Cached(subject, self._discover)
        return self.credentials.get(key)

    def touch(self, key: str, after: float = 0, stage: int = ACT) -> None:
        """Queues a known credential, behind those that expire sooner."""
        if cached := self.credentials.get(key):
            credential = cached.subject.credential
            self._queue.add_after(after, key, credential.validity.end if credential else None, stage)

    def forget(self, key: str) -> None:
        cached = self.credentials.pop(key)
        self._allowances.remove_report(cached.subject.namespace, cached.weight)
        self.take_text(key)
        self._queue.set_alarm(key, None)
        self.touch(key + names.MIRROR_SUFFIX)

    def is_coming_mirror(self, key: str) -> bool:
        """A Secret that a reader misses, and that we are to make. Its source reports on it."""
        source, subject = (
            self.credentials.get(key.removesuffix(names.MIRROR_SUFFIX)),
            self.credentials[key].subject,
        )
        is_mirrored = source and source.subject is not subject and (source.subject.cluster or source.selector)
        return bool(is_mirrored and not (subject.secret or subject.cluster))

    def may_hold_credential(self, manifest: Manifest, is_gone: bool = False) -> bool:
        """By its metadata, or by the objects that name it."""
        if is_gone or not self._discover:
            return self._discover and key_of(manifest) in self.uses
        return not is_exempt(manifest) and (key_of(manifest) in self.uses or may_be_discovered(manifest))

    def notice(self, manifest: Manifest, is_gone: bool) -> None:
        """For a Secret that has no label of ours: it may be deleted, have lost one, or be another tool's."""
        key = key_of(manifest)
        is_sighted = self.may_hold_credential(manifest, is_gone)
        if cached := self.ensure(key) if is_sighted else self.credentials.get(key):
            known = cached.subject.secret
            if (
                is_gone
                or not known
                or known.selector
                or known.resource_version != manifest["metadata"]["resourceVersion"]
            ):
                # Metadata has no type, so it cannot take back what the watch on a type has shown.
                is_sighted |= cached.is_sighted and not is_gone
                self.credentials[key] = cached._replace(is_sighted=is_sighted)
                self.doubt(key)

    def follow_uses(self, named: str) -> None:
        if (self._discover and named in self.uses) or self.uses.has_strict_reader(named):
            self.ensure(named)
        for key in {named, named.removesuffix(names.MIRROR_SUFFIX)} & self.credentials.keys():
            before = self.credentials[key].subject
            after = before._replace(uses=self.uses.of(key))
            self._replace(key, after)
            # The Secret is read again only where readers ask for something else of it.
            is_alike = {use.reference for use in before.uses} == {use.reference for use in after.uses}
            (self.touch if is_alike or key != named else self.doubt)(key)

    def put_authorities(self, key: str, authorities: tuple[bytes, ...]) -> None:
        if self._authorities.pop(key, ()) != authorities and key in self.credentials:
            self._replace(key, self.credentials[key].subject._replace(authorities=authorities))
            self.touch(key)
        if authorities:
            self._authorities[key] = authorities

    def put_secret(self, manifest: Manifest) -> None:
        key = key_of(manifest)
        if not (cached := self.ensure(key)):
            return
        known = cached.subject.secret
        if known and is_older(manifest, known.resource_version):
            # The watch lags behind our own request, or etcd was restored. Only the server knows which.
            self.doubt(key)
        elif not known or known.resource_version != manifest["metadata"]["resourceVersion"]:
            if (text := self._read(key, manifest)) and self._text_size < _MOST_TEXT:
                self._texts[key] = text
                self._text_size += len(text)
            self.touch(key)

    def put_cluster(self, key: str, cluster: ClusterFacts | None) -> None:
        if not (cached := self.ensure(key)):
            return
        subject = cached.subject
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
        self.credentials[key] = cached._replace(is_doubted=False, is_sighted=False)
        return self._read(key, manifest)

    def _read(self, key: str, manifest: Manifest | None) -> bytes | None:
        subject = self.credentials[key].subject
        facts = inspection = kubeconfig = None
        if manifest:
            source = cluster_api.SOURCE if subject.cluster else by_content(manifest, subject.uses)
            facts = secret_facts(manifest, source, subject.uses)
            inspection, kubeconfig = inspect_secret(manifest, facts.source, subject.uses)
        inspection, weight = self._allowances.admit(
            subject.namespace, inspection, self.credentials[key].weight
        )
        self.credentials[key] = self.credentials[key]._replace(weight=weight)
        self.take_text(key)
        self._replace(key, subject._replace(secret=facts, inspection=inspection))
        return kubeconfig.raw if kubeconfig else None

    def _replace(self, key: str, subject: Subject) -> None:
        before = self.credentials[key]
        self.credentials[key] = before._replace(subject=subject)
        for listener in self.listeners:
            listener(key, before.subject, subject)
