"""Finds in a cluster what the operator would: each Cluster's Secret, and those of every source."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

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
from credhealer.kube.errors import Forbidden
from credhealer.kube.resources import CLUSTERS, CREDENTIAL_HEALTHS, SECRETS

_CLUSTERS_UNSEEN = (
    "Warning: you may not list Clusters, so a missing or unlabelled Secret of theirs goes unseen: "
    "ask for that right."
)


async def scan(
    kubeconfig: str | None, context: str | None, namespaces: Sequence[str] | None, keep_kubeconfigs: bool
) -> tuple[list[Found], dict[Place, Status]]:
    """The credentials, and an operator's reports, which give their history. None is every namespace."""
    found: list[Found] = []
    reported: dict[Place, Status] = {}
    unseen = False
    async with connect(kubeconfig, context) as api:
        with progress() as show:
            for scope in [None] if namespaces is None else dict.fromkeys(namespaces or [api.namespace]):
                # Read first, so that no status is newer than the Secret that it is compared with.
                with suppress(Forbidden):
                    async for health in api.list(CREDENTIAL_HEALTHS, scope):
                        with suppress(ValidationError):  # not written yet, or edited by hand
                            reported[place_of(health)] = Status.model_validate(health.get("status"))
                clusters = await _clusters(api, scope)
                unseen |= clusters is None
                async for each in _credentials(api, scope, clusters or {}):
                    found.append(each if keep_kubeconfigs else Found(each.subject, None))
                    show(f"Checked {len(found):,} kubeconfigs")
    if unseen:
        click.echo(_CLUSTERS_UNSEEN, err=True)
    return found, reported


async def _clusters(api: Api, scope: str | None) -> dict[Place, ClusterFacts] | None:
    """By the place of their Secrets. None if they may not be listed."""
    clusters = api.list(CLUSTERS, scope)
    try:
        return {place_of(one, of_its_secret=True): cluster_facts(one) async for one in clusters}
    except Forbidden:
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
