"""Gets a token for one of our ServiceAccounts, and checks tokens."""

import asyncio
import math
import time
from typing import NamedTuple

from credhealer.core import names
from credhealer.core.api.metadata import annotation
from credhealer.core.expiry import read_token
from credhealer.core.facts import TokenType
from credhealer.workload import refusals
from credhealer.workload.client import WorkloadCluster, WorkloadError
from credhealer.workload.rights import ADMINISTRATOR, RBAC
from credhealer.workload.service_accounts import ServiceAccount

# A ServiceAccount's token has about 1 KiB, and the leader keeps one in memory for each account.
_LONGEST_TOKEN = 4096
# Seconds between tries of a new token. The API server's caches take a moment to learn of new objects.
SETTLING = (0.1, 0.3, 1, 3)
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class AccountToken(NamedTuple):
    text: str
    service_account: ServiceAccount
    life: float  # in seconds, as the server has granted it
    end: float  # for a Secret-based token, when we mean to delete it
    uid: str = ""  # of its ServiceAccount
    secret: str = ""  # that holds it in the workload cluster, if it is Secret-based

    @property
    def token_type(self) -> TokenType:
        return TokenType.SECRET_BASED if self.secret else TokenType.TIME_BOUND

    @property
    def expiry(self) -> float:
        """When it stops working by itself."""
        return math.inf if self.secret else self.end

    def __repr__(self) -> str:
        return f"a token of {self.service_account.name}"


def account_token(text: str, install: str) -> AccountToken | None:
    """Returns None unless the text claims to be a token of one of our accounts. Nothing is verified."""
    read = read_token(text)
    claims, (start, end) = read.claims, read.planned or read.validity
    if read.defect or not (claims and read.account and start and end) or len(text) > _LONGEST_TOKEN:
        return None
    account = ServiceAccount(claims.namespace, claims.name, install)
    return AccountToken(text, account, end - start, end, claims.uid, claims.secret)


async def time_bound_token(
    cluster: WorkloadCluster, account: ServiceAccount, life: float, **spec: object
) -> str:
    """Returns a new token of any ServiceAccount. `spec` has further fields of the TokenRequest."""
    request = {"spec": {"expirationSeconds": int(life), **spec}}
    answer = await cluster.request("POST", f"{account.path}/token", "issue a token", request)
    return str(answer["status"]["token"].strip())


async def request_token(cluster: WorkloadCluster, account: ServiceAccount, life: float) -> AccountToken:
    with refusals.explained(refusals.OF_THE_PROVIDER):
        return new_token_of(account, await time_bound_token(cluster, account, life))


def new_token_of(account: ServiceAccount, text: str) -> AccountToken:
    """Reads a token that the server has just made for one of our accounts. Raises WorkloadError."""
    token = account_token(text, account.install)
    if not token or token.service_account != account:
        raise WorkloadError(
            "The workload cluster issued something that is not this ServiceAccount's token, or is over "
            f"{_LONGEST_TOKEN:,} characters long."
        )
    if token.end < time.time() + token.life / 4:
        raise WorkloadError("The workload cluster issued a token that is about to end. Check the clocks.")
    return token


class Check(NamedTuple):
    works: bool
    holder: str = ""  # the management cluster that uses its ServiceAccount, if the token may read that


async def check(cluster: WorkloadCluster, token: AccountToken, is_administrator: bool) -> Check:
    """Finds out whether the token is accepted, in one request. Raises WorkloadError if that is unknown.

    An administrator's token reads its own ServiceAccount, which shows at once if that or its binding is gone.
    """
    path = token.service_account.path if is_administrator else "/api"
    try:
        answer = await cluster.with_token(token.text).request("GET", path, "check the token")
    except WorkloadError as error:
        if error.status in (401, 403, 404):
            return Check(works=False)
        raise
    return Check(True, (is_administrator and annotation(answer, names.HOLDER_ANNOTATION)) or "")


async def wait_until_it_works(cluster: WorkloadCluster, token: AccountToken, is_administrator: bool) -> None:
    for pause in SETTLING:
        if (await check(cluster, token, is_administrator)).works:
            return
        await asyncio.sleep(pause)
    raise WorkloadError(
        "The workload cluster issued a token, and then refused it. A proxy may be in the way."
    )


async def is_administrator(cluster: WorkloadCluster, token: str) -> bool:
    """Returns whether that token's user may make another an administrator.

    The API server asks the same before it lets anybody bind cluster-admin, whichever authorizer answers.
    """
    return await is_allowed(
        cluster.with_token(token),
        verb="bind",
        group=RBAC,
        resource="clusterroles",
        name=ADMINISTRATOR.cluster_role,
    )


async def is_allowed(cluster: WorkloadCluster, **right: str) -> bool:
    """Returns whether the signed-in user has that right, given as the attributes of an access review."""
    review = {"spec": {"nonResourceAttributes" if "path" in right else "resourceAttributes": right}}
    answer = await cluster.request("POST", _REVIEWS, "review the credential's rights", review)
    return answer["status"]["allowed"] is True
