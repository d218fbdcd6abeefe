"""Every watch that the operator keeps, and what their health amounts to."""

import contextlib
import time
from collections.abc import Coroutine, Iterator
from typing import Any, NamedTuple

from credhealer.controller.consumers.readers import FluxReaders
from credhealer.controller.credentials.cache import Fleet
from credhealer.controller.entry import Entry
from credhealer.controller.kopf_runner import follow_with_kopf
from credhealer.controller.settings import Settings
from credhealer.core import names
from credhealer.core.subjects import secret
from credhealer.core.writes.mirror import is_our_mirror
from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError
from credhealer.kube.feed import Feed, Phase
from credhealer.kube.resources import CLUSTERS, CREDENTIAL_HEALTHS, FLUX_KINDS, SECRETS, Resource
from credhealer.kube.watch import follow

# Lets a fleet's first links share one look, and is less than it takes to install Flux and use it.
_STILL_ABSENT = 0.2


class Scope(NamedTuple):
    """The watches on one namespace, or on all."""

    cluster_secrets: Feed
    clusters: Feed
    opted_in_secrets: Feed
    mirrors: Feed
    healths: Feed
    flux: tuple[Feed, ...]

    @property
    def own(self) -> tuple[Feed, ...]:
        return self.cluster_secrets, self.clusters, self.opted_in_secrets, self.mirrors, self.healths

    def expect(self, entry: Entry) -> None:
        """What comes and goes while a watch is down is never shown by it, and would be believed for ever."""
        if entry.is_watched and entry.secret and not entry.must_fetch:
            (self.opted_in_secrets if entry.secret.opted_in else self.cluster_secrets).expect(entry.key)
        if entry.mirror:
            self.mirrors.expect(entry.key + names.MIRROR_SUFFIX)
        if entry.health:
            self.healths.expect(entry.key)


def _scope(namespace: str | None, fleet: Fleet, flux: FluxReaders) -> Scope:
    return Scope(
        cluster_secrets=Feed(
            SECRETS,
            namespace,
            labels=names.CLUSTER_SECRET_SELECTOR,
            wanted=lambda manifest: secret.cluster_name(manifest) is not None,
            put=fleet.put_secret,
            remove=fleet.doubt_secret,
        ),
        clusters=Feed(CLUSTERS, namespace, put=fleet.put_cluster, remove=fleet.remove_cluster),
        opted_in_secrets=Feed(
            SECRETS,
            namespace,
            labels=names.OPTED_IN_SELECTOR,
            put=fleet.put_secret,
            remove=fleet.doubt_secret,
        ),
        mirrors=Feed(
            SECRETS,
            namespace,
            labels=f"{names.MIRROR_LABEL}=true",
            wanted=is_our_mirror,
            put=fleet.put_mirror,
            remove=fleet.remove_mirror,
        ),
        healths=Feed(CREDENTIAL_HEALTHS, namespace, put=fleet.put_health, remove=fleet.remove_health),
        flux=tuple(flux.feed(resource, namespace) for resource in FLUX_KINDS),
    )


class Sources:
    def __init__(
        self, settings: Settings, fleet: Fleet, flux: FluxReaders, consumer_feeds: list[Feed]
    ) -> None:
        """`consumer_feeds` are those of Leases, Deployments and pods."""
        self._scopes = {namespace: _scope(namespace, fleet, flux) for namespace in settings.scopes}
        self._consumer_feeds = consumer_feeds
        self._own_namespace = settings.own_namespace
        self._found_absent: dict[Resource, float] = {}

    async def has_missed_flux(self, api: Api, namespace: str) -> bool:
        """Whether Flux's CRDs have come since they were last looked for, and are still to be listed."""
        feeds = self.scope(namespace).flux
        for feed in feeds:
            started = time.monotonic()
            is_due = started - self._found_absent.get(feed.resource, 0) > _STILL_ABSENT
            if feed.phase is Phase.ABSENT and is_due:
                with contextlib.suppress(KubeError):  # the feed's own watch reports on that
                    if await api.discover(feed.resource):
                        feed.found()
                        continue
                self._found_absent[feed.resource] = started
        return not all(feed.attempted for feed in feeds)

    def scope(self, namespace: str) -> Scope:
        return self._scopes.get(namespace) or self._scopes[None]

    @property
    def has_crd(self) -> bool:
        return all(scope.healths.phase is not Phase.ABSENT for scope in self._scopes.values())

    def essential(self) -> list[Feed]:
        """A consumer's namespace that does not exist yet has no Role for us, and that is no fault."""
        feeds = [feed for scope in self._scopes.values() for feed in (*scope.own, *scope.flux)]
        return feeds + [
            feed
            for feed in self._consumer_feeds
            if feed.phase is not Phase.FORBIDDEN or feed.namespace == self._own_namespace
        ]

    @staticmethod
    def sees(feed: Feed) -> bool:
        """Another project's CRD may be absent. Without our own, nothing can be reported."""
        return feed.healthy and not (feed.resource == CREDENTIAL_HEALTHS and feed.phase is Phase.ABSENT)

    def blind_spots(self) -> list[str]:
        spots = [f"cannot watch {feed}" for feed in self.essential() if not feed.healthy]
        if not self.has_crd:
            spots.append("the CredentialHealth CRD is missing: run `credhealer crd | kubectl apply -f -`")
        return spots

    def progress(self) -> dict[str | None, tuple[bool, bool]]:
        """For each scope: whether it is settled, and whether Flux's objects are known."""
        has_tried_consumers = all(feed.attempted for feed in self._consumer_feeds)
        return {
            namespace: (
                has_tried_consumers
                and all(feed.known for feed in scope.own)
                and all(feed.attempted for feed in scope.flux),
                all(feed.recent for feed in scope.flux),
            )
            for namespace, scope in self._scopes.items()
        }

    def watches(self, api: Api) -> Iterator[Coroutine[Any, Any, None]]:
        """kopf delivers the Clusters and the opted-in Secrets.

        It takes one selector for a resource and cannot select by name, so the rest use a plain watch. So
        do the Clusters' Secrets, where kopf's work on each event would add a third to a rotation's CPU.
        """
        scopes = self._scopes.values()
        yield follow_with_kopf(api, [scope.opted_in_secrets for scope in scopes])
        yield follow_with_kopf(api, [scope.clusters for scope in scopes])
        for scope in scopes:
            for feed in (scope.cluster_secrets, scope.mirrors, scope.healths, *scope.flux):
                yield follow(api, feed)
        for feed in self._consumer_feeds:
            yield follow(api, feed)
