"""The store has one record for each credential. Handlers put objects into it, and it enqueues their keys."""

import sys

from credhealer.controller.allowance import Allowances
from credhealer.controller.indexes import ServerIndex
from credhealer.controller.queue import ACT, WorkQueue
from credhealer.controller.record import Record, StoredReport, pack
from credhealer.controller.settings import Settings
from credhealer.controller.uses import Uses
from credhealer.core import names
from credhealer.core.api.metadata import annotation, key_of
from credhealer.core.facts import ClusterFacts, Subject
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.kubeconfig.address import is_loopback
from credhealer.core.sources import cluster_api
from credhealer.core.subjects.inspection import inspect_secret, read_key
from credhealer.core.subjects.secret import by_content, is_exempt, may_be_discovered, secret_facts
from credhealer.core.writes.rate_limit import RateLimit
from credhealer.core.writes.webhook import WebhookState
from credhealer.kube.client import Api
from credhealer.kube.resources import SECRETS, Manifest, is_older
from credhealer.kube.watch import Watch

# Bytes of kubeconfigs that wait for their pass: about 5,000 of EKS's. Past that, each is fetched again.
_MOST_PENDING_BYTES = 16 * 1024 * 1024


class Listener:
    """Is told of every version of a credential, on every replica. One pass may cover several versions."""

    def note_revision(self, record: Record, before: Subject) -> None:
        """Called when the record has a new subject."""

    def note_removal(self, record: Record) -> None:
        """Called just before the record is forgotten."""

    def bytes_kept(self, kubeconfig: Kubeconfig) -> int:
        """Returns how much of that kubeconfig it may keep in memory, which counts against the namespace."""
        return 0


class Store:
    def __init__(self, api: Api, settings: Settings) -> None:
        self.records: dict[str, Record] = {}
        self.queue = WorkQueue()
        self.uses = Uses(settings.namespaces)
        self.servers = ServerIndex(self.enqueue)
        self.keeps_cluster_labels = False  # a remedy that selects Clusters by their labels sets this
        self.listeners: list[Listener] = []
        self.webhook_state = WebhookState.UNPROVEN if settings.webhook_listen else WebhookState.OFF
        self._api, self._discover, self._budget = api, settings.discover, settings.link_budget
        self._on_loopback = is_loopback(api.server)
        self._authorities: dict[str, tuple[bytes, ...]] = {}  # by the key of the kubeconfig that they are for
        self._allowances = Allowances()
        self._pending_bytes = 0

    # Records and the queue.

    def ensure(self, key: str) -> Record | None:
        """Returns the credential's record, which is made if need be. None if its namespace has no room."""
        namespace, _, name = key.partition("/")
        if key not in self.records and self._allowances.add_report(namespace):
            subject = Subject(sys.intern(namespace), name, None, None, None, self._on_loopback)
            subject = subject._replace(uses=self.uses.of(key), authorities=self._authorities.get(key, ()))
            self.records[sys.intern(key)] = Record(sys.intern(key), subject, RateLimit(self._budget))
        return self.records.get(key)

    def enqueue(self, key: str, after: float = 0, priority: int = ACT) -> None:
        """Asks for a pass over a known credential. Those that expire sooner go first."""
        if record := self.records.get(key):
            credential = record.subject.credential
            self.queue.add_after(after, key, credential.validity.end if credential else None, priority)

    def enqueue_all(self) -> None:
        for key in self.records:
            self.enqueue(key)

    def mark_stale(self, key: str, after: float = 0) -> None:
        """Asks for a pass that starts by fetching the Secret."""
        if record := self.records.get(key):
            record.is_stale, record.change_count = True, record.change_count + 1
            self.enqueue(key, after)

    def drop_leader_state(self, record: Record) -> None:
        """Drops what was worked out as leader, because another replica or install reports on it now."""
        record.leader = None

    def forget(self, record: Record) -> None:
        self.drop_leader_state(record)
        self.pop_kubeconfig(record)
        for listener in self.listeners:
            listener.note_removal(record)
        self.servers.move(record.key, record.subject, None)
        del self.records[record.key]
        self._allowances.remove_report(record.subject.namespace, record.weight)
        self.queue.set_alarm(record.key, None)
        self.enqueue(record.key + names.MIRROR_SUFFIX)

    def pop_kubeconfig(self, record: Record) -> bytes | None:
        """Returns the kubeconfig of the last event, once. A credential stays in memory no longer than
        that."""
        text, record.kubeconfig = record.kubeconfig, None
        self._pending_bytes -= len(text or b"")
        return text

    def hold_kubeconfig(self, record: Record, text: bytes | None) -> None:
        """Holds the kubeconfig for the next pass, if there is room."""
        if text and (self._pending_bytes < _MOST_PENDING_BYTES or record.is_being_written):
            record.kubeconfig, self._pending_bytes = text, self._pending_bytes + len(text)

    # Secrets.

    def put_secret(self, manifest: Manifest) -> None:
        """Updates the record from a whole Secret, which comes from a watch or in answer to our own write.

        It holds the kubeconfig for the next pass, and enqueues the key unless a pass is writing the Secret.
        """
        if not (record := self.ensure(key_of(manifest))):
            return
        known = record.subject.secret
        if known and is_older(manifest, known.resource_version):
            # The watch lags behind our own request, or etcd was restored. Only the server knows which.
            self.mark_stale(record.key)
        elif not known or known.resource_version != manifest["metadata"]["resourceVersion"]:
            self.hold_kubeconfig(record, self._inspect(record, manifest))
            if not record.is_being_written:
                self.enqueue(record.key)

    def select(self, watch: Watch, manifest: Manifest) -> None:
        """Takes in a Secret from a remedy's watch. It gets a report for as long as that watch shows it."""
        self.put_secret(manifest)
        if (record := self.records.get(key_of(manifest))) and watch not in record.selected_by:
            record.selected_by += (watch,)
            self.enqueue(record.key)

    def deselect(self, watch: Watch, key: str) -> None:
        if record := self.records.get(key):
            record.selected_by = tuple(one for one in record.selected_by if one is not watch)
            self.mark_stale(key)

    def may_hold_credential(self, manifest: Manifest, is_gone: bool = False) -> bool:
        """Judges a Secret by its metadata, and by the objects that name it."""
        if is_gone or not self._discover:
            return self._discover and key_of(manifest) in self.uses
        return not is_exempt(manifest) and (key_of(manifest) in self.uses or may_be_discovered(manifest))

    def refetch_if_relevant(self, manifest: Manifest, is_gone: bool) -> None:
        """Queues a GET of a Secret for which we have only metadata, if it may hold a credential."""
        key = key_of(manifest)
        is_candidate = self.may_hold_credential(manifest, is_gone)
        if not (record := self.ensure(key) if is_candidate else self.records.get(key)):
            return
        known = record.subject.secret
        if (
            is_gone
            or not known
            or known.selector
            or known.resource_version != manifest["metadata"]["resourceVersion"]
        ):
            # Metadata has no type, so it cannot take back what the watch on a type has shown.
            record.is_candidate = is_candidate or (record.is_candidate and not is_gone)
            self.mark_stale(key)

    async def fetch_secret(self, record: Record) -> bytes | None:
        """Brings the Secret up to date, and returns its kubeconfig. A watch event that comes meanwhile
        wins."""
        change_count = record.change_count
        manifest = await self._api.get(SECRETS, record.subject.namespace, record.subject.name)
        if record.change_count != change_count:
            return self.pop_kubeconfig(record)
        record.is_stale = record.is_candidate = False
        return self._inspect(record, manifest)

    # The other objects that bear on a credential.

    def put_cluster(self, key: str, cluster: ClusterFacts | None) -> None:
        if not (record := self.ensure(key)):
            return
        subject = record.subject
        if cluster != subject.cluster:
            self._update(record, subject._replace(cluster=cluster))
            self.enqueue(key)
        # Whether a Secret without its label is a Cluster's decides under which key it is read.
        is_unlabelled = cluster and subject.secret and subject.secret.cluster_label != cluster.name
        if not cluster or (is_unlabelled and not subject.cluster):
            self.mark_stale(key)

    def refresh_uses(self, named: str) -> None:
        """Takes in a change among the objects that name that Secret, which may be a mirror."""
        if (self._discover and named in self.uses) or self.uses.has_strict_reader(named):
            self.ensure(named)
        for key in {named, named.removesuffix(names.MIRROR_SUFFIX)} & self.records.keys():
            before = self.records[key].subject
            after = before._replace(uses=self.uses.of(key))
            self._update(self.records[key], after)
            # The Secret is read again only where readers ask for something else of it.
            is_alike = {use.reference for use in before.uses} == {use.reference for use in after.uses}
            (self.enqueue if is_alike or key != named else self.mark_stale)(key)

    def put_authorities(self, key: str, authorities: tuple[bytes, ...]) -> None:
        """Takes in the digests of the certificates in a cluster's CA Secret."""
        if self._authorities.pop(key, ()) != authorities and (record := self.records.get(key)):
            self._update(record, record.subject._replace(authorities=authorities))
            self.enqueue(key)
        if authorities:
            self._authorities[key] = authorities

    def put_report(self, manifest: Manifest, is_latest: bool = False) -> None:
        """Takes in a CredentialHealth, and enqueues it unless it is what we wrote.

        An older version than the known one is ignored, unless it `is_latest`, as after a restore of etcd.
        """
        if not (record := self.ensure(key_of(manifest))):
            return
        before, metadata, spec = record.report, manifest["metadata"], manifest.get("spec") or {}
        version = metadata["resourceVersion"]
        if (
            before
            and not is_latest
            and (version == before.resource_version or is_older(manifest, before.resource_version))
        ):
            return
        install, mode = (
            annotation(manifest, name, None) for name in (names.INSTALL_ANNOTATION, names.MODE_ANNOTATION)
        )
        claim = (spec.get("secretName"), spec.get("clusterName"), install, mode)
        status, sent = pack(manifest.get("status")), record.leader and record.leader.last_sent_status
        is_ours = status == sent
        swapped = annotation(manifest, names.SWAPPED_ANNOTATION, 200)
        record.report = StoredReport(
            metadata["uid"], version, *claim, sent if sent and is_ours else status, swapped
        )
        if swapped and swapped != (before and before.swapped):
            record.swapped_token_note, is_ours = swapped, False
        if not (before and before.spec_and_owner == claim and is_ours):
            self.enqueue(record.key)

    def remove_report(self, key: str) -> None:
        if (record := self.records.get(key)) and record.report:
            record.report = None
            self.enqueue(key)

    def _inspect(self, record: Record, manifest: Manifest | None) -> bytes | None:
        """Turns the Secret into facts on the record, and returns its kubeconfig."""
        subject = record.subject
        facts = inspection = kubeconfig = None
        if manifest:
            source = cluster_api.SOURCE if subject.cluster else by_content(manifest, subject.uses)
            facts = secret_facts(manifest, source, subject.uses)
            inspection, kubeconfig = inspect_secret(manifest, facts.source, subject.uses)
            if inspection.parts and facts.main_key:
                kubeconfig = read_key(manifest, facts.main_key, facts.source, subject.uses)[1]
        kept = sum(one.bytes_kept(kubeconfig) for one in self.listeners) if kubeconfig else 0
        inspection, record.weight = self._allowances.admit(subject.namespace, inspection, record.weight, kept)
        self.pop_kubeconfig(record)
        self._update(record, subject._replace(secret=facts, inspection=inspection))
        return kubeconfig.raw if kubeconfig else None

    def _update(self, record: Record, subject: Subject) -> None:
        before = record.subject
        record.update(subject)
        self.servers.move(record.key, before, subject)
        for listener in self.listeners:
            listener.note_revision(record, before)
