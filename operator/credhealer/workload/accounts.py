"""Makes, binds and deletes credhealer's ServiceAccounts in a workload cluster, and gets their tokens.

Only an object with both of an account's labels is ours. No other is ever changed or deleted.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote

from credhealer.core import names
from credhealer.core.api.metadata import Manifest
from credhealer.core.expiry import read_token
from credhealer.probe.guard import Network
from credhealer.workload.client import WorkloadCluster, WorkloadError, connect
from credhealer.workload.login import Login

_RBAC = "rbac.authorization.k8s.io"
_ACCOUNTS = f"/api/v1/namespaces/{names.ACCOUNT_NAMESPACE}/serviceaccounts"
# A ServiceAccount's token has about 1 KiB, and the leader keeps one in memory for each cluster.
_LONGEST_TOKEN = 4096
# Bindings first, so that rights go before the role does.
_RIGHTS = ("ClusterRoleBinding", "RoleBinding", "ClusterRole")
# Seconds between tries of a new token. The API server's caches take a moment to learn of new objects.
_SETTLING = (0.1, 0.3, 1, 3)


class NameTaken(WorkloadError):
    """Somebody else's object has the name that ours needs."""

    def __init__(self, kind: str, name: str) -> None:
        super().__init__(
            f"The workload cluster has a {kind} {name} that this install did not make. Delete or rename it.",
            409,
        )


class Access(NamedTuple):
    """The rights of an account. With no role and no rules it has none."""

    cluster_role: str = ""
    rules: Sequence[Manifest] = ()
    namespaces: Sequence[str] = ()  # empty for the whole cluster


ADMINISTRATOR = Access("cluster-admin")


class Account(NamedTuple):
    name: str
    install: str  # a digest of the install's name. To delete, it may be empty, which means any install

    @property
    def labels(self) -> dict[str, str]:
        ours = {"app.kubernetes.io/managed-by": "credhealer", names.ACCOUNT_LABEL: self.name}
        return ours | ({names.INSTALL_LABEL: self.install} if self.install else {})

    def owns(self, found: Manifest) -> bool:
        return bool(self.labels.items() <= found["metadata"].get("labels", {}).items())


class Token(NamedTuple):
    login: Login
    life: float  # in seconds, as the server has granted it
    end: float
    missing_namespaces: tuple[str, ...] = ()  # in which the account could not be bound


async def issue(
    provider: Login, allowed: Sequence[Network], account: Account, access: Access, life: float
) -> Token:
    """Makes sure that the account exists with just that access, and returns a new token that works."""
    async with connect(provider, allowed) as cluster:
        with _expecting_kubernetes():
            exists = await _find(cluster, account)
            if exists and access == ADMINISTRATOR and not await _is_bound(cluster, account):
                # Someone has revoked its tokens that way, and binding the same account would revive them.
                await _delete(cluster, f"{_ACCOUNTS}/{account.name}", "ServiceAccount")
                exists = False
            if not exists:
                body = {"metadata": {"name": account.name, "labels": account.labels}}
                await cluster.request("POST", _ACCOUNTS, "create a ServiceAccount", body)
            missing_namespaces = await _set_rights(cluster, account, access)
            request = {"spec": {"expirationSeconds": int(life)}}
            answer = await cluster.request(
                "POST", f"{_ACCOUNTS}/{account.name}/token", "issue a token", request
            )
            text: str = answer["status"]["token"].strip()
    # Only now, so that a job never holds two connections. Each has buffers of a third of a MiB.
    try:
        token = await _verified(provider.with_token(text), allowed, account, access)
    except WorkloadError as error:
        error.may_have_written = True
        raise
    return token._replace(missing_namespaces=missing_namespaces)


async def _verified(login: Login, allowed: Sequence[Network], account: Account, access: Access) -> Token:
    """Returns a new token once it has been seen to work. Raises WorkloadError if it is unusable."""
    read = read_token(login.token)
    start, end = read.validity
    if read.defect or read.account != account.name or not (start and end):
        raise WorkloadError("The workload cluster issued something that is not this ServiceAccount's token.")
    if len(login.token) > _LONGEST_TOKEN:
        raise WorkloadError(f"The workload cluster issued a token of over {_LONGEST_TOKEN:,} characters.")
    if end < time.time() + (end - start) / 4:
        raise WorkloadError("The workload cluster issued a token that is about to end. Check the clocks.")
    for pause in _SETTLING:
        if await works(login, allowed, account, access):
            return Token(login, end - start, end)
        await asyncio.sleep(pause)
    raise WorkloadError(
        "The workload cluster issued a token, and then refused it. A proxy may be in the way."
    )


async def works(login: Login, allowed: Sequence[Network], account: Account, access: Access) -> bool:
    """Returns whether the account's token is accepted, in one request. Raises WorkloadError if unknown.

    An administrator's token reads its own ServiceAccount, which shows at once if that or its binding is gone.
    """
    path = f"{_ACCOUNTS}/{account.name}" if access == ADMINISTRATOR else "/api"
    try:
        async with connect(login, allowed) as cluster:
            await cluster.request("GET", path, "check the token")
    except WorkloadError as error:
        if error.status in (401, 403, 404):
            return False
        raise
    return True


async def set_rights(
    provider: Login, allowed: Sequence[Network], account: Account, access: Access
) -> tuple[str, ...] | None:
    """Gives an existing account just that access.

    Returns the namespaces of the access that do not exist, or None if there is no such account.
    """
    async with connect(provider, allowed) as cluster:
        with _expecting_kubernetes():
            return await _set_rights(cluster, account, access) if await _find(cluster, account) else None


async def delete(provider: Login, allowed: Sequence[Network], account: Account) -> None:
    """Deletes the account's rights, and then the account, which revokes its tokens."""
    async with connect(provider, allowed) as cluster:
        with _expecting_kubernetes(), contextlib.suppress(NameTaken):
            await _set_rights(cluster, account, Access())
            if await _find(cluster, account):
                await _delete(cluster, f"{_ACCOUNTS}/{account.name}", "ServiceAccount")


def clean_up_command(account_name: str) -> str:
    """Returns the command that does what `delete` does, for a person with access to the workload cluster."""
    kinds = "clusterrolebindings,rolebindings,clusterroles,serviceaccounts"
    return f"kubectl delete {kinds} -A -l {names.ACCOUNT_LABEL}={account_name}"


@contextlib.contextmanager
def _expecting_kubernetes() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError):
        raise WorkloadError("The workload cluster's answer is not that of a Kubernetes API server.") from None


async def _get(cluster: WorkloadCluster, path: str, kind: str) -> Manifest | None:
    try:
        return await cluster.request("GET", path, f"read a {kind}")
    except WorkloadError as error:
        if error.status == 404:
            return None
        raise


async def _find(cluster: WorkloadCluster, account: Account) -> bool:
    """Returns whether the ServiceAccount exists. Raises NameTaken if it is not ours."""
    found = await _get(cluster, f"{_ACCOUNTS}/{account.name}", "ServiceAccount")
    if found is not None and not account.owns(found):
        raise NameTaken("ServiceAccount", f"{names.ACCOUNT_NAMESPACE}/{account.name}")
    return found is not None


async def _is_bound(cluster: WorkloadCluster, account: Account) -> bool:
    """Returns whether the account's ClusterRoleBinding exists, and still names it."""
    found = await _get(cluster, f"{_path('ClusterRoleBinding', '')}/{account.name}", "ClusterRoleBinding")
    return found is not None and _subject(account) in (found.get("subjects") or ())


def _subject(account: Account) -> Manifest:
    return {"kind": "ServiceAccount", "namespace": names.ACCOUNT_NAMESPACE, "name": account.name}


def _wanted_rights(account: Account, access: Access) -> dict[tuple[str, str], Manifest]:
    """Returns the content of each RBAC object, by its kind and namespace."""
    if not (access.cluster_role or access.rules):
        return {}
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": access.cluster_role or account.name},
        "subjects": [_subject(account)],
    }
    role = {("ClusterRole", ""): {"rules": list(access.rules)}} if access.rules else {}
    places = [("RoleBinding", one) for one in access.namespaces] or [("ClusterRoleBinding", "")]
    return role | dict.fromkeys(places, binding)


def _path(kind: str, namespace: str) -> str:
    place = f"namespaces/{quote(namespace, safe='')}/" if namespace else ""
    return f"/apis/{_RBAC}/v1/{place}{kind.lower()}s"


async def _set_rights(cluster: WorkloadCluster, account: Account, access: Access) -> tuple[str, ...]:
    """Brings the account's rights up to date, and returns the namespaces of the access that do not exist.

    It takes rights away before it adds any, so that a failure leaves too few and never too many.
    """
    to_create = _wanted_rights(account, access)
    selector = quote(",".join(f"{key}={value}" for key, value in account.labels.items()))
    # By name too, so that the API server reads one object of a cluster-wide kind, and not all of them.
    query = f"labelSelector={selector}&fieldSelector=metadata.name%3D{account.name}"
    for kind in _RIGHTS:
        listed = await cluster.request("GET", f"{_path(kind, '')}?{query}", f"list {kind}s")
        for found in (one for one in listed["items"] if one["metadata"]["name"] == account.name):
            namespace = found["metadata"].get("namespace", "")
            path, wanted = f"{_path(kind, namespace)}/{account.name}", to_create.get((kind, namespace))
            if wanted and all(found.get(field) == value for field, value in wanted.items()):
                del to_create[kind, namespace]
            elif wanted and kind == "ClusterRole":  # in place, so that the rights that stay have no gap
                await cluster.request(
                    "PUT", path, f"update a {kind}", found | to_create.pop((kind, namespace))
                )
            else:
                await _delete(cluster, path, kind)
    missing_namespaces = []
    for (kind, namespace), content in to_create.items():
        body = {"metadata": {"name": account.name, "labels": account.labels}, **content}
        try:
            await cluster.request("POST", _path(kind, namespace), f"create a {kind}", body)
        except WorkloadError as error:
            if error.status == 409:
                raise NameTaken(kind, account.name) from None
            # A namespace that is being deleted answers 403.
            if not (namespace and error.status in (403, 404)) or await _is_active(cluster, namespace):
                raise
            missing_namespaces.append(namespace)
    return tuple(missing_namespaces)


async def _is_active(cluster: WorkloadCluster, namespace: str) -> bool:
    found = await _get(cluster, f"/api/v1/namespaces/{quote(namespace, safe='')}", "Namespace")
    return found is not None and "deletionTimestamp" not in found["metadata"]


async def _delete(cluster: WorkloadCluster, path: str, kind: str) -> None:
    try:
        await cluster.request("DELETE", path, f"delete a {kind}")
    except WorkloadError as error:
        if error.status != 404:
            raise
