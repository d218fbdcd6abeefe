"""Finds, creates, marks and deletes credhealer's ServiceAccounts in a workload cluster.

Only an object with all of an account's labels is ours. No other is ever changed or deleted.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, annotation, label
from credhealer.core.api.times import rfc3339, seconds
from credhealer.workload import refusals
from credhealer.workload.client import WorkloadCluster, WorkloadError

MANAGED = {"app.kubernetes.io/managed-by": "credhealer"}
# Of one list. A cluster has a few of our accounts, and an answer may take only so much memory.
MOST_LISTED = 100
_DIGEST = re.compile("[0-9a-f]{12}")
# Characters. That is room for far more requests to revoke than an account is marked with.
_LONGEST_REVOCATIONS = 2048


class NameTaken(WorkloadError):
    """Somebody else's object has the name that ours needs."""

    def __init__(self, kind: str, name: str) -> None:
        super().__init__(
            f"The workload cluster has a {kind} {name} that this install did not make. Delete or rename it.",
            409,
        )


class ServiceAccount(NamedTuple):
    namespace: str
    name: str
    install: str  # "namespace/name" of the install that it belongs to

    @property
    def labels(self) -> dict[str, str]:
        """The labels on the account, and on its role and bindings."""
        return MANAGED | {
            names.ACCOUNT_LABEL: self.name,
            names.INSTALL_LABEL: names.short_digest(self.install),
        }

    @property
    def path(self) -> str:
        return f"{_collection(self.namespace)}/{quote(self.name, safe='')}"


class Marks(NamedTuple):
    """What a ServiceAccount says that it is for. One that 0.3.0 made has none of these."""

    source: str = ""  # "namespace/name" of its Cluster's kubeconfig Secret
    grant: str = ""  # empty for an issued token
    holder: str = ""  # stands for the management cluster that uses it
    former_holder: str = ""  # from which that one has taken it over
    token_end: float | None = None  # of the last of its tokens. None until it has had one
    revocations: tuple[str, ...] = ()  # digests of the requests to revoke that came before it was made
    has_token_secrets: bool = False  # it may have Secret-based tokens, which we must delete


class Found(NamedTuple):
    """A ServiceAccount as it is stored."""

    service_account: ServiceAccount
    is_ours: bool  # by its labels
    uid: str
    resource_version: str
    created: float
    marks: Marks
    has_finalizers: bool = False


async def find(cluster: WorkloadCluster, account: ServiceAccount) -> Found | None:
    stored = await cluster.get(account.path, "ServiceAccount")
    return None if stored is None else _found(stored, account.install)


async def find_all(
    cluster: WorkloadCluster,
    install: str,
    source: str,
    with_others: bool = True,
    name: re.Pattern[str] = names.OUR_ACCOUNT,
) -> list[Found]:
    """Returns the install's accounts for that source, and then those for other sources or with no marks."""
    ours, found = MANAGED | {names.INSTALL_LABEL: names.short_digest(install)}, []
    # Apart, so that the others cannot crowd out the source's own.
    for operator in ("=", "!=") if with_others else ("=",):
        selector = f"{selector_of(ours)},{names.SOURCE_LABEL}{operator}{names.short_digest(source)}"
        path = f"/api/v1/serviceaccounts?limit={MOST_LISTED}&labelSelector={quote(selector)}"
        listed = await cluster.request("GET", path, "list ServiceAccounts")
        found += [_found(one, install) for one in listed["items"]]
    return [one for one in found if one.is_ours and name.fullmatch(one.service_account.name)]


async def create(cluster: WorkloadCluster, account: ServiceAccount, marks: Marks) -> Found:
    """Creates the account, and its namespace if that is missing."""
    body = {"metadata": {"name": account.name, **_metadata(account, marks)}}
    with refusals.explained(refusals.of_creating(account.namespace)):
        if account.namespace != names.ACCOUNT_NAMESPACE and not await has_namespace(
            cluster, account.namespace
        ):
            namespace = {"metadata": {"name": account.namespace, "labels": MANAGED}}
            await cluster.request("POST", "/api/v1/namespaces", "create a Namespace", namespace)
        stored = await cluster.request(
            "POST", _collection(account.namespace), "create a ServiceAccount", body
        )
    return _found(stored, account.install)


async def mark(cluster: WorkloadCluster, found: Found, marks: Marks) -> Found:
    """Stores those marks on the version that was found, unless it has them."""
    if marks == found.marks:
        return found
    patch = {
        "metadata": {"resourceVersion": found.resource_version, **_metadata(found.service_account, marks)}
    }
    stored = await cluster.request("PATCH", found.service_account.path, "annotate a ServiceAccount", patch)
    return _found(stored, found.service_account.install)


async def delete(cluster: WorkloadCluster, account: ServiceAccount) -> None:
    """Deletes the account, which revokes all its tokens."""
    with refusals.explained(refusals.of_deleting(account.namespace)):
        await cluster.delete(account.path, "ServiceAccount")


async def drop_finalizers(cluster: WorkloadCluster, found: Found) -> None:
    """We set none, but one would keep the account, and for a minute its tokens, after it is deleted."""
    if found.has_finalizers:
        patch = {"metadata": {"finalizers": None}}
        await cluster.request("PATCH", found.service_account.path, "edit a ServiceAccount", patch)


async def has_namespace(cluster: WorkloadCluster, namespace: str) -> bool:
    """Returns whether that namespace exists, and is not being deleted."""
    found = await cluster.get(f"/api/v1/namespaces/{quote(namespace, safe='')}", "Namespace")
    return found is not None and "deletionTimestamp" not in found["metadata"]


def selector_of(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def revocations_in(stored: Manifest) -> tuple[str, ...]:
    """Returns the digests of the requests to revoke that came before that object was made."""
    return tuple(
        _DIGEST.findall(annotation(stored, names.REVOCATIONS_ANNOTATION, _LONGEST_REVOCATIONS) or "")
    )


def _collection(namespace: str) -> str:
    return f"/api/v1/namespaces/{quote(namespace, safe='')}/serviceaccounts"


def _metadata(account: ServiceAccount, marks: Marks) -> Manifest:
    labels = {names.SOURCE_LABEL: names.short_digest(marks.source), names.GRANT_LABEL: marks.grant}
    annotations = {
        names.INSTALL_ANNOTATION: account.install,
        names.SOURCE_ANNOTATION: marks.source,
        names.HOLDER_ANNOTATION: marks.holder,
        names.FORMER_HOLDER_ANNOTATION: marks.former_holder,
        names.TOKEN_END_ANNOTATION: rfc3339(marks.token_end) if marks.token_end else "",
        names.REVOCATIONS_ANNOTATION: ",".join(marks.revocations),
        names.HAS_TOKEN_SECRETS_ANNOTATION: "true" if marks.has_token_secrets else "",
    }
    return {
        "labels": account.labels | {key: value for key, value in labels.items() if value},
        "annotations": {key: value for key, value in annotations.items() if value},
    }


def _found(stored: Manifest, install: str) -> Found:
    metadata = stored["metadata"]
    account = ServiceAccount(metadata["namespace"], metadata["name"], install)
    marks = Marks(
        annotation(stored, names.SOURCE_ANNOTATION, 2 * names.LONGEST_NAME) or "",
        label(stored, names.GRANT_LABEL) or "",
        annotation(stored, names.HOLDER_ANNOTATION) or "",
        annotation(stored, names.FORMER_HOLDER_ANNOTATION) or "",
        seconds(annotation(stored, names.TOKEN_END_ANNOTATION)),
        revocations_in(stored),
        annotation(stored, names.HAS_TOKEN_SECRETS_ANNOTATION) is not None,
    )
    # These reach a status and a log, so a server's odd answer must not.
    is_sound = all(map(names.DNS_NAME.fullmatch, (account.namespace, marks.grant or "none", metadata["uid"])))
    is_ours = is_sound and account.labels.items() <= metadata.get("labels", {}).items()
    created = seconds(metadata["creationTimestamp"]) or 0
    has_finalizers = bool(metadata.get("finalizers"))
    return Found(
        account, is_ours, metadata["uid"], metadata["resourceVersion"], created, marks, has_finalizers
    )
