"""One reconcile of one credential: get its successor if that is due, write it, and tidy up."""

import logging
import math
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from credhealer.core.api.metadata import Manifest
from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339
from credhealer.core.expiry import read_token
from credhealer.core.health import clean_up, renewals
from credhealer.core.models import Verdict
from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.revocation.revoker import TOKEN_CACHE
from credhealer.remedies.accounts.self_renewal import certificates, chain, exchange, messages, successors
from credhealer.remedies.accounts.self_renewal.credentials import Credential, Kind
from credhealer.remedies.accounts.self_renewal.messages import Obstacle
from credhealer.remedies.accounts.self_renewal.request import Policy, Request
from credhealer.remedies.accounts.self_renewal.state import Part, Revoking, Successor
from credhealer.remedies.accounts.state import Now
from credhealer.workload import token_secrets
from credhealer.workload.client import Connector, WorkloadCluster, WorkloadError
from credhealer.workload.login import Login

log = logging.getLogger(__name__)

# Seconds between looks at a credential for which nothing is due, to see that it still works.
_LOOK_INTERVAL = 3600
# Seconds between tries while a token that is to be revoked may be in use.
_WHILE_REVOKING = 20.0
_NOT_SEEN_TO_WORK = (
    "The server refuses the new credential, so the present one stays. A proxy may be in the way."
)


@dataclass
class CredentialReconciler:
    connect: Connector
    policy: Policy
    part: Part
    present: Credential | None  # None if the key is gone, or holds a kind of credential that we cannot renew
    refusal: Verdict | None  # why we do not renew it. We then only delete what we made
    # Returns what the key then holds, and the policy for the Secret as it then is.
    write: Callable[[Credential, Login], Awaitable[tuple[Credential, Policy]]]
    read_authority: Callable[[], Awaitable[tuple[Manifest | None, str]]]  # the CA's Secret, and its name

    async def reconcile(self) -> None:
        """Leaves the result, and the time of the next reconcile, in the part."""
        part = self.part
        errors: list[WorkloadError] = []
        part.next_time = time.time() + _LOOK_INTERVAL * random.uniform(0.9, 1)
        try:
            await self._renew()
        except exchange.AwaitingStatus:
            part.verdict = part.verdict or messages.RENEWING
            return
        except Obstacle as error:
            part.verdict = messages.failure(error, None)
            part.renewal_time = error.until or part.renewal_time
            errors += [] if error.until > time.time() else [error]
        except WorkloadError as error:
            # One look that gets no answer shows no fault, as long as nothing is due.
            if error.status == 401 or self._is_due() or self._to_revoke:
                expiry = self.present.validity.end if self.present and not self.present.token_secret else None
                part.verdict = messages.failure(error, expiry)
            part.attempts.fail(error, Now.read(), self._longest_pause)
            return
        try:
            part.clean_up_failure = ""
            await self._clean_up(is_revoking=not errors)
        except WorkloadError as error:
            part.clean_up_failure = str(error)
            errors.append(error)
        if errors:
            part.attempts.fail(errors[0], Now.read(), self._longest_pause)
        else:
            part.attempts.succeed()
        if part.renewal_time > time.time():
            part.next_time = min(part.next_time, part.renewal_time)

    async def _renew(self) -> None:
        part, present = self.part, self.present
        if self.refusal or not present:
            part.verdict = self.refusal
            return
        is_waiting = part.verdict and part.verdict.reason == Reason.LIFE_TOO_SHORT
        if part.is_ours and not (self._is_due() or is_waiting):
            part.verdict = messages.renewed(part.renewal_time)
        request = Request(self.policy, part, present)
        if not await self._bring_back_latest(request):
            if present.kind is Kind.CLUSTERS_CERTIFICATE:
                await self._renew_clusters_certificate(request)
            else:
                await self._renew_with_itself(request)
        if part.is_ours and not self._is_due() and self.present is not present:
            part.verdict = messages.renewed(part.renewal_time)

    async def _bring_back_latest(self, request: Request) -> bool:
        """Writes our last successor, if that write failed or was undone. The present one may be dead."""
        part, present, latest = self.part, request.present, self.part.latest
        if not (latest and present.digest in part.predecessors) or request.is_to_revoke(latest.revocations):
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
        present = request.present
        async with self.connect(present.login) as cluster:
            if await self._is_to_revoke(cluster, request):
                self.part.revoked_login = present.login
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
            if present.claims:
                works = await successors.works_soon(cluster.with_token(successor.login.token))
            else:
                works = await self._works(successor.login)
            if not works:
                if (claims := read_token(successor.login.token).claims) and claims.secret:
                    await token_secrets.discard(cluster, claims.namespace, claims.secret)
                raise WorkloadError(_NOT_SEEN_TO_WORK)
        await self._store(present, successor)

    async def _renew_clusters_certificate(self, request: Request) -> None:
        part, present = self.part, request.present
        (start, end), part.renewal_time = present.validity, present.overdue_time or 0
        assert start
        assert end
        signer = certificates.signer_for(present.login, *await self.read_authority())
        if not self._is_due():
            part.verdict = (messages.renewed if part.is_ours else messages.renewable)(part.renewal_time)
            return
        login = replace(
            present.login, certificate=certificates.signed_again(signer, end - start, time.time())
        )
        if not await self._works(login):
            raise WorkloadError(_NOT_SEEN_TO_WORK)
        await self._store(present, Successor(login, 0, self.policy.revocations))

    async def _works(self, login: Login) -> bool:
        async with self.connect(login) as cluster:
            return await successors.works_soon(cluster)

    async def _is_to_revoke(self, cluster: WorkloadCluster, request: Request) -> bool:
        """Returns whether the present credential is older than a request, and can be revoked."""
        if not request.to_revoke or request.present.kind not in (Kind.OWN_ACCOUNT, Kind.SECRET_BASED):
            return False
        if request.present.kind is Kind.OWN_ACCOUNT:
            return await exchange.is_present_to_revoke(cluster, request)
        stored = await chain.present_secret(cluster, request)
        return stored is None or request.is_to_revoke(stored.revocations)

    async def _store(self, present: Credential, successor: Successor) -> None:
        part = self.part
        # Noted before the write, whose answer may be lost.
        part.latest = successor
        if present.digest not in part.predecessors:
            part.predecessors.append(present.digest)
        self.present, policy = await self.write(present, successor.login)
        self.policy = self.policy._replace(held=policy.held)
        follow(part, self.present)
        log.info("renewed the credential under %s in %s", present.key, self.policy.source)

    async def _clean_up(self, is_revoking: bool) -> None:
        """Deletes what is due. With `is_revoking`, that includes all that is older than a request."""
        part, present, now = self.part, self.present, time.time()
        policy = self.policy if is_revoking else self.policy._replace(pending=())
        to_revoke = self._to_revoke if is_revoking else ()
        namespaces = {one.partition("/")[0] for one in part.reported.replaced_tokens or ()}
        if present and present.claims and present.claims.secret and (present.token_secret or to_revoke):
            namespaces.add(present.claims.namespace)
        if present and (namespaces or (to_revoke and present.kind is Kind.OWN_ACCOUNT)):
            request = Request(policy, part, present)
            async with self.connect(present.login) as cluster:
                if to_revoke and present.kind is Kind.OWN_ACCOUNT:
                    await exchange.record_all(cluster, request)
                for namespace in sorted(namespaces):
                    part.next_time = min(part.next_time, await chain.tidy(cluster, request, namespace))
        elif replaced := [
            one for one in part.reported.replaced_tokens or () if one.partition("/")[2] not in policy.held
        ]:
            raise WorkloadError(
                f"The Secret has no login for it. Run there: {clean_up.of_token_secrets(replaced)}"
            )
        else:
            part.tokens_in_use = ()
        # While an exchange fails, its next try needs the account.
        is_exchanging = part.verdict and part.verdict.reason == Reason.WRITE_FAILED
        has_others = any(one.name not in policy.held for one in part.accounts) and not is_exchanging
        if has_others and (to_revoke or now >= part.changed_time + policy.drain):
            await exchange.delete_others(self.connect, policy, part, present)
        elif has_others:
            part.next_time = min(part.next_time, part.changed_time + policy.drain)
        if to_revoke:
            self._check_none_is_held()
            await self._confirm(to_revoke)

    def _check_none_is_held(self) -> None:
        """Raises WorkloadError if the Secret still has a token of ours that we could not replace."""
        reported, present = self.part.reported, None if self.refusal else self.present
        ours = {one.name for one in self.part.accounts}
        ours |= {
            one.partition("/")[2] for one in (*(reported.replaced_tokens or ()), reported.token_secret or "")
        }
        renewed = {present.claims.name, present.claims.secret} if present and present.claims else set()
        if (ours & self.policy.held) - renewed:
            raise WorkloadError(
                "The Secret has a token that credhealer cannot replace: see Renewed. To cut its readers off, "
                f"run in its cluster: {renewals.clean_up_command(reported)}"
            )

    async def _confirm(self, requests: tuple[str, ...]) -> None:
        """Counts the requests as done once every server's cache has let go of the old token."""
        part, now = self.part, Now.read()
        if not (part.revoking and part.revoking.requests == requests):
            part.revoking = Revoking(requests, now.monotonic)
        if (left := part.revoking.deleted_at + TOKEN_CACHE - now.monotonic) > 0:
            part.next_time = min(part.next_time, now.wall + left)
            return
        if part.revoked_login:
            async with self.connect(part.revoked_login) as cluster:
                if await successors.is_accepted(cluster):
                    raise WorkloadError("Its token is deleted, but the server still accepts it.")
        part.revoked.update(requests)
        part.revoking = part.revoked_login = None

    def _is_due(self) -> bool:
        return time.time() >= self.part.renewal_time

    @property
    def _to_revoke(self) -> tuple[str, ...]:
        return tuple(one for one in self.policy.pending if one not in self.part.revoked)

    @property
    def _longest_pause(self) -> float:
        return _WHILE_REVOKING if self._to_revoke else math.inf


def follow(part: Part, present: Credential | None) -> bool:
    """Takes in what the Secret holds now. Returns whether somebody else has replaced a credential of ours."""
    reported, latest, digest = part.reported, part.latest, present.digest if present else ""
    is_same = digest == part.digest or (present is not None and present.fingerprint == reported.fingerprint)
    is_latest = bool(present and latest and latest.login == present.login)
    was_overwritten = part.is_ours and not (is_same or is_latest)
    if digest != part.digest:
        part.changed_time, part.next_time = time.time(), part.next_time if is_latest else 0
    if not is_same:
        part.note_departure()
    part.digest = digest
    part.is_ours = bool(present and (is_latest or present.token_secret or (is_same and reported.fingerprint)))
    if not present:
        return was_overwritten
    claims, (start, end) = present.claims, present.validity
    reported.server = present.address.server
    reported.service_account = claims and f"{claims.namespace}/{claims.name}"
    reported.token_type = claims and claims.token_type
    reported.expiration_time = rfc3339(end) if end else None
    reported.fingerprint = present.fingerprint if part.is_ours else None
    if claims and present.token_secret:
        reported.token_secret = f"{claims.namespace}/{claims.secret}"
        reported.replaced_tokens = [
            one for one in reported.replaced_tokens or () if one != reported.token_secret
        ] or None
    if claims and present.kind is Kind.OWN_ACCOUNT:
        exchange.record(part, claims.namespace, claims.name, present.address)
    if latest and is_latest:
        part.renewal_time = latest.renewal_time or present.overdue_time or 0
    elif present.token_secret and start and end and not part.renewal_time:
        part.renewal_time = decisions.renewal_time(start, end - start, random.random())
    return was_overwritten
