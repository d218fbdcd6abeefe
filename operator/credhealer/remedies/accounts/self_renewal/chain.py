"""The Secret-based tokens of one credential: the originals, those of ours that it has had, and the present.

Each of ours passes on to the next which originals came before it, and which management cluster began the
chain. So a restore without the status loses neither. Two management clusters with Secrets of one name find
each other's tokens by their label, but revoke only their own.
"""

import time

from credhealer.core import names
from credhealer.core.account_tokens import schedule_of
from credhealer.core.health import clean_up
from credhealer.core.models import OriginalToken
from credhealer.remedies.accounts.self_renewal.request import Request
from credhealer.workload import token_secrets
from credhealer.workload.client import WorkloadCluster, WorkloadError
from credhealer.workload.token_secrets import TokenSecret


async def present_secret(cluster: WorkloadCluster, request: Request) -> TokenSecret | None:
    """Returns the Secret that holds the present token, if we made it."""
    name = request.present.token_secret
    return await token_secrets.find(cluster, request.claims.namespace, name) if name else None


async def marks_for_successor(cluster: WorkloadCluster, request: Request) -> dict[str, str]:
    present, claims = await present_secret(cluster, request), request.present.claims
    originals = _originals(request, present, claims.namespace) if claims else []
    return {
        names.INSTALL_ANNOTATION: request.policy.install,
        names.SOURCE_ANNOTATION: request.policy.source,
        names.HOLDER_ANNOTATION: (present and present.holder) or request.policy.holder,
        names.ORIGINALS_ANNOTATION: ",".join(originals),
        # Noted here, so that a request that is seen again after a restore deletes no later original.
        names.REVOKES_ANNOTATION: ",".join(originals) if request.to_revoke else "",
        names.REVOCATIONS_ANNOTATION: ",".join(request.policy.revocations),
    }


async def tidy(cluster: WorkloadCluster, request: Request, namespace: str) -> float:
    """Deletes the tokens that are due or revoked, and reports the others. Returns when to look again."""
    part, current, policy = request.part, request.present.token_secret, request.policy
    listed = await token_secrets.find_all(cluster, namespace, request.present.owner)
    present = next((one for one in listed if one.name == current), None)
    held = [one.key for one in listed if one.name in policy.held and one is not present]
    listed = [one for one in listed if one.key not in held]
    strays: list[str] = []
    if request.to_revoke:
        listed, strays = await _revoke(cluster, request, listed, present)
    if request.present.claims and request.claims.namespace == namespace:
        originals = [
            await token_secrets.find(cluster, namespace, one)
            for one in _originals(request, present, namespace)
        ]
        part.reported.original_tokens = [
            OriginalToken(secret=one.key, last_used=one.last_used or None) for one in originals if one
        ] or None
    retirement = await token_secrets.retire(cluster, listed, current, part.changed_time + policy.drain, True)
    elsewhere = [one for one in part.reported.replaced_tokens or () if not one.startswith(f"{namespace}/")]
    part.reported.replaced_tokens = [*elsewhere, *held, *retirement.remaining] or None
    part.tokens_in_use = retirement.in_use
    if strays:
        raise WorkloadError(
            "It has tokens that were made from another management cluster, or from this one before a "
            f"restore. Unless they are in use there, run in its cluster: {clean_up.of_token_secrets(strays)}"
        )
    return retirement.next_time


async def _revoke(
    cluster: WorkloadCluster, request: Request, listed: list[TokenSecret], present: TokenSecret | None
) -> tuple[list[TokenSecret], list[str]]:
    """Returns the tokens that remain, and the keys of those that another management cluster may be using."""
    for name in present.revokes if present else ():
        if original := await token_secrets.find(cluster, request.claims.namespace, name):
            await token_secrets.delete(cluster, original.namespace, original.name)
    holders, remaining, strays = {request.policy.holder, present and present.holder}, [], []
    for one in listed:
        schedule = schedule_of(one.name)
        if one is present or not request.is_to_revoke(one.revocations):
            remaining.append(one)
        elif one.holder in holders or (schedule and schedule.end < time.time()):
            await token_secrets.delete(cluster, one.namespace, one.name)
        else:
            remaining.append(one)
            strays.append(one.key)
    return remaining, strays


def _originals(request: Request, present: TokenSecret | None, namespace: str) -> list[str]:
    reported = (one.secret.partition("/") for one in request.part.reported.original_tokens or ())
    found = [
        *(present.originals if present else ()),
        *(name for place, _, name in reported if place == namespace),
    ]
    if request.claims.secret and not request.present.token_secret:
        found.append(request.claims.secret)
    return list(dict.fromkeys(filter(names.DNS_NAME.fullmatch, found)))
