"""The grants that exist, and what the leader knows of each in one Cluster."""

import asyncio
import logging
import time
from collections import defaultdict
from dataclasses import dataclass, field

from pydantic import ValidationError

from credhealer.controller.context import Context
from credhealer.controller.remedies.grant import registrations
from credhealer.controller.remedies.remote import Attempts
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.facts import GrantMarks, Subject
from credhealer.core.grants.grant import Grant, grant_of
from credhealer.core.models import Verdict
from credhealer.kube.informer import Informer
from credhealer.kube.resources import CLUSTERS, CREDENTIAL_GRANTS, SECRETS, Manifest
from credhealer.kube.watch import Phase, WatchEvent, object_unless_deleted

log = logging.getLogger(__name__)

# Seconds. Longer than an API server takes to restart.
_PATIENCE = 60.0
# Anybody can write a Secret that claims to be granted for a Cluster, so only this many are followed.
_MOST_SECRETS_OF_A_CLUSTER = 32


@dataclass(slots=True)
class Progress:
    """One grant in one Cluster."""

    secret: str | None = None  # "namespace/name"
    has_account: bool = False  # or may have
    version: str | None = None  # of the grant whose rights the account has
    uid: str | None = None  # of the grant that the account was made for
    missing_namespaces: tuple[str, ...] = ()  # those of `access` that the workload cluster lacks
    attempts: Attempts = field(default_factory=Attempts)  # of the requests to the workload cluster
    relabel_attempts: Attempts = field(default_factory=Attempts)
    waits_since: float = 0  # for the provider's token, on the wall clock; 0 if it does not wait
    check_at: float = 0  # on the monotonic clock; 0 until a check is scheduled
    is_refused: bool = False  # the workload cluster no longer accepts the token
    bucket_full_at: float = 0  # of the rate limit on writes to the Secret
    verdict: Verdict | None = None
    judged_version: str = ""  # of the grant that the verdict is about


class ProgressByGrant(dict[str, Progress]):
    """What the leader keeps for one Cluster."""

    __slots__ = ()


class Grants:
    """Watches CredentialGrants, their Secrets, and the registrations that those must not clash with."""

    def __init__(self, context: Context) -> None:
        self.by_name: dict[str, Grant] = {}
        self.stored: dict[str, Manifest] = {}  # each one's resourceVersion and status
        self.registrations = registrations.Registrations()
        self.has_changed = True  # since the grants' statuses were last worked out
        self.has_skipped = False  # a pass has left a credential alone, because the grants were not known
        self.is_blind = False  # they have not been known for some time
        self._unreadable: set[str] = set()
        self._keeping_secrets: set[str] = set()  # the grants, deleted ones too, whose last policy was Keep
        self._secrets_of: dict[str, set[str]] = defaultdict(set)  # by the key of the Cluster's Secret
        self._context, self._store = context, context.store
        self._watches = [
            Informer(CREDENTIAL_GRANTS, None, self._on_grant),
            Informer(SECRETS, None, self._on_secret, names.GRANT_LABEL),
            *(Informer(SECRETS, None, self._on_registration, one) for one in registrations.SELECTORS),
        ]
        for watch in self._watches:
            context.watches.add(watch)

    @property
    def are_known(self) -> bool:
        """Whether the absence of a grant or a Cluster can be trusted. Until then, nothing is changed."""
        watches = (*self._watches, self._context.watches.get(CLUSTERS, None))
        return not self._unreadable and all(one.is_healthy and one.phase is Phase.LISTED for one in watches)

    async def follow_watches(self) -> None:
        """Has every credential reconciled when the grants have been unknown for long, or are known again."""
        known_at = time.monotonic()
        while True:
            await asyncio.sleep(1)
            are_known, was_blind = self.are_known, self.is_blind
            known_at = time.monotonic() if are_known else known_at
            self.is_blind = time.monotonic() - known_at > _PATIENCE
            if self.is_blind != was_blind or (are_known and self.has_skipped):
                self.has_skipped = False
                self._store.enqueue_all()

    def covering(self, subject: Subject) -> dict[str, Grant]:
        return {name: grant for name, grant in self.by_name.items() if grant.covers(subject)}

    def allows_deletion(self, grant_name: str) -> bool:
        """Returns False if the grant was last seen to keep its Secrets, which may not say so yet."""
        return grant_name not in self._keeping_secrets

    def marks_of(self, key: str | None) -> GrantMarks | None:
        record = self._store.records.get(key or "")
        return record.subject.secret.granted if record and record.subject.secret else None

    def secrets_of(self, source_key: str) -> dict[str, GrantMarks]:
        """Returns the Secrets that say that they are kept for that Cluster."""
        found = {key: self.marks_of(key) for key in self._secrets_of.get(source_key, ())}
        kept = {
            key: marks
            for key, marks in found.items()
            if marks and marks.source == source_key and not marks.has_ended
        }
        if len(kept) < len(found):
            self._secrets_of[source_key] = set(kept)
            if not kept:
                del self._secrets_of[source_key]
        return kept

    def put_secret(self, secret: Manifest) -> None:
        key, before = key_of(secret), self.marks_of(key_of(secret))
        self._store.put_secret(secret)
        self._watches[1].track_for_deletion(key)
        after = self.marks_of(key)
        if after and len(self._secrets_of[after.source]) < _MOST_SECRETS_OF_A_CLUSTER:
            self._secrets_of[after.source].add(key)
        for marks in filter(None, (before, after)):
            self._store.enqueue(marks.source)

    async def _on_secret(self, event: WatchEvent) -> None:
        if secret := object_unless_deleted(event):
            self.put_secret(secret)
            return
        # It is deleted, or has lost its label. Either way it is no longer a grant's.
        key = key_of(event["object"])
        if marks := self.marks_of(key):
            self._store.drop_grant_marks(key)
            self._store.enqueue(marks.source)
        self._store.refetch_if_relevant(event["object"], is_gone=True)

    async def _on_registration(self, event: WatchEvent) -> None:
        self.registrations.put(key_of(event["object"]), object_unless_deleted(event))

    async def _on_grant(self, event: WatchEvent) -> None:
        name, manifest = event["object"]["metadata"]["name"], object_unless_deleted(event)
        before, self.has_changed = self.by_name.pop(name, None), True
        self.stored.pop(name, None)
        self._unreadable.discard(name)
        if manifest:
            try:
                self.by_name[name] = grant_of(manifest)
            except ValidationError:
                log.error(
                    "cannot read the CredentialGrant %s, so no grant is served: apply this release's CRD",
                    name,
                )
                self._unreadable.add(name)
                return
            self.stored[name] = {
                "version": manifest["metadata"]["resourceVersion"],
                "status": manifest.get("status"),
            }
        after = self.by_name.get(name)
        if after:
            (self._keeping_secrets.discard if after.deletes_secrets else self._keeping_secrets.add)(name)
        if (before and before.version) != (after and after.version):
            for key, record in self._store.records.items():
                if any(grant.covers(record.subject) for grant in (before, after) if grant):
                    self._store.enqueue(key)
