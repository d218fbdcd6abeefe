"""The ServiceAccount that we make in exchange for an administrator's certificate, and its tokens."""

import asyncio
import math
import re
import secrets
import time
from typing import NamedTuple

from credhealer.core.api.times import rfc3339
from credhealer.core.expiry import read_token
from credhealer.core.health import clean_up
from credhealer.remedies.accounts import decisions, removal
from credhealer.remedies.accounts.self_renewal import messages, successors
from credhealer.remedies.accounts.self_renewal.credentials import Credential, Kind, account_prefix
from credhealer.remedies.accounts.self_renewal.request import Policy, Request
from credhealer.remedies.accounts.self_renewal.state import Part, Successor, placed
from credhealer.remedies.accounts.source import SignIn
from credhealer.remedies.accounts.state import Address
from credhealer.workload import rights, service_accounts, tokens
from credhealer.workload.client import Connector, WorkloadCluster, WorkloadError
from credhealer.workload.rights import ADMINISTRATOR
from credhealer.workload.service_accounts import Found, Marks, ServiceAccount

# Seconds by which a token is asked to outlast its predecessor, in case the two clocks disagree.
_MARGIN = 600
_EVERYTHING = {"verb": "*", "group": "*", "resource": "*"}


class Listing(NamedTuple):
    ours: list[Found]
    of_others: list[Found]  # another management cluster has a Secret of the same name, and may be using them


class AwaitingStatus(Exception):
    """No account is made until the status lists it. The pass that writes that status enqueues the Secret."""


async def successor(cluster: WorkloadCluster, connect: Connector, request: Request) -> Successor:
    """Returns a token of our account, which is made if there is none or the present one is to be revoked."""
    present, policy = request.present, request.policy
    if present.kind is Kind.CERTIFICATE:
        await _check_certificate(cluster, present)
        request.part.reported.certificate_expiration_time = rfc3339(present.validity.end or 0)
    found = await _find_or_create(cluster, request)
    account, end = found.service_account, present.validity.end or 0
    life = max(policy.token_life, end - time.time() + _MARGIN)
    made, granted = await successors.time_bound(cluster, request, account, life)
    is_too_short = granted < policy.token_life or not successors.outlasts(made, end)
    is_secret_based = is_too_short and policy.may_be_secret_based
    # A revocation cannot wait. It is the one case in which a successor may end sooner.
    if not (is_secret_based or successors.outlasts(made, end) or (request.owed and present.claims)):
        raise messages.life_too_short(granted, end, may_be_secret_based=True)
    token_end = max(read_token(made.login.token).validity.end or 0, found.marks.token_end or 0)
    has_secrets = found.marks.has_token_secrets or is_secret_based
    await service_accounts.mark(
        cluster, found, found.marks._replace(token_end=token_end, has_token_secrets=has_secrets)
    )
    # It is bound only after the mark above, so one without that mark has no rights yet.
    stored = await rights.stored_objects(cluster, account) if found.marks.token_end else {}
    await rights.set_rights(cluster, account, stored, ADMINISTRATOR, may_give=True)
    await _wait_for_rights(connect, made)
    return await successors.secret_based(cluster, request, account, found.uid) if is_secret_based else made


async def made_after(cluster: WorkloadCluster, request: Request) -> tuple[str, ...]:
    """Returns the digests of the requests to revoke that came before the present token's account."""
    found = await service_accounts.find(cluster, request.service_account)
    return found.marks.revocations if found else ()


async def record_all(cluster: WorkloadCluster, request: Request) -> Listing:
    """Finds this credential's accounts, and puts ours on record."""
    present, policy, listing = request.present, request.policy, Listing([], [])
    pattern = re.compile(f"{account_prefix(present.owner)}[0-9a-f]{{6}}")
    listed = await service_accounts.find_all(cluster, policy.install, policy.source, False, pattern)
    known = {one.name for one in request.part.accounts}
    holders = {policy.holder, *(one.marks.holder for one in listed if one.service_account.name in known)}
    for one in listed:
        if one.marks.holder not in holders and cluster.time < decisions.in_use_until(one):
            listing.of_others.append(one)
        else:
            listing.ours.append(one)
            request.part.record_account(
                placed(one.service_account.namespace, one.service_account.name, present.address)
            )
    others = [placed(*one.service_account[:2], present.address) for one in listing.of_others]
    request.part.reported.other_accounts = others or None
    return listing


async def delete_others(connect: Connector, policy: Policy, part: Part, present: Credential | None) -> None:
    """Deletes our accounts whose token the Secret no longer holds. Raises WorkloadError."""
    latest = part.latest and read_token(part.latest.login.token).claims
    for one in [one for one in part.accounts if one.name not in policy.held]:
        account, address = ServiceAccount(one.namespace, one.name, policy.install), Address(one.endpoint)
        logins = (
            [SignIn(present.login, address, math.inf)]
            if present and present.address.digest == one.endpoint
            else []
        )
        if part.latest and latest and latest.name == one.name:
            logins.append(SignIn(part.latest.login, address, math.inf, account))

        async def delete(
            cluster: WorkloadCluster, sign_in: SignIn, account: ServiceAccount = account
        ) -> None:
            if (found := await service_accounts.find(cluster, account)) and found.has_finalizers:
                await service_accounts.drop_finalizers(cluster, found)
            await removal.delete_as(cluster, sign_in, account)

        try:
            await removal.as_administrator(connect, logins, delete)
        except WorkloadError as error:
            raise WorkloadError(
                f"The ServiceAccount {one.name} at {one.server} has not been deleted. {error} To delete it "
                f"by hand, run in that cluster: {clean_up.of_account(one.name)}"
            ) from None
        part.reported.accounts = [other for other in part.accounts if other.name != one.name] or None
        if latest and latest.name == one.name:
            part.latest = None


async def _check_certificate(cluster: WorkloadCluster, present: Credential) -> None:
    kubeconfig = present.kubeconfig
    sharing = (
        one
        for one in kubeconfig.config.get("contexts", {}).values()
        if one.get("user") == kubeconfig.context.get("user")
    )
    if any(one.get("cluster") != kubeconfig.context.get("cluster") for one in sharing):
        raise messages.cannot_renew(
            "Another context uses its certificate for another cluster, which would refuse a token.",
            "Keep only one context: kubectl config view --raw --minify.",
        )
    if not (
        await tokens.is_allowed(cluster, **_EVERYTHING)
        and await tokens.is_allowed(cluster, verb="*", path="*")
    ):
        raise messages.cannot_renew(
            "Its certificate is not an administrator's, so a token in its place would have more rights."
        )


async def _find_or_create(cluster: WorkloadCluster, request: Request) -> Found:
    """Returns the present account, or one that an earlier try has left, or else a new one."""
    part, present, policy = request.part, request.present, request.policy
    listed, current = (await record_all(cluster, request)).ours, present.claims and present.claims.name
    usable = [one for one in listed if not request.is_too_old(one.marks.revocations)]
    if usable:
        return max(usable, key=lambda one: one.service_account.name == current)
    made = {one.service_account.name for one in listed} | {current}
    planned = [
        one for one in part.accounts if one.name not in made and one.endpoint == present.address.digest
    ]
    if not planned:
        # A new name each time: for some seconds a revoked token still signs in under its old one.
        name = account_prefix(present.owner) + secrets.token_hex(3)
        part.record_account(placed(policy.account_namespace, name, present.address))
        part.unrecorded.add(name)
    if not planned or planned[0].name in part.unrecorded:
        raise AwaitingStatus
    account = ServiceAccount(planned[0].namespace, planned[0].name, policy.install)
    marks = Marks(policy.source, holder=policy.holder, revocations=policy.revocations)
    return await service_accounts.create(cluster, account, marks)


async def _wait_for_rights(connect: Connector, made: Successor) -> None:
    # On a connection of its own, since a server goes by a client certificate even beside a token.
    async with connect(made.login) as cluster:
        for pause in tokens.SETTLING if await successors.works_soon(cluster) else ():
            if await tokens.is_allowed(cluster, **_EVERYTHING):
                return
            await asyncio.sleep(pause)
    raise WorkloadError(
        "The server does not accept the new token as an administrator's. A proxy may be in the way."
    )
