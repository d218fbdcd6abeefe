"""Makes Secret-based tokens in a workload cluster, and deletes each at the end of its life."""

import asyncio
import base64
import contextlib
import math
import re
import secrets
import time
from collections.abc import Mapping
from typing import NamedTuple

from credhealer.core import names
from credhealer.core.account_tokens import Schedule, schedule_of
from credhealer.core.api.metadata import Manifest, annotation, label
from credhealer.core.api.times import rfc3339, seconds
from credhealer.core.health import clean_up
from credhealer.workload.client import WorkloadCluster, WorkloadError
from credhealer.workload.service_accounts import MANAGED, MOST_LISTED, ServiceAccount, revocations_in

VERBS = ("create", "get", "list", "patch", "delete")  # all that this module needs

_TYPE = "kubernetes.io/service-account-token"
# The API server puts the day of a token's last use here, and puts the label back if it is removed.
_LAST_USED = "kubernetes.io/legacy-token-last-used"
_DAY = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
# Seconds between looks at a new Secret. Kubernetes' token controller usually fills it in at once.
_PAUSES = (0.02, 0.05, 0.1, 0.3, 0.5, 1, 2, 3)
# Seconds. A token is deleted only after it has gone unused for a quarter of its life, or for this long.
_LONGEST_SILENCE = 24 * 3600
# Seconds between looks at a token that is being watched, which is how soon a reader's restart is noticed.
_LOOK_INTERVAL = 3600
_MOST_ORIGINALS = 8
_FIRST_TO_RECORD = 27  # the minor version of Kubernetes from which that label is on by default


class TokenSecret(NamedTuple):
    """The metadata of a Secret that holds a token. The token itself is not kept."""

    namespace: str
    name: str
    last_used: str  # a day. Empty if it has not been used since `watched_since`
    watched_since: float | None  # when we last removed that label
    was_used: bool  # it had the label again at that time
    originals: tuple[str, ...]  # the names of the token Secrets that were there before ours
    revokes: tuple[str, ...]  # those of them to delete, if it was made for a request to revoke
    holder: str  # what it calls the management cluster that uses it
    revocations: tuple[str, ...]  # digests of the requests to revoke that came before it was made

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class Retirement(NamedTuple):
    """How the replaced tokens of one owner stand."""

    remaining: tuple[str, ...] = ()  # by name
    in_use: tuple[str, ...] = ()  # as namespace/name, those of them that are past their end and still used
    next_time: float = math.inf  # on the wall clock


def new_name(owner: str, life: float) -> str:
    """Returns a name that no Secret has had. `owner` is a digest by which to find the token again."""
    start = int(time.time())
    return Schedule(owner, start, start + int(life)).secret_name(secrets.token_hex(4))


async def create(
    cluster: WorkloadCluster,
    account: ServiceAccount,
    uid: str,
    name: str,
    annotations: Mapping[str, str] = {},
) -> str:
    """Returns a new token of the ServiceAccount with that UID. If it raises, `discard` that name."""
    of_account = {
        "kubernetes.io/service-account.name": account.name,
        "kubernetes.io/service-account.uid": uid,
    }
    metadata = {
        "name": name,
        "labels": MANAGED | {names.OWNER_LABEL: _schedule(name).owner},
        "annotations": {key: value for key, value in (of_account | dict(annotations)).items() if value},
    }
    body = {"type": _TYPE, "metadata": metadata}
    await cluster.request("POST", _path(account.namespace), "create a token's Secret", body)
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        stored = await cluster.get(_path(account.namespace, name), "Secret") or {}
        if token := stored.get("data", {}).get("token"):
            with contextlib.suppress(ValueError):
                return base64.b64decode(token).decode().strip()
    raise WorkloadError("The workload cluster put no token into a new Secret. See that its controllers run.")


async def find(cluster: WorkloadCluster, namespace: str, name: str) -> TokenSecret | None:
    """Returns None unless a Secret of that name holds a ServiceAccount's token."""
    stored = await cluster.get(_path(namespace, name), "Secret")
    return _token_secret(namespace, stored) if stored and stored.get("type") == _TYPE else None


async def find_all(cluster: WorkloadCluster, namespace: str, owner: str) -> list[TokenSecret]:
    """Returns that owner's token Secrets."""
    path = f"{_path(namespace)}?limit={MOST_LISTED}&labelSelector={names.OWNER_LABEL}%3D{owner}"
    listed = await cluster.request("GET", path, "list Secrets", only_metadata=True)
    found = (_token_secret(namespace, one) for one in listed["items"] or ())
    return [one for one in found if (schedule := schedule_of(one.name)) and schedule.owner == owner]


async def delete(cluster: WorkloadCluster, namespace: str, name: str) -> None:
    await cluster.delete(_path(namespace, name), "Secret")


async def discard(cluster: WorkloadCluster, namespace: str, name: str) -> bool:
    """Deletes a token that nobody has been given, and returns whether it could. If not, `retire` will."""
    with contextlib.suppress(WorkloadError):
        await delete(cluster, namespace, name)
        return True
    return False


async def retire(
    cluster: WorkloadCluster, replaced: list[TokenSecret], not_before: float, spares_used: bool
) -> Retirement:
    """Deletes each of those tokens at its end, or at `not_before` if that is later.

    With `spares_used`, a token must also have been watched for a while, and not used in that time.
    """
    remaining, in_use, next_time, now = [], [], math.inf, time.time()
    for one in replaced:
        _, start, end = _schedule(one.name)
        silence = min((end - start) / 4, _LONGEST_SILENCE) if spares_used else 0
        due, is_used = max(end - silence, not_before), False
        if spares_used and (one.watched_since or now >= due):
            due, is_used = await _watch(cluster, one, max(end, not_before), silence, now)
        if now >= due:
            await delete(cluster, one.namespace, one.name)
            continue
        remaining.append(one.name)
        in_use += [one.key] if is_used and now >= end else []
        next_time = min(next_time, due)
    return Retirement(tuple(remaining), tuple(in_use), next_time)


async def _check_use_is_recorded(cluster: WorkloadCluster, one: TokenSecret) -> None:
    """Raises WorkloadError if the absence of the label would say nothing."""
    version = await cluster.request("GET", "/version", "tell its version")
    if not ((minor := re.match("[0-9]{1,4}", version["minor"])) and int(minor[0]) >= _FIRST_TO_RECORD):
        raise WorkloadError(
            f"Kubernetes records a token's use only from 1.{_FIRST_TO_RECORD} on, so credhealer cannot tell "
            "whether a reader still needs this one. Restart the Secret's readers, and then run in the "
            f"workload cluster: {clean_up.of_token_secrets([one.key])}"
        )


async def _watch(
    cluster: WorkloadCluster, one: TokenSecret, end: float, silence: float, now: float
) -> tuple[float, bool]:
    """Returns when to look again, which is the past if the token may go, and whether it is in use."""
    since, interval = one.watched_since, min(silence, _LOOK_INTERVAL)
    if since and now < since + interval:
        return since + interval, one.was_used
    if since and not one.last_used:
        return min(now + interval, max(end, since + silence)), False
    if not (since or one.last_used):
        await _check_use_is_recorded(cluster, one)
    noted = {
        names.WATCHED_SINCE_ANNOTATION: rfc3339(now),
        names.WAS_USED_ANNOTATION: "true" if since else None,
    }
    patch = {"metadata": {"labels": {_LAST_USED: None}, "annotations": noted}}
    await cluster.request("PATCH", _path(one.namespace, one.name), "label a token's Secret", patch)
    return now + interval, since is not None


def _schedule(name: str) -> Schedule:
    schedule = schedule_of(name)
    assert schedule
    return schedule


def _path(namespace: str, name: str = "") -> str:
    return f"/api/v1/namespaces/{namespace}/secrets/{name}".rstrip("/")


def _names_in(stored: Manifest, key: str) -> tuple[str, ...]:
    listed = (annotation(stored, key, None) or "").split(",")[-_MOST_ORIGINALS:]
    return tuple(filter(names.DNS_NAME.fullmatch, listed))


def _token_secret(namespace: str, stored: Manifest) -> TokenSecret:
    # These reach a status and a path, so a server's odd answer must not.
    day = label(stored, _LAST_USED) or ""
    return TokenSecret(
        namespace,
        stored["metadata"]["name"],
        day if _DAY.fullmatch(day) else "",
        seconds(annotation(stored, names.WATCHED_SINCE_ANNOTATION)),
        annotation(stored, names.WAS_USED_ANNOTATION) is not None,
        _names_in(stored, names.ORIGINALS_ANNOTATION),
        _names_in(stored, names.REVOKES_ANNOTATION),
        annotation(stored, names.HOLDER_ANNOTATION) or "",
        revocations_in(stored),
    )
