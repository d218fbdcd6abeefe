"""The Secret-based tokens of one credential: the originals, those of ours that it has had, and the present.

Each of ours passes on to the next which originals came before it, and which management cluster began the
chain. So a restore without the status loses neither. Two management clusters with Secrets of one name find
each other's tokens by their label, but revoke only their own.
"""

import time

from credhealer.core import names
from credhealer.core.account_tokens import schedule_of
from credhealer.core.models import OriginalToken
from credhealer.remedies.accounts.self_renewal.request import Request
from credhealer.remedies.accounts.self_renewal.state import placed
from credhealer.workload import token_secrets
from credhealer.workload.client import WorkloadCluster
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
        names.REVOKES_ANNOTATION: ",".join(originals) if request.owed else "",
        names.REVOCATIONS_ANNOTATION: ",".join(request.policy.revocations),
    }


async def tidy(cluster: WorkloadCluster, request: Request, namespace: str) -> list[str]:
    """Deletes that namespace's tokens that are due or revoked, and puts the others on record.

    Returns the keys of those that a revocation has left, because another management cluster may use them.
    """
    part, policy, address = request.part, request.policy, request.present.address
    listed = await token_secrets.find_all(cluster, namespace, request.present.owner)
    present = next((one for one in listed if one.name == request.present.token_secret), None)
    held = [one for one in listed if one.name in policy.held and one is not present]
    replaced = [one for one in listed if not (one.name in policy.held or one is present)]
    strays: list[str] = []
    if request.owed:
        replaced, strays = await _revoke(cluster, request, replaced, present)
    if present:
        originals = [
            await token_secrets.find(cluster, namespace, one)
            for one in _originals(request, present, namespace)
        ]
        part.reported.original_tokens = [
            OriginalToken(secret=one.key, last_used=one.last_used or None) for one in originals if one
        ] or None
    retirement = await token_secrets.retire(
        cluster, replaced, part.changed_time + policy.drain, spares_used=True
    )
    for one in part.replaced_tokens:
        if (one.namespace, one.endpoint) == (namespace, address.digest):
            part.forget_token(one.name)
    for name in (*retirement.remaining, *(one.name for one in held)):
        part.record_token(placed(namespace, name, address))
    part.tokens_in_use, part.next_time = retirement.in_use, min(part.next_time, retirement.next_time)
    return strays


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
        if not request.is_too_old(one.revocations):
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
