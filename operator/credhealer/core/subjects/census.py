"""Pairs Secrets with their Clusters and readers, from a cluster or from files, and counts what is left."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, key_of, label
from credhealer.core.extension.reader import Kind, Reader, Use, in_order
from credhealer.core.extension.source import Source
from credhealer.core.facts import ClusterFacts, Subject
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.producers import PEOPLES_SUFFIX, is_for_people
from credhealer.core.readers import kueue, reader_kinds
from credhealer.core.sources import cluster_api, opted_in
from credhealer.core.sources.by_content import BY_CONTENT
from credhealer.core.sources.contents import resembles_kubeconfig
from credhealer.core.subjects import authority, mirror, secret
from credhealer.core.subjects.cluster import cluster_facts, secret_name_of
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.suspension import ObjectRef, may_be_suspended_by

OTHER_CONTEXTS = "other context{s}, which --all-contexts checks"
_PEOPLES_SUFFIX = PEOPLES_SUFFIX + names.CLUSTER_SECRET_SUFFIX


class Scope(NamedTuple):
    discover: bool = True
    kueue_namespace: str = kueue.READER.home
    context: str | None = None  # of plain kubeconfigs, in the place of the current one
    all_contexts: bool = False
    with_authorities: bool = False
    keep_kubeconfigs: bool = False  # a fleet's would fill memory


class Found(NamedTuple):
    subject: Subject
    kubeconfig: Kubeconfig | None
    pair: mirror.Pair | None = None  # only of a mirror


class Census:
    """Collects the credentials to check. Add the Clusters and readers first, and then the Secrets."""

    def __init__(self, scope: Scope, is_from_files: bool = False) -> None:
        self.scope, self.kinds = scope, reader_kinds(scope.discover, scope.kueue_namespace)
        self.on_loopback = False
        self.passed_over: Counter[str] = Counter()  # by a noun in which {s} is the plural's ending
        self.notes: list[str] = []
        self.mirrors = mirror.Mirrors()
        self.deployments: list[dict[str, Any]] = []  # in files. Cluster API's controllers may be among them
        self._is_from_files = is_from_files
        self._found: list[Found] = []
        self._clusters: dict[str, ClusterFacts] = {}
        self._uses: dict[str, list[Use]] = defaultdict(list)
        self._authorities: dict[str, tuple[bytes, ...]] = {}
        self._present: set[str] = set()
        self.suspended: set[ObjectRef] = set()  # paused control planes and hibernated shoots
        self._mirrored: set[str] = set()  # the mirrors that the operator would make
        self._due: set[str] = set()  # of those, the ones whose source is in a cluster, or was dumped from one

    def __len__(self) -> int:
        return len(self._found)

    def add(self, subject: Subject, kubeconfig: Kubeconfig | None = None) -> None:
        self._found.append(Found(subject, kubeconfig if self.scope.keep_kubeconfigs else None))

    def add_cluster(self, manifest: Manifest) -> None:
        metadata = manifest["metadata"]
        key = f"{metadata.get('namespace', '')}/{secret_name_of(metadata['name'])}"
        self._clusters[key] = cluster_facts(manifest)
        self._mirrored.add(key + names.MIRROR_SUFFIX)

    def add_use(self, kind: Kind, reader: Reader, manifest: Manifest) -> bool:
        """Records the Secret that a reader's object names. Returns False if it names no valid one."""
        if (use := reader.use_by(kind, manifest)) and use.reference:
            self._uses[use.reference.secret].append(use)
        elif named := reader.read(manifest)[0]:
            who = f"{kind.title} {key_of(manifest).lstrip('/')}"
            self.notes.append(
                f"{who} names {named.name[:80]!r}, which no Secret can be: correct {reader.field}."
            )
        return use is not None

    def add_secret(self, manifest: Manifest, is_alone: bool = False, is_asked_for: bool = False) -> None:
        key = key_of(manifest)
        cluster, uses = self._clusters.get(key), self._uses_of(key)
        if cluster or uses:
            self._present.add(key)
        if mirror.is_mirror(manifest):
            self._add_mirror(manifest)
            return
        self.note_authority(manifest)
        if authority.cluster_of(manifest) and (self.scope.with_authorities or is_asked_for):
            facts = secret.secret_facts(manifest, authority.SOURCE)
            self.add(Subject(facts.namespace, facts.name, facts, None, authority.inspect_authority(manifest)))
            return
        is_given = is_asked_for or (self._is_from_files and _is_meant_to_be_checked(manifest, is_alone))
        if is_given and not is_asked_for and self.scope.discover and _is_incidental(manifest, is_alone):
            is_given = False
        if source := cluster_api.SOURCE if cluster else self._source_of(manifest, uses, is_given):
            inspection, kubeconfig = inspect_secret(manifest, source, uses, self.scope.all_contexts)
            facts = secret.secret_facts(manifest, source, uses)
            subject = self._subject(key)._replace(secret=facts, inspection=inspection)
            if is_asked_for or not is_for_people(subject):
                if source.allows_links:
                    self._add_source(key, kubeconfig, is_stored=bool(facts.uid or facts.resource_version))
                self.add(subject, kubeconfig)
                if kubeconfig and not self.scope.all_contexts:
                    self.passed_over[OTHER_CONTEXTS] += len(list(kubeconfig.config.get("contexts", ()))[1:])
                return
        self.passed_over["other Secret{s}"] += 1

    def note_authority(self, manifest: Manifest) -> None:
        if trusted := authority.authorities_in(manifest):
            self._authorities[authority.kubeconfig_beside(key_of(manifest))] = trusted

    def awaited(self) -> list[str]:
        """Returns the keys of the Secrets that a Cluster or a reader needs, and that have not been added."""
        named = [key for key in self._uses if self.scope.discover and key not in self._mirrored]
        return [key for key in dict.fromkeys([*self._clusters, *named]) if key not in self._present]

    def missing_mirrors(self) -> list[str]:
        """Returns the keys of the absent mirrors that a reader names and whose source exists."""
        return [key for key in self._uses if key in self._due and key not in self._present]

    def add_missing(self, key: str) -> None:
        self.add(self._subject(key))

    def found(self) -> Iterator[Found]:
        for subject, kubeconfig, _ in self._found:
            key = f"{subject.namespace}/{subject.name}"
            pair = self.mirrors.pair(key)
            if key in self._due and not (subject.secret or subject.cluster):
                pair = mirror.Pair(key.removesuffix(names.MIRROR_SUFFIX))
            subject = subject._replace(
                authorities=self._authorities.get(key, ()),
                is_suspended=may_be_suspended_by(subject) in self.suspended,
            )
            yield Found(subject, kubeconfig, pair)

    def _add_source(self, key: str, kubeconfig: Kubeconfig | None, is_stored: bool) -> None:
        self.mirrors.add_source(key, kubeconfig)
        self._mirrored.add(key + names.MIRROR_SUFFIX)
        if is_stored:
            self._due.add(key + names.MIRROR_SUFFIX)

    def _add_mirror(self, manifest: Manifest) -> None:
        subject = self._subject(key_of(manifest))
        inspection, kubeconfig = inspect_secret(manifest, mirror.SOURCE, subject.uses)
        # Its owner is only its source. It is the operator that renews it.
        facts = secret.secret_facts(manifest, mirror.SOURCE, subject.uses)._replace(owner=None)
        self.mirrors.add_mirror(manifest, kubeconfig)
        self.add(subject._replace(secret=facts, inspection=inspection), kubeconfig)

    def _subject(self, key: str) -> Subject:
        namespace, _, name = key.partition("/")
        cluster, uses = self._clusters.get(key), self._uses_of(key)
        return Subject(namespace, name, None, cluster, None, self.on_loopback, uses, (), self._is_from_files)

    def _uses_of(self, key: str) -> tuple[Use, ...]:
        return in_order(self._uses.get(key, ()), self._uses.get(key + names.MIRROR_SUFFIX, ()))

    def _source_of(self, manifest: Manifest, uses: tuple[Use, ...], is_given: bool) -> Source | None:
        if label(manifest, names.RENEW_LABEL) == "true":  # the operator reads it even without discovery
            return secret.by_content(manifest, uses) or secret.layout_of(manifest, uses)
        claimed, may_discover = (
            secret.claimant(manifest, uses),
            self.scope.discover and not secret.is_exempt(manifest),
        )
        if claimed and (may_discover or is_given or secret.is_labelled_kubeconfig(manifest)):
            return claimed
        # One that is handed over, with a key that Flux or Cluster API would read, is held to their rules.
        held = len(BY_CONTENT.keys_in(manifest)) if is_given else 0
        if is_given and (not held or (held == 1 and opted_in.SOURCE.keys_in(manifest))):
            return opted_in.SOURCE
        is_one = is_given or (may_discover and BY_CONTENT.marks(manifest) and BY_CONTENT.keys_in(manifest))
        return BY_CONTENT if is_one else None


def _is_meant_to_be_checked(manifest: Manifest, is_alone: bool) -> bool:
    """Returns whether a Secret in a file looks like one that the user wants checked as a kubeconfig."""
    metadata, data = manifest["metadata"], manifest["data"]
    if metadata["labels"].keys() & {names.CLUSTER_NAME_LABEL, names.MIRROR_LABEL}:
        return False
    if metadata["name"].endswith(_PEOPLES_SUFFIX) and manifest["type"] == "cluster.x-k8s.io/secret":
        return False
    return bool(
        "kubeconfig" in metadata["name"]
        or "kubeconfig" in data
        or names.KEY_ANNOTATION in metadata["annotations"]
        or (is_alone and opted_in.SOURCE.keys_in(manifest) and "server" not in data)  # as Argo CD's has
        or any(resembles_kubeconfig(value, key in opted_in.USUAL_KEYS) for key, value in data.items())
    )


def _is_incidental(manifest: Manifest, is_alone: bool) -> bool:
    """Returns whether a Secret is in the file only incidentally, as in a dump of a namespace.

    It is then judged as it would be in a cluster, where its readers are unknown.
    """
    metadata = manifest["metadata"]
    is_gardeners_template = metadata["name"].startswith("generic-token-kubeconfig")
    is_dumped = not is_alone and any(
        map(metadata.get, ("uid", "resourceVersion", "ownerReferences", "labels"))
    )
    is_others = is_dumped or is_gardeners_template or metadata["name"].startswith("bootstrap-")
    if names.KEY_ANNOTATION in metadata["annotations"] or not is_others:
        return False
    has_only_the_word = not (
        opted_in.SOURCE.keys_in(manifest)
        or metadata["name"].endswith(names.CLUSTER_SECRET_SUFFIX)
        or any(map(resembles_kubeconfig, manifest["data"].values()))
    )
    return has_only_the_word or bool(BY_CONTENT.keys_in(manifest))
