"""One reconcile of one credential: get its successor if that is due, write it, and tidy up."""

import logging
import math
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from credhealer.core.api.metadata import Manifest
from credhealer.core.api.reasons import Reason
from credhealer.core.expiry import read_token
from credhealer.core.models import Verdict
from credhealer.remedies.accounts.self_renewal import certificates, chain, exchange, messages, successors
from credhealer.remedies.accounts.self_renewal.credentials import Credential, Kind
from credhealer.remedies.accounts.self_renewal.messages import Obstacle
from credhealer.remedies.accounts.self_renewal.observation import follow
from credhealer.remedies.accounts.self_renewal.request import Policy, Request
from credhealer.remedies.accounts.self_renewal.state import Part, Successor
from credhealer.remedies.accounts.self_renewal.tidying import Tidier
from credhealer.remedies.accounts.state import Now
from credhealer.workload import token_secrets
from credhealer.workload.client import Connector, WorkloadCluster, WorkloadError
from credhealer.workload.login import Login

log = logging.getLogger(__name__)

# Seconds between looks at a credential for which nothing is due, to see that it still works.
_LOOK_INTERVAL = 3600
# Seconds between tries while a token that is to be revoked may be in use.
_WHILE_REVOKING = 20.0


@dataclass
class CredentialReconciler:
    connect: Connector
    policy: Policy
    part: Part
    present: Credential | None  # None if the key is gone, or holds a kind of credential that we cannot renew
    refusal: Verdict | None  # why we do not renew it. We then only delete what we made
    # Returns what the key then holds, and `Policy.held` for the Secret as it then is.
    write: Callable[[Credential, Login], Awaitable[tuple[Credential, frozenset[str]]]]
    read_authority: Callable[[], Awaitable[tuple[Manifest | None, str]]]  # the CA's Secret, and its name

    async def reconcile(self) -> None:
        """Leaves the result, and the time of the next reconcile, in the part."""
        part = self.part
        part.next_time = time.time() + _LOOK_INTERVAL * random.uniform(0.9, 1)
        try:
            obstacle = await self._renew()
        except exchange.AwaitingStatus:
            part.verdict = part.verdict or messages.RENEWING
            part.attempts.succeed()
            return
        except WorkloadError as error:
            self._note_failure(error)
            return
        part.verdict = messages.failure(obstacle, None) if obstacle else self._standing()
        # A successor that is not in the Secret yet is no reason to revoke what is.
        policy = self.policy._replace(pending=()) if obstacle else self.policy
        tidier, failure = Tidier(self.connect, policy, part, self.present, is_renewed=not self.refusal), None
        try:
            await tidier.tidy()
        except WorkloadError as error:
            failure = error
        part.clean_up_failure = str(failure) if failure and tidier.has_work_due() else ""
        if failure := obstacle or failure:
            part.attempts.fail(failure, Now.read(), self._longest_pause)
        else:
            part.attempts.succeed()
        if self.present and not (self.refusal or obstacle):
            part.next_time = min(part.next_time, part.renewal_time)

    async def _renew(self) -> Obstacle | None:
        """Returns what stands in the way, unless that is only time. Raises WorkloadError."""
        if self.refusal or not self.present:
            return None
        request = Request(self.policy, self.part, self.present)
        try:
            if await self._bring_back_latest(request):
                return None
            if self.present.kind is Kind.CLUSTERS_CERTIFICATE:
                await self._renew_clusters_certificate(request)
            else:
                await self._renew_with_itself(request)
        except Obstacle as error:
            if error.until <= time.time():
                return error
            self.part.waiting, self.part.renewal_time = messages.failure(error, None), error.until
        return None

    def _standing(self) -> Verdict | None:
        """Returns the verdict for when nothing has failed."""
        part, present = self.part, self.present
        if self.refusal or not present:
            return self.refusal
        if part.waiting or not part.is_ours:
            return part.waiting or messages.renewable(part.renewal_time)
        start, end = present.validity
        is_capped = present.kind is Kind.OWN_ACCOUNT and not present.token_secret
        life = (end or 0) - (start or 0)
        return messages.renewed(
            part.renewal_time, life if is_capped and life < self.policy.token_life else None
        )

    def _note_failure(self, error: WorkloadError) -> None:
        """One look that gets no answer shows no fault, as long as nothing is due."""
        part, present = self.part, self.present
        if error.status == 401 or self._is_due() or self.policy.owed_by(part):
            expiry = present.validity.end if present and not present.token_secret else None
            part.verdict = messages.failure(error, expiry)
        part.attempts.fail(error, Now.read(), self._longest_pause)

    async def _bring_back_latest(self, request: Request) -> bool:
        """Writes our last successor, if that write failed or was undone. The present one may be dead."""
        part, present, latest = self.part, request.present, self.part.latest
        if not (latest and present.digest in part.predecessors) or request.is_too_old(latest.revocations):
            return False
        if latest.login == present.login:  # without a `jti`, a token of the same second is the same token
            return False
        if latest.login.with_token("") != present.login.with_token(""):  # another server, or another CA
            return False
        async with self.connect(latest.login) as cluster:
            if not await successors.is_accepted(cluster):
                part.latest = None
                return False
        await self._store(present, latest)
        return True

    async def _renew_with_itself(self, request: Request) -> None:
        part, present = self.part, request.present
        async with self.connect(present.login) as cluster:
            if await self._must_be_revoked(cluster, request):
                part.revoked_login = present.login
            elif not self._is_due():
                if not await successors.is_accepted(cluster):
                    raise WorkloadError("", 401)
                return
            if present.kind is Kind.TIME_BOUND:
                successor = await successors.of_time_bound(cluster, request)
            elif present.kind is Kind.SECRET_BASED:
                successor = await successors.of_secret_based(cluster, request)
            else:
                successor = await exchange.successor(cluster, self.connect, request)
            part.remember(successor, present.digest)
            if present.claims:
                works = await successors.works_soon(cluster.with_token(successor.login.token))
            else:  # on a connection of its own, since a server goes by a certificate even beside a token
                works = await self._works(successor.login)
            if not works:
                claims = read_token(successor.login.token).claims
                if (
                    claims
                    and claims.secret
                    and await token_secrets.discard(cluster, claims.namespace, claims.secret)
                ):
                    part.forget_token(claims.secret)
                raise WorkloadError(messages.NOT_SEEN_TO_WORK)
        await self._store(present, successor)

    async def _renew_clusters_certificate(self, request: Request) -> None:
        part, present = self.part, request.present
        (start, end), part.renewal_time = present.validity, present.overdue_time or 0
        assert start
        assert end
        signer = certificates.signer_for(present.login, *await self.read_authority())
        if not self._is_due():
            return
        certificate = certificates.signed_again(signer, end - start, time.time())
        successor = Successor(replace(present.login, certificate=certificate), 0, self.policy.revocations)
        if not await self._works(successor.login):
            raise WorkloadError(messages.NOT_SEEN_TO_WORK)
        part.remember(successor, present.digest)
        await self._store(present, successor)

    async def _works(self, login: Login) -> bool:
        async with self.connect(login) as cluster:
            return await successors.works_soon(cluster)

    async def _must_be_revoked(self, cluster: WorkloadCluster, request: Request) -> bool:
        """Returns whether the present credential is older than a request, and can be revoked."""
        if not request.owed or request.present.kind not in (Kind.OWN_ACCOUNT, Kind.SECRET_BASED):
            return False
        if request.present.kind is Kind.OWN_ACCOUNT:
            return request.is_too_old(await exchange.made_after(cluster, request))
        stored = await chain.present_secret(cluster, request)
        return request.is_too_old(stored.revocations if stored else ())

    async def _store(self, present: Credential, successor: Successor) -> None:
        self.present, held = await self.write(present, successor.login)
        self.policy = self.policy._replace(held=held)
        follow(self.part, self.present)
        if self.present.login != successor.login:
            raise Obstacle(Reason.WRITE_FAILED, "Its successor was not stored. Look for a mutating webhook.")
        log.info("renewed the credential under %s in %s", self.part.reported.key, self.policy.source)

    def _is_due(self) -> bool:
        return time.time() >= self.part.renewal_time

    @property
    def _longest_pause(self) -> float:
        return _WHILE_REVOKING if self.policy.owed_by(self.part) else math.inf
