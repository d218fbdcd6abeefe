"""One reconcile of a labelled Secret: reads it, sees who else writes it, and reconciles each credential."""

import logging
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from credhealer.controller.context import Context
from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Subject, TokenType
from credhealer.core.kubeconfig.editing import CannotEdit
from credhealer.core.limits import MOST_LISTED
from credhealer.core.models import ReportedRenewal, Verdict
from credhealer.core.subjects.authority import CLUSTER_CA_SUFFIX
from credhealer.core.subjects.secret import credential_keys
from credhealer.kube.errors import Conflict, KubeError, NotFound, NotLeader
from credhealer.kube.resources import SECRETS, Manifest
from credhealer.kube.secrets import amend_key
from credhealer.remedies.accounts.reconcile import RequeueAfter
from credhealer.remedies.accounts.self_renewal import credentials, layouts, messages, writers
from credhealer.remedies.accounts.self_renewal.credentials import Credential, Kind
from credhealer.remedies.accounts.self_renewal.messages import Obstacle
from credhealer.remedies.accounts.self_renewal.observation import follow, is_overwritten
from credhealer.remedies.accounts.self_renewal.reconcile import CredentialReconciler
from credhealer.remedies.accounts.self_renewal.request import Policy
from credhealer.remedies.accounts.self_renewal.state import Part, Renewal
from credhealer.remedies.accounts.settings import AccountSettings
from credhealer.remedies.accounts.source import AccountSource
from credhealer.workload.client import Connector, NotLeading
from credhealer.workload.login import Login

log = logging.getLogger(__name__)

# Seconds after which a Secret with many slow clusters gives up its worker.
_TURN = 10.0
_AFTER_A_FAILED_READ = 2.0


class _Changed(Exception):
    """The Secret has changed since it was read, so this reconcile starts again."""


def inputs_of(subject: Subject) -> object:
    """Returns a value that changes with the Secret, and with the object that names its server."""
    credential = subject.credential
    return subject.secret and subject.secret.resource_version, credential and credential.fingerprints.endpoint


@dataclass
class Renewer:
    context: Context
    settings: AccountSettings
    connect: Connector
    wait_for_turn: Callable[[], Awaitable[None]]
    source: AccountSource
    renewal: Renewal
    _secret: Manifest = field(default_factory=dict)

    async def run(self) -> RequeueAfter:
        try:
            await self._read()
            await self._reconcile_all()
        except _Changed:
            return RequeueAfter(0, None)
        except NotLeader:
            raise NotLeading from None
        except KubeError as error:
            log.debug("cannot renew %s. %s", self.source.key, error)
            return RequeueAfter(_AFTER_A_FAILED_READ, None)
        now, parts = time.monotonic(), self.renewal.parts.values()
        delay = min((one.attempts.retry_at - now for one in parts if one.attempts.error), default=math.inf)
        return RequeueAfter(
            delay, min((one.next_time for one in parts if not one.attempts.error), default=None)
        )

    @property
    def _subject(self) -> Subject:
        """The store's version, which is the one that was read, with all its credentials."""
        record = self.context.store.records.get(self.source.key)
        facts = record and record.subject.secret
        if not (record and facts and facts.resource_version == self._secret["metadata"]["resourceVersion"]):
            raise _Changed
        return record.subject

    async def _read(self) -> None:
        store, key = self.context.store, self.source.key
        if not (secret := await self.context.api.get(SECRETS, *key.split("/"))):
            store.mark_stale(key)
            raise KubeError("It is gone.")
        self._secret = secret
        store.put_secret(secret)

    async def _reconcile_all(self) -> None:
        renewal, subject, started = self.renewal, self._subject, time.monotonic()
        assert subject.secret
        if not subject.secret.renews:
            return
        source = subject.secret.source
        keys = {
            layouts.stored_key(source, one): one
            for one in credential_keys(self._secret, source, subject.uses)
        }
        has_changed, renewal.inputs = renewal.inputs != inputs_of(subject), inputs_of(subject)
        renewal.verdict = _obstacle(subject, len(keys))
        for key in list(keys)[:MOST_LISTED]:
            renewal.parts.setdefault(key, Part(ReportedRenewal(key=key, reason=Reason.RENEWING)))
        read = {key: self._credential(keys.get(key), key) for key in renewal.parts}
        overwritten = [
            key for key, (present, _) in read.items() if is_overwritten(renewal.parts[key], present)
        ]
        if overwritten:
            renewal.overwrites = writers.counted(
                renewal.overwrites, self._secret, overwritten[0], subject, time.time()
            )
        for key, part in renewal.parts.items():
            follow(part, read[key][0])
            if has_changed:
                _wake(part)
        for key, part in sorted(renewal.parts.items(), key=lambda one: one[1].next_time):
            present, refusal = read[key]
            if time.monotonic() - started < _TURN and _is_due(part):
                await self._reconcile(part, present, renewal.verdict or self._contention(present) or refusal)
            if not (key in keys or part.has_leftovers):
                renewal.parts.pop(key, None)

    async def _reconcile(self, part: Part, present: Credential | None, refusal: Verdict | None) -> None:
        await self.wait_for_turn()
        try:
            await CredentialReconciler(
                self.connect, self._policy(), part, present, refusal, self._write, self._read_authority
            ).reconcile()
        except Exception:
            part.next_time = 0  # it was cut short
            raise

    def _credential(self, key: str | None, stored_key: str) -> tuple[Credential | None, Verdict | None]:
        """Returns the credential under that key, or else why it is not one that we can renew."""
        owner = names.short_digest(self.source.install, self.source.key, stored_key)
        try:
            return credentials.read(self._secret, key, self._subject, owner) if key else None, None
        except Obstacle as error:
            return None, messages.failure(error, None)

    def _contention(self, present: Credential | None) -> Verdict | None:
        overwrites = self.renewal.overwrites
        if overwrites and writers.has_stopped(overwrites):
            return messages.contested(overwrites.writer, has_tried=True)
        # A Cluster's certificate is renewed only once its producer has evidently failed to.
        is_last_resort = present and present.kind is Kind.CLUSTERS_CERTIFICATE
        writer = None if is_last_resort else writers.known_rewriter(self._secret, self._subject)
        return messages.contested(writer, has_tried=False) if writer else None

    def _policy(self) -> Policy:
        source, settings, secret = self.source, self.settings, self._subject.secret
        requests = {one.digest: done for one, done in source.revocations.requests.items() if not one.grant}
        return Policy(
            source.key,
            source.install,
            source.holder,
            settings.account_namespace,
            settings.self_renewal_token_life,
            settings.issued_token_drain,
            may_be_secret_based=secret is not None and secret.token_type_annotation == TokenType.SECRET_BASED,
            revocations=tuple(requests),
            pending=tuple(digest for digest, done in requests.items() if not done),
            held=credentials.names_held(self._secret),
        )

    async def _write(self, present: Credential, successor: Login) -> tuple[Credential, frozenset[str]]:
        """Writes the successor over the version that was read, and returns it as it is stored."""
        subject = self._subject
        assert subject.secret
        source, key, record = subject.secret.source, present.key, self.context.store.records[self.source.key]
        # So that the next pass comes after this reconcile, and writes one status.
        record.is_being_written = True
        try:
            value = layouts.with_successor(self._secret, source, key, present.kubeconfig, successor)
            self._secret = await amend_key(
                self.context.api, self._secret, layouts.stored_key(source, key), value
            )
            self.context.store.put_secret(self._secret)
        except (Conflict, NotFound):
            raise _Changed from None
        except NotLeader:
            raise
        except (KubeError, CannotEdit) as error:
            raise Obstacle(Reason.WRITE_FAILED, f"Its successor cannot be written. {error}") from None
        finally:
            record.is_being_written = False
        # Not from the store, which may have another writer's version by now. That must count as an overwrite.
        written = subject.secret._replace(resource_version=self._secret["metadata"]["resourceVersion"])
        self.renewal.inputs = inputs_of(subject._replace(secret=written))
        return credentials.read(self._secret, key, subject, present.owner), credentials.names_held(
            self._secret
        )

    async def _read_authority(self) -> tuple[Manifest | None, str]:
        subject = self._subject
        name = f"{subject.cluster_name}{CLUSTER_CA_SUFFIX}"
        return await self.context.api.get(SECRETS, subject.namespace, name), name


def _obstacle(subject: Subject, count: int) -> Verdict | None:
    if subject.secret and subject.secret.immutable:
        return messages.IMMUTABLE
    return (
        messages.too_many(MOST_LISTED) if count > MOST_LISTED else None if count else messages.NO_CREDENTIAL
    )


def _wake(part: Part) -> None:
    """An edit of the Secret may have removed what stood in the way."""
    if part.verdict and not part.verdict.status:
        part.attempts.hurry()
        part.next_time = 0
    if part.waiting:
        part.waiting, part.renewal_time = None, 0


def _is_due(part: Part) -> bool:
    if part.attempts.error and part.next_time:
        return time.monotonic() >= part.attempts.retry_at
    return time.time() >= part.next_time
