"""Deletes what we made for one credential and no longer need, and finishes a revocation."""

import time
from dataclasses import dataclass

from credhealer.core.account_tokens import schedule_of
from credhealer.core.api.reasons import Reason
from credhealer.core.health import clean_up, renewals
from credhealer.remedies.accounts.revocation.revoker import TOKEN_CACHE
from credhealer.remedies.accounts.self_renewal import chain, exchange, successors
from credhealer.remedies.accounts.self_renewal.credentials import Credential, Kind
from credhealer.remedies.accounts.self_renewal.request import Policy, Request
from credhealer.remedies.accounts.self_renewal.state import Part, Revoking
from credhealer.remedies.accounts.state import Now
from credhealer.workload.client import Connector, WorkloadError


@dataclass
class Tidier:
    connect: Connector
    policy: Policy
    part: Part
    present: Credential | None
    is_renewed: bool  # False if we may not write the Secret

    async def tidy(self) -> None:
        """Brings `Part.next_time` forward to when more is due. Raises WorkloadError."""
        strays = (
            await self._tidy_present_cluster(Request(self.policy, self.part, self.present))
            if self.present
            else []
        )
        if not self.present:
            self.part.tokens_in_use = ()
        await self._delete_other_accounts()
        self._check_all_tokens_are_in_reach()
        if strays:
            raise WorkloadError(
                "Another management cluster, or this one before a restore, also made a credential for a "
                f"Secret of this name. Unless that one is in use, run in the cluster: {'; '.join(strays)}"
            )
        if owed := self.policy.owed_by(self.part):
            self._check_none_is_held()
            await self._confirm(owed)

    def has_work_due(self) -> bool:
        """Returns False if a failure of `tidy` was only that of a routine look."""
        part, here, now = self.part, self.present and self.present.address.digest, time.time()
        ends = (one.end for token in part.replaced_tokens if (one := schedule_of(token.name)))
        return bool(
            self.policy.owed_by(part)
            or any(one.name not in self.policy.held for one in part.accounts)
            or any(one.endpoint != here for one in part.replaced_tokens)
            or any(end <= now for end in ends)
        )

    async def _tidy_present_cluster(self, request: Request) -> list[str]:
        """Returns a command for each thing that a revocation has had to leave to another install."""
        part, present, strays = self.part, request.present, []
        namespaces = {one.namespace for one in part.replaced_tokens if one.endpoint == present.address.digest}
        if present.token_secret:
            namespaces.add(request.claims.namespace)
        has_accounts_to_find = present.kind is Kind.OWN_ACCOUNT and (
            request.owed or part.reported.other_accounts
        )
        if not namespaces:
            part.tokens_in_use = ()
        if namespaces or has_accounts_to_find:
            async with self.connect(present.login) as cluster:
                if has_accounts_to_find:
                    others = (await exchange.record_all(cluster, request)).of_others
                    too_old = (one for one in others if request.is_too_old(one.marks.revocations))
                    strays += [clean_up.of_account(one.service_account.name) for one in too_old]
                for namespace in sorted(namespaces):
                    keys = await chain.tidy(cluster, request, namespace)
                    strays += [clean_up.of_token_secrets(keys)] if keys else []
        return strays

    async def _delete_other_accounts(self) -> None:
        part, policy = self.part, self.policy
        # An exchange whose write has failed needs its account for the next try.
        is_exchanging = part.verdict and part.verdict.reason == Reason.WRITE_FAILED
        if is_exchanging or all(one.name in policy.held for one in part.accounts):
            return
        if policy.owed_by(part) or time.time() >= part.changed_time + policy.drain:
            await exchange.delete_others(self.connect, policy, part, self.present)
        else:
            part.next_time = min(part.next_time, part.changed_time + policy.drain)

    def _check_all_tokens_are_in_reach(self) -> None:
        here = self.present and self.present.address.digest
        lost = [
            one
            for one in self.part.replaced_tokens
            if one.endpoint != here and one.name not in self.policy.held
        ]
        if lost:
            command = clean_up.of_token_secrets(one.key for one in lost if one.server == lost[0].server)
            raise WorkloadError(
                f"The Secret no longer has a login for {lost[0].server}. Run this in that cluster, and then "
                f"delete this CredentialHealth to clear the failure: {command}"
            )

    def _check_none_is_held(self) -> None:
        """Raises WorkloadError if the Secret still has a token of ours that we could not replace."""
        reported, claims = (
            self.part.reported,
            self.present.claims if self.present and self.is_renewed else None,
        )
        ours = {one.name for one in renewals.objects_of(reported)}
        if (ours & self.policy.held) - ({claims.name, claims.secret} if claims else set()):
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
