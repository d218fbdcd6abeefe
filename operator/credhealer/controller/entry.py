"""What the operator remembers of one credential. There is one for each cluster, so it is kept small."""

import sys
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import orjson
from pydantic import ValidationError

from credhealer.core import names
from credhealer.core.facts import ClusterFacts, CredentialFacts, Inspection, SecretFacts, Subject, Validity
from credhealer.core.health.history import History, recall
from credhealer.core.models import Status, Verdict
from credhealer.core.producers import is_for_people
from credhealer.core.stencil import Stencil
from credhealer.core.writes.mirror import content_digest
from credhealer.core.writes.pace import Pace
from credhealer.kube.resources import Manifest


def pack(status: Manifest | None) -> bytes:
    """A status in the form in which it is kept and compared: a fraction of the size of its objects."""
    # orjson returns its whole working buffer, which is several times longer than the text.
    return bytes(memoryview(orjson.dumps(status or {}, option=orjson.OPT_SORT_KEYS)))


def unpack(packed: bytes | None) -> Status | None:
    try:
        return Status.model_validate_json(packed) if packed and packed != b"{}" else None
    except ValidationError:
        return None


class StoredHealth(NamedTuple):
    """A CredentialHealth as the API has it."""

    uid: str
    resource_version: str
    secret_name: str | None
    cluster_name: str | None
    install: str | None
    mode: str | None
    status: bytes

    @property
    def claims(self) -> tuple[str | None, ...]:
        """What it says that it describes, and whose it says that it is."""
        return self.secret_name, self.cluster_name, self.install, self.mode

    @classmethod
    def of(cls, manifest: Manifest, status: bytes) -> Self:
        metadata, spec = manifest["metadata"], manifest.get("spec") or {}
        annotations = metadata.get("annotations") or {}
        install, mode = annotations.get(names.INSTALL_ANNOTATION), annotations.get(names.MODE_ANNOTATION)
        return cls(
            metadata["uid"],
            metadata["resourceVersion"],
            spec.get("secretName"),
            spec.get("clusterName"),
            install and sys.intern(install),
            mode and sys.intern(mode),
            status,
        )


class StoredMirror(NamedTuple):
    resource_version: str
    digest: bytes
    keys: tuple[str, ...]
    immutable: bool

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        keys = tuple(map(sys.intern, manifest.get("data") or ()))
        immutable = bool(manifest.get("immutable"))
        return cls(manifest["metadata"]["resourceVersion"], content_digest(manifest), keys, immutable)


class Readings(NamedTuple):
    """What the metrics say of a credential, as of its last verdict."""

    labels: str
    auth_type: str | None
    owner_kind: str
    lifetime: Validity
    ca_validity: Validity
    renewal_due: float | None
    conditions: tuple[str, ...]  # each as its labels
    token_rotations: int


@dataclass(slots=True, eq=False)
class Entry:
    key: str

    # What the API has.
    secret: SecretFacts | None = None
    inspection: Inspection | None = None
    stencil: Stencil | None = None  # of the last text that was parsed
    has_link: bool = False
    cluster: ClusterFacts | None = None
    health: StoredHealth | None = None
    mirror: StoredMirror | None = None

    # How sure we are of the Secret.
    is_watched: bool = False  # otherwise it is missing or has no label of ours, and must be fetched
    must_fetch: bool = False
    fetches: int = 0  # since it was last watched
    content: int = 0  # a hash of what `inspection` was made from
    changes: int = 0  # counts what others did to it, so that a step can tell that it was overtaken
    echo: tuple[int, Inspection] | None = None  # what our link in flight will come back as

    # What we have concluded.
    status: bytes | None = None  # ours, which outranks `health` after an edit by hand
    status_in_flight: bytes | None = None
    is_unreported: bool = False
    history: History | None = None  # of changes that came faster than they were reported
    mirror_digest: bytes | None = None
    reachable: Verdict | None = None
    readings: Readings | None = None
    other_changes: dict[str, int] | None = None

    # What we have spent.
    pace: Pace = field(default_factory=Pace)
    reports_repaid_at: float = 0
    unlinks_repaid_at: float = 0
    mirror_repaid_at: float = 0
    failures: int = 0
    neglected_since: float | None = None

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def credential(self) -> CredentialFacts | None:
        return self.inspection.credential if self.inspection else None

    @property
    def expiry(self) -> float | None:
        credential = self.credential
        return credential.validity.end if credential else None

    @property
    def in_scope(self) -> bool:
        return self.cluster is not None or (self.is_watched and not is_for_people(self.subject()))

    def subject(self, management_on_loopback: bool = False) -> Subject:
        namespace, _, name = self.key.partition("/")
        return Subject(namespace, name, self.secret, self.cluster, self.inspection, management_on_loopback)

    def previous(self) -> Status | None:
        return unpack(self.status or (self.health.status if self.health else None))

    def past(self) -> History:
        return self.history or recall(self.previous())

    def disown(self) -> None:
        """Forgets our conclusions, because another replica or install reports on it now."""
        self.status = self.history = self.reachable = self.readings = None
        self.is_unreported = False
