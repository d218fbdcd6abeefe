"""Delivers a grant's token: keeps the grant's Secret for one Cluster as it should be, and ends it."""

import contextlib
import logging
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from credhealer.controller.context import Context
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import GrantMarks, Subject
from credhealer.core.subjects.grant_marks import annotation_for, marks_in, proof_for
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.kube.errors import Conflict, KubeError, NotFound
from credhealer.kube.resources import SECRETS, Manifest
from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.grant import released_names, secrets
from credhealer.remedies.accounts.grant.grant import Grant
from credhealer.remedies.accounts.grant.origin import Origin
from credhealer.remedies.accounts.grant.registrations import Clash
from credhealer.remedies.accounts.grant.watch import GrantWatch
from credhealer.remedies.accounts.source import AccountSource
from credhealer.remedies.accounts.state import Account, Delivery, HeldToken, Now
from credhealer.workload.client import WorkloadError
from credhealer.workload.tokens import AccountToken

log = logging.getLogger(__name__)

_NO_ORIGIN = Origin(False, "", "", "", ())
_CONTESTED = "Something keeps changing its Secret, so credhealer restores it only now and then."


@contextlib.contextmanager
def _in_the_management_cluster(key: str | None) -> Iterator[None]:
    try:
        yield
    except NotFound:
        raise WorkloadError(f"The Secret {key} cannot be written. Check that its namespace exists.") from None
    except KubeError as error:
        raise WorkloadError(str(error)) from None


class _Inputs(NamedTuple):
    """All that a delivery depends on. While none of it changes, there is nothing to deliver."""

    resource_version: str | None  # of the grant's Secret
    spec: tuple[str, dict[str, str], str] | None  # the grant's version, its labels and the Cluster's identity
    token: AccountToken | None
    unbound_namespaces: tuple[str, ...] | None  # None until they are known
    former_keys: list[str]
    awaits_revocation: bool


@dataclass(slots=True, eq=False)
class SecretDelivery(Delivery):
    context: Context
    watch: GrantWatch | None  # None while grants are turned off
    source: AccountSource
    account: Account
    recorded_key: str | None  # of the Secret that the last status named
    grant: Grant | None = None  # None once it no longer covers the cluster
    origin: Origin = _NO_ORIGIN  # the last that it covered
    has_bad_name: bool = False  # in the origin's annotation, so it keeps the name that it had
    key: str | None = None  # of the grant's Secret
    _delivered: _Inputs | None = None  # the inputs of the last delivery
    _bucket_full_at: float = 0  # of the rate limit on writes to the Secret

    @property
    def is_outdated(self) -> bool:
        return self._inputs() != self._delivered

    @property
    def former_keys(self) -> list[str]:
        """The Secrets that this grant no longer keeps for this Cluster, and that do not say so yet."""
        kept = self.watch.secrets_of(self.source.key) if self.watch else {}
        keys = {key for key, marks in kept.items() if marks.grant == self.account.grant}
        return sorted(key for key in keys | {self.recorded_key} if key and key != self.key)

    async def load(self) -> None:
        source, account, claim = self.source, self.account, self.account.claim
        for key in filter(None, (self.key, *self.former_keys)):
            with _in_the_management_cluster(key):
                found = await self.context.api.get(SECRETS, *key.split("/"))
            if found and (delivered := secrets.token_in(found, account.grant, source)) and not account.held:
                token, marks = delivered
                latest = decisions.renewal_time(token.end - token.life, token.life, random.random())
                is_plausible = marks.renewal_time < token.end
                account.held = HeldToken(token, marks.renewal_time if is_plausible else latest)
                account.held.delivered_at = Now.read().monotonic if claim and key == self.key else None

    async def prepare(self) -> None:
        if self.grant and self.key and self.source.anonymous_login:
            with _in_the_management_cluster(self.key):
                await self._compose(self.grant, self.key, "token")

    async def deliver(self) -> None:
        if not self.is_outdated:
            return
        inputs = self._inputs()
        for key in inputs.former_keys:  # a Secret says that it has ended only once its token is revoked
            await (self._mark_as_awaiting_revocation(key) if inputs.awaits_revocation else self._end(key))
        if self.grant and self.key:
            with _in_the_management_cluster(self.key):
                try:
                    version = await self._write(self.grant, self.key)
                except Conflict:  # somebody else's write came between our read and ours
                    version = await self._write(self.grant, self.key)
            inputs = inputs._replace(resource_version=version)
        self._delivered = inputs

    def _awaits_revocation(self) -> bool:
        """Returns whether the cluster still has the account of a grant that is gone, or was made again."""
        here = (one for one in self.account.tracked if not one.is_left_behind)
        return any(not self.key or decisions.is_stale(one, self.account) for one in here)

    def _inputs(self) -> _Inputs:
        grant, origin, held = self.grant, self.origin, self._usable_token()
        return _Inputs(
            resource_version=self.watch.version_of(self.key) if self.watch and self.key else None,
            spec=(grant.version, grant.labels(origin), origin.name + origin.uid) if grant else None,
            token=held.token if held else None,
            unbound_namespaces=self.account.shortfall.unbound_namespaces
            if self._has_current_rights
            else None,
            former_keys=self.former_keys,
            awaits_revocation=self._awaits_revocation(),
        )

    def _usable_token(self) -> HeldToken | None:
        """Returns the token to write. That is never one of an earlier grant of the same name."""
        held = self.account.held
        return held if held and not (held.is_refused or self._awaits_revocation()) else None

    async def _compose(self, grant: Grant, key: str, token: str) -> tuple[Manifest, Manifest | None]:
        """Returns the Secret to write, and the one that is there. With no token, its data stays."""
        # Read before any await, so that the token cannot be written beside another server than its own.
        api, source, origin = self.context.api, self.source, self.origin
        subject, server = self._subject, source.anonymous_login
        assert self.watch
        found = await secrets.read_own(api, key, grant.name, source.key, origin)
        if not found:
            self._check_name_is_free(key)
            await released_names.check(api, key, source.key)
        elif not marks_in(found):
            secrets.check_adoption(found, subject)
        unbound = self._unbound_namespaces(grant, found)
        data = (
            grant.data(origin, server, token, unbound, secrets.proxy_url_in(found))
            if token and server
            else {}
        )
        secret = secrets.desired(key, found, grant, origin, data)
        self.watch.registrations.check(secret)
        return secret, found

    def _unbound_namespaces(self, grant: Grant, found: Manifest | None) -> tuple[str, ...]:
        """Returns the grant's namespaces in which the token has no rights. Until we know, the Secret says."""
        if self._has_current_rights or not found:
            return self.account.shortfall.unbound_namespaces
        listed = secrets.text_in(found, "namespaces").split(",")
        return tuple(one for one in grant.claim.rights.namespaces if one not in listed)

    def _check_name_is_free(self, key: str) -> None:
        """Raises Clash if that Secret has just been deleted, and another Cluster's is about to return."""
        assert self.watch
        other = self.context.store.records.get(self.watch.last_source.get(key, self.source.key))
        if other and other.key != self.source.key and (other.subject.cluster or other.selected_by):
            raise secrets.of_another_source(key, other.key, self.origin)

    async def _write(self, grant: Grant, key: str) -> str | None:
        """Writes the Secret unless it is right, and returns its resourceVersion."""
        assert self.watch
        held, subject, known = self._usable_token(), self._subject, self.watch.version_of(key)
        if not (held or known):
            return None
        secret, found = await self._compose(grant, key, held.token.text if held else "")
        if not (marks := self._marks(grant, key, secret, found, held)):
            return known
        secret["metadata"]["annotations"] |= annotation_for(key, marks)
        if secret != found:
            budget, now = self.context.settings.link_budget, Now.read().monotonic
            if delay := budget.wait(self._bucket_full_at, now):
                raise Clash(Reason.CONTESTED, _CONTESTED, retry_after=delay)
            self._bucket_full_at = budget.spend(self._bucket_full_at, now)
            # Claimed before the write, so that no other reconcile can claim the same server meanwhile.
            self.watch.registrations.put(key, secret)
            try:
                secret = await secrets.write(self.context.api, secret, found)
            except KubeError:
                self.watch.registrations.put(key, found)
                raise
            self.watch.put_secret(secret)
            log.info("wrote %s for the grant %s of %s/%s", key, grant.name, subject.namespace, subject.name)
        if held:
            held.delivered_at = held.delivered_at or Now.read().monotonic
        return str(secret["metadata"]["resourceVersion"])

    def _marks(
        self, grant: Grant, key: str, secret: Manifest, found: Manifest | None, held: HeldToken | None
    ) -> GrantMarks | None:
        subject, marks = self._subject, marks_in(found) if found else None
        if held and subject.credential:
            if not (written := inspect_secret(secret)[0].credential):
                raise WorkloadError(f"The Secret {key} has keys of somebody else's that make it unreadable.")
            digest = grant.content_digest(subject.credential, written)
            keys = grant.data_keys(self.origin, self._unbound_namespaces(grant, found))
            marks = GrantMarks(grant.name, self.source.key, digest, int(held.renewal_time), keys, ())
        return marks and marks._replace(
            labels=tuple(grant.labels(self.origin).items()),
            is_disposable=grant.deletes_secrets,
            proof=proof_for(key, self.origin.uid),
            cluster_name=self.origin.name if self.origin.is_secret else "",
            awaits_revocation=False,
        )

    async def _mark_as_awaiting_revocation(self, key: str) -> None:
        with _in_the_management_cluster(key):
            await secrets.mark_as_awaiting_revocation(
                self.context.api, key, self.account.grant, self.source.key
            )

    async def _end(self, key: str) -> None:
        last_seen = self.watch.last_seen.get(self.account.grant) if self.watch else None
        with _in_the_management_cluster(key):
            await secrets.end(
                self.context.api, key, self.account.grant, self.source.key, last_seen, bool(self.watch)
            )
        if self.watch:
            self.watch.forget_secret(key)
        self.recorded_key = None if key == self.recorded_key else self.recorded_key
        self.context.store.enqueue(self.source.key)

    @property
    def _has_current_rights(self) -> bool:
        return self.grant is not None and self.account.shortfall_version == self.grant.version

    @property
    def _subject(self) -> Subject:
        assert self.source.subject
        return self.source.subject
