"""The requests that bring one grant in one Cluster up to date. Each runs as a job, and raises
WorkloadError."""

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass

from credhealer.controller.context import Context
from credhealer.controller.remedies import remote
from credhealer.controller.remedies.grant import secrets
from credhealer.controller.remedies.grant.state import Grants, Progress
from credhealer.core import names
from credhealer.core.facts import GrantMarks, Subject
from credhealer.core.grants.grant import Endpoint, Grant
from credhealer.core.subjects.grant_marks import marks_in, proof_for
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.kube.errors import KubeError, NotFound
from credhealer.kube.resources import SECRETS, Manifest
from credhealer.workload import accounts
from credhealer.workload.accounts import Access, Account
from credhealer.workload.client import WorkloadError
from credhealer.workload.login import Login, Unsupported, login_of

log = logging.getLogger(__name__)

# Seconds between looks for a missing namespace. In a new cluster, another tool often creates it soon.
_NAMESPACE_INTERVAL = 60.0


@contextlib.contextmanager
def _in_the_management_cluster(secret_key: str) -> Iterator[None]:
    try:
        yield
    except NotFound:
        raise WorkloadError(
            f"The Secret {secret_key} cannot be written. Check that its namespace exists."
        ) from None
    except KubeError as error:
        raise WorkloadError(str(error)) from None


def _access(grant: Grant) -> Access:
    access = grant.spec.access
    rules = tuple(rule.manifest() for rule in access.rules or ())
    return Access(access.cluster_role or "", rules, access.namespaces or ())


@dataclass(slots=True)
class Steps:
    context: Context
    grants: Grants
    source_key: str
    source: Subject
    grant_name: str
    progress: Progress

    @property
    def account(self) -> Account:
        stamp = self.context.settings.stamp
        return Account(
            names.grant_account(stamp, self.source_key, self.grant_name), names.short_digest(stamp)
        )

    async def revoke(self, may_delete: bool, provider: Login) -> None:
        """Deletes the account, even if none is on record: the last leader may not have reported it."""
        self.progress.version = None
        await accounts.delete(provider, self.context.settings.probe_allow, self.account)
        if key := self.progress.secret:
            may_delete &= self.grants.allows_deletion(self.grant_name)
            with _in_the_management_cluster(key):
                await secrets.end(self.context.api, key, self.grant_name, self.source_key, may_delete)
                if record := self.context.store.records.get(key):
                    await self.context.store.fetch_secret(record)
                    self.context.store.enqueue(key)
        self.progress.has_account, self.progress.secret, self.progress.uid = False, None, None
        log.info("revoked the grant %s of %s", self.grant_name, self.source_key)

    async def set_rights(self, grant: Grant, provider: Login) -> None:
        progress, allowed = self.progress, self.context.settings.probe_allow
        progress.version = None
        missing_namespaces = await accounts.set_rights(provider, allowed, self.account, _access(grant))
        if missing_namespaces is None:
            progress.has_account, progress.is_refused = False, True
        else:
            progress.version = grant.version
            self._note_missing(missing_namespaces)

    async def issue(self, grant: Grant, key: str, provider: Login) -> None:
        """Writes the Secret with a new token. A clash is looked for first, so that it costs no
        ServiceAccount."""
        progress, allowed = self.progress, self.context.settings.probe_allow
        endpoint = Endpoint(provider.server, provider.ca, provider.tls_name)
        with _in_the_management_cluster(key):
            await self._prepare(grant, key, grant.data(self.source, endpoint, "token"))
            try:
                token = await accounts.issue(provider, allowed, self.account, _access(grant), grant.life)
            except WorkloadError as error:
                progress.has_account |= error.may_have_written
                self.context.counters["token_requests_total"]["failed"] += 1
                raise
            self.context.counters["token_requests_total"]["issued"] += 1
            progress.has_account, progress.version = True, grant.version
            data = grant.data(self.source, endpoint, token.login.token)
            secret, found = await self._prepare(grant, key, data)
            written = inspect_secret(secret)[0].credential
            if not (written and self.source.credential):
                raise WorkloadError(f"The Secret {key} has keys of somebody else's that make it unreadable.")
            digest = grant.content_digest(self.source.credential, written)
            renew_at = int(remote.renewal_time(time.time(), token.life))
            await self._write(
                grant,
                key,
                secret,
                found,
                GrantMarks(grant.name, self.source_key, digest, renew_at, tuple(data), ()),
            )
        progress.is_refused, progress.check_at = (
            False,
            time.monotonic() + self.context.settings.probe_interval,
        )
        self._note_missing(token.missing_namespaces)
        log.info("wrote %s for the grant %s", key, grant.name)

    async def relabel(self, grant: Grant, key: str) -> None:
        with _in_the_management_cluster(key):
            secret, found = await self._prepare(grant, key, {})
            if found and (marks := marks_in(found)):
                await self._write(grant, key, secret, found, marks)

    async def check(self, grant: Grant, key: str, provider: Login | None) -> None:
        """Asks whether the token is still accepted. With the provider's login, it also repairs the rights.

        A cluster that does not answer is left to the renewal, and is no reason to touch the Secret.
        """
        progress, allowed = self.progress, self.context.settings.probe_allow
        progress.check_at = time.monotonic() + self.context.settings.probe_interval
        try:
            secret = await self.context.api.get(SECRETS, *key.split("/"))
            if secret and (kubeconfig := inspect_secret(secret)[1]):
                progress.is_refused = not await accounts.works(
                    login_of(kubeconfig), allowed, self.account, _access(grant)
                )
            if provider and not progress.is_refused:
                missing = await accounts.set_rights(provider, allowed, self.account, _access(grant))
                self._note_missing(missing or ())
        except WorkloadError as error:
            if error.may_have_written:  # the rights were wrong, and still are
                progress.version = None
        except (KubeError, Unsupported) as error:
            log.debug("cannot check %s. %s", key, error)

    def _note_missing(self, namespaces: tuple[str, ...]) -> None:
        """Records the namespaces that the workload cluster lacks, and when to look for them again."""
        self.progress.missing_namespaces = namespaces
        if namespaces:
            delay = min(self.context.settings.probe_interval, _NAMESPACE_INTERVAL)
            self.progress.check_at = time.monotonic() + delay

    async def _prepare(
        self, grant: Grant, key: str, data: dict[str, bytes]
    ) -> tuple[Manifest, Manifest | None]:
        """Returns the Secret to write, and the one that is there. Raises Clash."""
        found = await secrets.read_own(self.context.api, key, grant.name, self.source_key)
        secret = secrets.desired(key, found, grant, self.source, data)
        if found and not marks_in(found):
            secrets.check_adoption(found, self.source)
        self.grants.registrations.check(secret)
        return secret, found

    async def _write(
        self, grant: Grant, key: str, secret: Manifest, found: Manifest | None, marks: GrantMarks
    ) -> None:
        marks = marks._replace(
            labels=tuple(grant.labels(self.source).items()),
            is_disposable=grant.deletes_secrets,
            proof=proof_for(key, self.source),
        )
        self.progress.bucket_full_at = self.context.settings.link_budget.spend(
            self.progress.bucket_full_at, time.monotonic()
        )
        # Claimed before the write, so that no other job can claim the same server meanwhile.
        self.grants.registrations.put(key, secret)
        try:
            self.grants.put_secret(await secrets.write(self.context.api, secret, found, marks))
        except KubeError:
            self.grants.registrations.put(key, found)
            raise
