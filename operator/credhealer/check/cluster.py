"""Finds in a cluster what the operator would: each Cluster's Secret, and those of every source."""

import asyncio
from collections.abc import AsyncIterator, Sequence

import click
from pydantic import ValidationError

from credhealer.check.progress import progress
from credhealer.core.facts import ClusterFacts, Subject
from credhealer.core.kubeconfig.address import is_loopback
from credhealer.core.models import Status
from credhealer.core.producers import is_for_people
from credhealer.core.sources import selectors
from credhealer.core.subjects import secret
from credhealer.core.subjects.cluster import cluster_facts
from credhealer.core.subjects.files import Found, Place, found_in_secret, place_of
from credhealer.kube.client import Api, connect
from credhealer.kube.errors import ApiError
from credhealer.kube.resources import CLUSTERS, CREDENTIAL_HEALTHS, SECRETS, Manifest, Resource

_FORBIDDEN = 403
_CLUSTERS_UNSEEN = (
    "Warning: you may not list Clusters, so a missing or unlabelled Secret of theirs goes unseen: "
    "ask for that right."
)


def scan(
    kubeconfig: str | None,
    context: str | None,
    namespaces: Sequence[str],
    all_namespaces: bool,
    keep_kubeconfigs: bool,
) -> tuple[list[Found], dict[Place, Status]]:
    """The credentials, and what an operator has reported of them, from which their history is known."""

    async def run() -> tuple[list[Found], dict[Place, Status]]:
        found: list[Found] = []
        reported: dict[Place, Status] = {}
        unseen = False
        async with connect(kubeconfig, context) as api:
            with progress() as show:
                for scope in [None] if all_namespaces else dict.fromkeys(namespaces or [api.namespace]):
                    # Read first, so that no status is newer than the Secret that it is compared with.
                    reported |= await _reported(api, scope)
                    clusters = await _clusters(api, scope)
                    unseen |= clusters is None
                    async for each in _credentials(api, scope, clusters or {}):
                        found.append(each if keep_kubeconfigs else Found(each.subject, None))
                        show(f"Checked {len(found):,} kubeconfigs")
        if unseen:
            click.echo(_CLUSTERS_UNSEEN, err=True)
        return found, reported

    return asyncio.run(run())


async def _custom_objects(api: Api, resource: Resource, scope: str | None) -> AsyncIterator[Manifest]:
    if served := await api.discover(resource):
        async for manifest in api.list(served, scope):
            yield manifest


async def _reported(api: Api, scope: str | None) -> dict[Place, Status]:
    reported = {}
    try:
        async for health in _custom_objects(api, CREDENTIAL_HEALTHS, scope):
            try:
                reported[place_of(health)] = Status.model_validate(health.get("status"))
            except ValidationError:
                continue  # not written yet, or edited by hand
    except ApiError as error:
        if error.status != _FORBIDDEN:
            raise
    return reported


async def _clusters(api: Api, scope: str | None) -> dict[Place, ClusterFacts] | None:
    """By the place of their Secrets. None if they may not be listed."""
    try:
        return {
            place_of(cluster, of_its_secret=True): cluster_facts(cluster)
            async for cluster in _custom_objects(api, CLUSTERS, scope)
        }
    except ApiError as error:
        if error.status != _FORBIDDEN:
            raise
        return None


async def _credentials(
    api: Api, scope: str | None, clusters: dict[Place, ClusterFacts]
) -> AsyncIterator[Found]:
    on_loopback = is_loopback(api.server)
    seen = set()
    for selector in selectors():
        async for manifest in api.list(SECRETS, scope, labels=selector):
            place = place_of(manifest)
            if place not in seen and (place in clusters or secret.in_scope(manifest)):
                seen.add(place)
                found = found_in_secret(manifest, clusters.get(place), on_loopback)
                if not is_for_people(found.subject):
                    yield found
    for place in clusters.keys() - seen:
        if unlabelled := await api.get(SECRETS, *place):
            yield found_in_secret(unlabelled, clusters[place], on_loopback)
        else:
            yield Found(Subject(*place, None, clusters[place], None, on_loopback), None)
