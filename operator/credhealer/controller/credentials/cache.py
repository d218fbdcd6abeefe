"""The cache of every credential. Watches and our own writes put objects in, and it queues what changed."""

import sys
import time

from credhealer.controller.credentials.queue import WorkQueue
from credhealer.controller.entry import Entry, StoredHealth, StoredMirror, pack
from credhealer.controller.pending import PendingKubeconfigs
from credhealer.core import names
from credhealer.core.facts import CredentialFacts
from credhealer.core.health.history import History, advance
from credhealer.core.link import has_link
from credhealer.core.stencil import inspect_rotation, stencil_of
from credhealer.core.subjects import secret
from credhealer.core.subjects.cluster import cluster_facts, secret_name_of
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.kube.client import Api
from credhealer.kube.feed import key_of
from credhealer.kube.resources import SECRETS, Manifest, revision


def content_hash(uid: str, key: str | None, encoded: str | None) -> int:
    return hash((uid, key, encoded))


def _key_of_secret(cluster_key: str) -> str:
    namespace, _, name = cluster_key.partition("/")
    return f"{namespace}/{secret_name_of(name)}"


def _note_token(entry: Entry, before: CredentialFacts | None, written: float | None) -> None:
    if (credential := entry.credential) is None:
        return
    if before is None:
        # The server records a write to the second, so this is the least that its age can be.
        age = max(time.time() - (written or 0) - 1, 0)
        entry.pace.note_first_token(time.monotonic() - age)
    elif before.fingerprints.token != credential.fingerprints.token:
        entry.pace.note_new_token(time.monotonic())


def _is_older(manifest: Manifest, known_version: str) -> bool:
    return 0 < revision(manifest["metadata"]["resourceVersion"]) < revision(known_version)


def _inspect(entry: Entry, manifest: Manifest, uid: str) -> bytes | None:
    """Returns the kubeconfig's text, if it can be read."""
    of_cluster, stencil, last = entry.cluster is not None, entry.stencil, entry.inspection
    raw = secret.kubeconfig_bytes(manifest, of_cluster) if stencil else None
    if raw and stencil and last and (rotated := inspect_rotation(raw, uid, stencil, last)):
        entry.inspection, entry.has_link = rotated, stencil.has_link
        return raw
    entry.inspection, kubeconfig = inspect_secret(manifest, of_cluster)
    entry.has_link = kubeconfig is not None and has_link(kubeconfig)
    entry.stencil = stencil_of(kubeconfig, uid, entry.inspection) if kubeconfig else None
    return kubeconfig.raw if kubeconfig else None


class Fleet:
    def __init__(self, queue: WorkQueue) -> None:
        self.entries: dict[str, Entry] = {}
        self._queue = queue
        self.pending = PendingKubeconfigs()

    def touch(self, key: str) -> None:
        if entry := self.entries.get(key):
            self._queue.add(entry.key, entry.expiry)

    def forget(self, entry: Entry) -> None:
        del self.entries[entry.key]
        self.pending.drop(entry.key)
        self._queue.set_alarm(entry.key, None)

    def amend_history(self, entry: Entry, history: History) -> None:
        """A step that is under way has judged without it, and must not report."""
        entry.history = history
        entry.changes += 1
        self.touch(entry.key)

    def put_secret(self, manifest: Manifest) -> None:
        entry = self._entry(key_of(manifest))
        if entry.secret and entry.secret.resource_version == manifest["metadata"]["resourceVersion"]:
            return
        if entry.secret and _is_older(manifest, entry.secret.resource_version):
            # The watch lags behind our own request, or etcd was restored. Only the server knows which.
            self.doubt_secret(entry.key)
        elif self._take_in(entry, manifest):
            self.touch(entry.key)

    def doubt_secret(self, key: str) -> None:
        """A Secret that leaves a watch may be deleted, or only have lost a label."""
        if entry := self.entries.get(key):
            entry.must_fetch = True
            entry.changes += 1
            self.touch(key)

    async def fetch_secret(self, api: Api, entry: Entry) -> bytes | None:
        """Brings the entry up to date, and returns its kubeconfig's text. A watch event meanwhile wins."""
        changes = entry.changes
        manifest = await api.get(SECRETS, entry.namespace, entry.name)
        if entry.changes == changes:
            entry.must_fetch = False
            if manifest:
                self._take_in(entry, manifest, reread=True)
            else:
                entry.secret = entry.inspection = entry.stencil = entry.mirror_digest = None
                entry.is_watched = entry.has_link = False
                entry.content = 0
                self.pending.drop(entry.key)
        return self.pending.take(entry.key)

    def put_cluster(self, manifest: Manifest) -> None:
        entry = self._entry(_key_of_secret(key_of(manifest)))
        before, entry.cluster = entry.cluster, cluster_facts(manifest)
        if before is None and entry.secret and entry.secret.cluster_label != entry.cluster.name:
            entry.must_fetch = True  # it was read as an opted-in Secret, perhaps under another key
        if before != entry.cluster:
            entry.fetches = 0
            self.touch(entry.key)

    def remove_cluster(self, key: str) -> None:
        if entry := self.entries.get(_key_of_secret(key)):
            if entry.cluster and entry.cluster.link_annotation:  # its opt-out may not be reported yet
                entry.history = advance(entry.past(), entry.subject(), time.time())
            entry.cluster = None
            self.doubt_secret(entry.key)

    def put_health(self, manifest: Manifest, fetched: bool = False) -> None:
        entry = self._entry(key_of(manifest))
        before = entry.health
        if before and not fetched:
            is_known = manifest["metadata"]["resourceVersion"] == before.resource_version
            if is_known or _is_older(manifest, before.resource_version):
                return
        status = pack(manifest.get("status"))
        ours = next((own for own in (entry.status_in_flight, entry.status) if own == status), None)
        entry.health = StoredHealth.of(manifest, ours or status)
        if not (ours and before and before.claims == entry.health.claims):
            self.touch(entry.key)

    def remove_health(self, key: str) -> None:
        if entry := self.entries.get(key):
            entry.health = None
            self.touch(key)

    def put_mirror(self, manifest: Manifest, fetched: bool = False) -> None:
        entry = self._entry(key_of(manifest).removesuffix(names.MIRROR_SUFFIX))
        if fetched or not (entry.mirror and _is_older(manifest, entry.mirror.resource_version)):
            entry.mirror = StoredMirror.of(manifest)
            if entry.mirror.digest != entry.mirror_digest:
                self.touch(entry.key)

    def remove_mirror(self, key: str) -> None:
        if entry := self.entries.get(key.removesuffix(names.MIRROR_SUFFIX)):
            entry.mirror = None
            self.touch(entry.key)

    def _entry(self, key: str) -> Entry:
        entry = self.entries.get(key)
        if entry is None:
            key = sys.intern(key)
            entry = self.entries[key] = Entry(key)
        return entry

    def _take_in(self, entry: Entry, manifest: Manifest, reread: bool = False) -> bool:
        """Says whether there is anything new in it. Our own link, coming back, is not parsed again."""
        before, facts = entry.secret, secret.secret_facts(manifest, of_cluster=entry.cluster is not None)
        content = content_hash(facts.uid, facts.key, facts.key and manifest["data"][facts.key])
        is_echo = False
        if entry.echo and entry.echo[0] == content and not reread:
            is_echo = before is not None and facts.applied_by == before.applied_by
            entry.inspection, entry.has_link, entry.echo = entry.echo[1], True, None
            self.pending.drop(entry.key)
        elif content != entry.content or reread or facts.key is None:
            if content != entry.content:
                self._keep_history(entry)
                entry.mirror_digest = None
            self.pending.drop(entry.key)
            credential = entry.credential
            if raw := _inspect(entry, manifest, facts.uid):
                self.pending.hold(entry.key, raw, is_needed_now=reread)
            _note_token(entry, credential, facts.written)
        entry.secret, entry.content, entry.is_watched = facts, content, secret.in_scope(manifest)
        if entry.is_watched:
            entry.fetches = 0
        if not is_echo:
            entry.changes += 1
        return not is_echo

    def _keep_history(self, entry: Entry) -> None:
        """A version that is replaced before it was reported must still be counted."""
        if entry.is_unreported:
            entry.history = advance(entry.past(), entry.subject(), time.time())
        entry.is_unreported = entry.status is not None
