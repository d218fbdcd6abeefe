"""Gets the successor of a token of somebody else's ServiceAccount, and sees that any successor works."""

import asyncio
import random
import time

from credhealer.core.expiry import read_token
from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.self_renewal import chain, messages
from credhealer.remedies.accounts.self_renewal.request import Request
from credhealer.remedies.accounts.self_renewal.state import Successor, placed
from credhealer.remedies.accounts.settings import SHORTEST_TOKEN_LIFE
from credhealer.workload import token_secrets, tokens
from credhealer.workload.client import WorkloadCluster, WorkloadError
from credhealer.workload.service_accounts import ServiceAccount

# Seconds. The TokenRequest API refuses to be asked for more.
_LONGEST_LIFE = 2**32


async def of_time_bound(cluster: WorkloadCluster, request: Request) -> Successor:
    """Returns a token of the same account, audiences and life. One that is bound to an object stays so."""
    claims, (start, end) = request.claims, request.present.validity
    assert start
    assert end
    spec = {"audiences": claims.audiences, "boundObjectRef": claims.bound_to}
    try:
        successor, granted = await time_bound(cluster, request, request.service_account, end - start, **spec)
    except WorkloadError as error:
        raise messages.may_not_request_tokens(claims) if error.status == 403 else error from None
    if not outlasts(successor, end):
        raise messages.life_too_short(granted, end, may_be_secret_based=False)
    return successor


async def of_secret_based(cluster: WorkloadCluster, request: Request) -> Successor:
    """Returns another token of the same account. It makes none that it could not delete later."""

    async def may(verb: str) -> bool:
        return await tokens.is_allowed(
            cluster, verb=verb, resource="secrets", namespace=request.claims.namespace
        )

    if not (await may("*") or all([await may(verb) for verb in token_secrets.VERBS])):
        raise messages.may_not_make_secrets(request.claims)
    return await secret_based(cluster, request, request.service_account, request.claims.uid)


async def time_bound(
    cluster: WorkloadCluster, request: Request, account: ServiceAccount, life: float, **spec: object
) -> tuple[Successor, float]:
    """Returns a new token, and the life that the server has granted it."""
    text = await tokens.time_bound_token(
        cluster, account, min(max(life, SHORTEST_TOKEN_LIFE), _LONGEST_LIFE), **spec
    )
    start, end = read_token(text).validity
    if not (start and end):
        raise WorkloadError("The server issued a token that does not say when it ends.")
    return _successor(request, account, text, end - start), end - start


async def secret_based(
    cluster: WorkloadCluster, request: Request, account: ServiceAccount, uid: str
) -> Successor:
    life, annotations = request.policy.token_life, await chain.marks_for_successor(cluster, request)
    name = token_secrets.new_name(request.present.owner, life)
    request.part.record_token(placed(account.namespace, name, request.present.address))
    try:
        text = await token_secrets.create(cluster, account, uid, name, annotations)
    except WorkloadError:
        if await token_secrets.discard(cluster, account.namespace, name):
            request.part.forget_token(name)
        raise
    return _successor(request, account, text, life)


def outlasts(successor: Successor, end: float) -> bool:
    return (read_token(successor.login.token).validity.end or end) >= end


async def is_accepted(cluster: WorkloadCluster) -> bool:
    """Returns whether the login signs in. A 403 shows that too, since a bad credential gets a 401."""
    try:
        await cluster.request("GET", "/api", "check the credential")
    except WorkloadError as error:
        if error.status not in (401, 403):
            raise
        return error.status == 403
    return True


async def works_soon(cluster: WorkloadCluster) -> bool:
    """As `is_accepted`, but it allows for the server's caches to learn of new objects."""
    for pause in tokens.SETTLING:
        if await is_accepted(cluster):
            return True
        await asyncio.sleep(pause)
    return False


def _successor(request: Request, account: ServiceAccount, text: str, life: float) -> Successor:
    token = read_token(text)
    if token.defect or not token.claims or token.claims[:2] != account[:2]:
        raise WorkloadError("The server issued something that is not this ServiceAccount's token.")
    # By our own clock, which need not agree with the workload cluster's.
    renewal_time = decisions.renewal_time(time.time(), life, random.random())
    return Successor(request.present.login.with_token(text), renewal_time, request.policy.revocations)
