"""All of the operator's watches, and what their state means for readiness and for each namespace."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from credhealer.controller.record import Record
from credhealer.controller.settings import Settings
from credhealer.core.extension.reader import Reader
from credhealer.core.facts import SecretFacts
from credhealer.core.sources import ALL_OTHERS
from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError
from credhealer.kube.informer import Informer
from credhealer.kube.resources import (
    CLUSTERS,
    CREDENTIAL_HEALTHS,
    DEPLOYMENTS,
    LEASES,
    PODS,
    SECRETS,
    STATEFUL_SETS,
    Resource,
)
from credhealer.kube.tasks import until_one_ends
from credhealer.kube.watch import Phase, Watch


class Listing(NamedTuple):
    """How far the watches over one scope have come."""

    has_synced: bool = False
    unlisted: tuple[Reader, ...] = ()  # the readers that reject links, and have not been listed lately
    unwatched: tuple[Reader, ...] = ()  # all the readers whose watch is not up to date
    knows_clusters: bool = False


Progress = dict[str | None, Listing]  # by namespace; None is all of them

_OF_CONSUMERS = (DEPLOYMENTS, STATEFUL_SETS, LEASES, PODS)
# Seconds. Lets a fleet's first links share one look, and is less than it takes to install a reader and use
# it.
_STILL_ABSENT = 0.2
# Seconds. A first list may be refused in passing, by a busy server or under a Role that is still new. To act
# on that would report a whole fleet as having no agent.
_FIRST_LIST_PATIENCE = 5.0


def _is_for_discovery(watch: Watch) -> bool:
    return watch.resource == SECRETS and watch.labels == ALL_OTHERS


class Watches:
    def __init__(self, api: Api, settings: Settings) -> None:
        self.changed = asyncio.Event()  # set when something has changed that may bear on whole namespaces
        self._api, self._settings = api, settings
        self._by_namespace: dict[str | None, list[Watch]] = defaultdict(list)
        self._by_selector: dict[tuple[Resource, str | None, str], Watch] = {}
        self._readers: dict[Watch, Reader] = {}
        self._of_reports: list[Watch] = []  # one for each scope
        self._of_remedies: dict[Watch, str] = {}  # each with what to say while its CRD is missing
        self._showing: dict[str, Callable[[SecretFacts], object]] = {}  # by label selector
        self._found_absent: dict[Resource, float] = {}

    def add(self, watch: Watch, reader: Reader | None = None) -> None:
        """Registers a watch. `reader` is the tool whose objects it shows, if they name Secrets."""
        watch.on_change = self.changed.set
        self._by_namespace[watch.namespace].append(watch)
        self._by_selector.setdefault((watch.resource, watch.namespace, watch.labels or watch.fields), watch)
        if reader:
            self._readers[watch] = reader
        if watch.resource == CREDENTIAL_HEALTHS:
            self._of_reports.append(watch)

    def add_for_remedy(self, watch: Watch, if_absent: str) -> None:
        """Registers a watch on a remedy's own CRD. No credential waits for it to sync."""
        self.add(watch)
        self._of_remedies[watch] = if_absent

    def add_for_secrets(self, watch: Watch, shows: Callable[[SecretFacts], object]) -> None:
        """Registers a watch whose handler puts whole Secrets into the store. `shows` says which."""
        self.add(watch)
        self._showing[watch.labels] = shows

    async def run(self) -> None:
        """Runs the informers. kopf makes the requests of the other watches."""
        informers = (watch.run(self._api) for watch in self if isinstance(watch, Informer))
        await until_one_ends(*informers, *(watch.redeliver_failed_events(self._api) for watch in self))

    def __iter__(self) -> Iterator[Watch]:
        return (watch for watches in self._by_namespace.values() for watch in watches)

    def get(self, resource: Resource, namespace: str | None, selector: str = "") -> Watch:
        """Returns the watch with that selector that covers the namespace."""
        return (
            self._by_selector.get((resource, namespace, selector))
            or self._by_selector[resource, None, selector]
        )

    def is_watched(self, record: Record) -> bool:
        """Returns whether a healthy watch would tell us of a change to the record's Secret."""
        watch = self._watch_of(record)
        return watch is not None and watch.is_healthy

    def track_for_deletion(self, record: Record) -> None:
        """Tells the watches of objects that we fetched or made, so that they notice if those are deleted."""
        if not record.is_stale and (watch := self._watch_of(record)):
            watch.track_for_deletion(record.key)
        if record.report:
            self.get(CREDENTIAL_HEALTHS, record.subject.namespace).track_for_deletion(record.key)

    def progress(self) -> Progress:
        """Says which scopes have synced. Other tools' objects may be forbidden for good, so one try
        counts."""

        def is_far_enough(watch: Watch) -> bool:
            if watch.resource == CLUSTERS:  # their list fails while Cluster API's conversion webhook is down
                return watch.has_been_tried_for(_FIRST_LIST_PATIENCE)
            is_others = (
                watch in self._readers or watch in self._of_remedies or watch.resource in _OF_CONSUMERS
            )
            return _is_for_discovery(watch) or (watch.was_attempted if is_others else watch.has_synced)

        has_tried_consumers = all(
            watch.has_been_tried_for(_FIRST_LIST_PATIENCE)
            if self._is_essential(watch) or (watch.is_optional and watch.phase is not Phase.FORBIDDEN)
            else watch.was_attempted
            for watch in self
            if watch.resource in _OF_CONSUMERS
        )
        return {
            scope: Listing(
                has_tried_consumers and all(map(is_far_enough, self._over(scope))),
                tuple(
                    reader
                    for watch, reader in self._of_readers(scope)
                    if reader.rejects_links and not watch.is_recent
                ),
                tuple(reader for watch, reader in self._of_readers(scope) if not watch.is_healthy),
                self.get(CLUSTERS, scope).has_synced,
            )
            for scope in self._settings.scopes
        }

    async def find_new_readers(self, namespace: str) -> bool:
        """Looks for the CRDs of tools that reject a link. Returns whether any of them has yet to be
        listed."""
        watches = [
            watch
            for watch, reader in self._of_readers(namespace)
            if reader.rejects_links and reader.home in ("", namespace)
        ]
        for watch in watches:
            started = time.monotonic()
            if (
                watch.phase is Phase.ABSENT
                and started - self._found_absent.get(watch.resource, 0) > _STILL_ABSENT
            ):
                with contextlib.suppress(KubeError):  # the informer reports on that
                    if await self._api.discover(watch.resource):
                        await watch.note_discovery(is_served=True)
                        continue
                self._found_absent[watch.resource] = started
        return not all(watch.was_attempted for watch in watches)

    @property
    def has_crd(self) -> bool:
        """Whether the CredentialHealth CRD is installed."""
        return all(watch.phase is not Phase.ABSENT for watch in self._of_reports)

    def essential(self) -> Iterator[Watch]:
        """Yields the watches without which the operator is not ready."""
        return filter(self._is_essential, self)

    def problems(self, while_starting: bool = True) -> list[str]:
        """Says which essential watches are down. Unless `while_starting`, one not yet tried is left out."""
        down = (watch for watch in self.essential() if not watch.is_healthy)
        found = [f"cannot watch {watch}" for watch in down if while_starting or watch.was_attempted]
        if not self.has_crd:
            found.append("the CredentialHealth CRD is missing: run `credhealer crd | kubectl apply -f -`")
        return found + [
            problem for watch, problem in self._of_remedies.items() if watch.phase is Phase.ABSENT
        ]

    def are_healthy_for(self, namespace: str) -> bool:
        """Returns whether all the watches that bear on that namespace's credentials are healthy."""
        return self.has_crd and all(
            watch.is_healthy
            for watch in self.essential()
            if watch.namespace in (None, namespace) or watch.resource in _OF_CONSUMERS
        )

    def notes(self) -> Iterator[str]:
        """Says what discovery cannot see."""
        for watch in self:
            is_for_discovery = watch.is_optional and (watch in self._readers or _is_for_discovery(watch))
            if is_for_discovery and (watch.has_failed or watch.phase is Phase.FORBIDDEN):
                what = ".".join(filter(None, (watch.resource.plural, watch.resource.group)))
                yield f"The operator cannot watch {what}, so some credentials may go unnoticed. Allow it to."

    def _watch_of(self, record: Record) -> Watch | None:
        subject = record.subject
        if record.selected_by and not record.selector:
            return record.selected_by[0]
        is_discovered = (
            self._settings.discover and subject.secret and record.is_discoverable and not subject.cluster
        )
        of_remedies = (
            one for one, shows in self._showing.items() if subject.secret and shows(subject.secret)
        )
        selector = record.selector or next(of_remedies, None) or (is_discovered and ALL_OTHERS)
        return self.get(SECRETS, subject.namespace, selector) if selector else None

    def _over(self, namespace: str | None) -> list[Watch]:
        return [watch for scope in {namespace, None} for watch in self._by_namespace.get(scope, ())]

    def _of_readers(self, namespace: str | None) -> Iterator[tuple[Watch, Reader]]:
        return ((watch, self._readers[watch]) for watch in self._over(namespace) if watch in self._readers)

    def _is_essential(self, watch: Watch) -> bool:
        # A consumer's namespace that does not exist yet has no Role for us, and that is no fault.
        is_elsewhere = watch.resource in _OF_CONSUMERS and watch.namespace != self._settings.own_namespace
        return not (watch.is_optional or (is_elsewhere and watch.phase is Phase.FORBIDDEN))
