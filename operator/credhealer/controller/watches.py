"""The operator's watches, and what their health amounts to."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from credhealer.core.extension.reader import Reader
from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import CREDENTIAL_HEALTHS, LEASES, PODS, Resource
from credhealer.kube.watching.feed import Feed, Phase
from credhealer.kube.watching.kopf_runner import follow
from credhealer.kube.watching.sparse import SparseFeed
from credhealer.kube.watching.stopping import until_one_ends
from credhealer.kube.wiring import WORKLOADS


class Listing(NamedTuple):
    """How far the watches over one scope have come."""

    is_settled: bool = False
    unlisted: tuple[Reader, ...] = ()  # the readers that reject links, and have not been listed lately
    unwatched: tuple[Reader, ...] = ()  # all the readers whose watch is not current


Progress = dict[str | None, Listing]

_OF_CONSUMERS = (*WORKLOADS.values(), LEASES, PODS)
# Lets a fleet's first links share one look, and is less than it takes to install a reader and use it.
_STILL_ABSENT = 0.2
# Seconds. A first list may be refused in passing, by a busy server or under a Role that is still new. To act
# on that would report a whole fleet as having no agent.
_FIRST_LIST_PATIENCE = 5.0


class Watches:
    def __init__(self, api: Api, own_namespace: str) -> None:
        self._api, self._own_namespace = api, own_namespace
        self._by_namespace: dict[str | None, list[Feed]] = defaultdict(list)
        self._of_reports: list[Feed] = []  # one for each scope
        self._found_absent: dict[Resource, float] = {}

    def add(self, *feeds: Feed) -> None:
        for feed in feeds:
            self._by_namespace[feed.namespace].append(feed)
        self._of_reports += [feed for feed in feeds if feed.resource == CREDENTIAL_HEALTHS]

    async def run(self) -> None:
        alike: dict[object, list[Feed]] = defaultdict(list)
        for feed in self:
            if not isinstance(feed, SparseFeed):
                alike[feed.resource, feed.labels, feed.fields].append(feed)
        sparse = (feed.follow(self._api) for feed in self if isinstance(feed, SparseFeed))
        await until_one_ends(*(follow(self._api, feeds) for feeds in alike.values()), *sparse)

    def __iter__(self) -> Iterator[Feed]:
        return (feed for feeds in self._by_namespace.values() for feed in feeds)

    def _over(self, namespace: str | None) -> list[Feed]:
        return [feed for scope in {namespace, None} for feed in self._by_namespace.get(scope, ())]

    def feed(self, resource: Resource, namespace: str | None, selector: str = "") -> Feed:
        feeds = self._over(namespace)
        return next(one for one in feeds if (one.resource, one.labels or one.fields) == (resource, selector))

    def progress(self) -> Progress:
        """Others' objects need only have been tried: they may be out of our reach for good."""

        def is_far_enough(feed: Feed) -> bool:
            is_others = feed.reader or feed.resource in _OF_CONSUMERS
            return isinstance(feed, SparseFeed) or (feed.attempted if is_others else feed.known)

        has_tried_consumers = all(
            feed.has_been_tried_for(_FIRST_LIST_PATIENCE) if self._is_essential(feed) else feed.attempted
            for feed in self
            if feed.resource in _OF_CONSUMERS
        )
        return {
            scope: Listing(
                has_tried_consumers and all(map(is_far_enough, self._over(scope))),
                tuple(reader for feed, reader in self._of_strict_readers(scope) if not feed.recent),
                tuple(feed.reader for feed in self._over(scope) if feed.reader and not feed.healthy),
            )
            for scope in (feed.namespace for feed in self._of_reports)
        }

    async def has_missed_a_reader(self, namespace: str) -> bool:
        """Whether a strict reader's CRDs have come since the last look for them, and are still unlisted."""
        feeds = [
            feed for feed, reader in self._of_strict_readers(namespace) if reader.home in ("", namespace)
        ]
        for feed in feeds:
            started = time.monotonic()
            is_due = started - self._found_absent.get(feed.resource, 0) > _STILL_ABSENT
            if feed.phase is Phase.ABSENT and is_due:
                with contextlib.suppress(KubeError):  # the feed's own watch reports on that
                    if await self._api.discover(feed.resource):
                        await feed.discovered(is_served=True)
                        continue
                self._found_absent[feed.resource] = started
        return not all(feed.attempted for feed in feeds)

    @property
    def has_crd(self) -> bool:
        return all(feed.phase is not Phase.ABSENT for feed in self._of_reports)

    def essential(self) -> Iterator[Feed]:
        return filter(self._is_essential, self)

    def _is_essential(self, feed: Feed) -> bool:
        """A consumer's namespace that does not exist yet has no Role for us, and that is no fault."""
        is_elsewhere = feed.resource in _OF_CONSUMERS and feed.namespace != self._own_namespace
        return not (feed.is_optional or (is_elsewhere and feed.phase is Phase.FORBIDDEN))

    def blind_spots(self, while_starting: bool = True) -> list[str]:
        blind = (feed for feed in self.essential() if not feed.healthy)
        spots = [f"cannot watch {feed}" for feed in blind if while_starting or feed.attempted]
        if not self.has_crd:
            spots.append("the CredentialHealth CRD is missing: run `credhealer crd | kubectl apply -f -`")
        return spots

    def sees(self, namespace: str) -> bool:
        """Whether the watches that bear on that namespace's credentials are all healthy."""
        return self.has_crd and all(
            feed.healthy
            for feed in self.essential()
            if feed.namespace in (None, namespace) or feed.resource in _OF_CONSUMERS
        )

    def notes(self) -> Iterator[str]:
        """Of what discovery has to do without."""
        for feed in self:
            is_for_discovery = feed.is_optional and (feed.reader or isinstance(feed, SparseFeed))
            if is_for_discovery and (feed.has_failed or feed.phase is Phase.FORBIDDEN):
                what = ".".join(filter(None, (feed.resource.plural, feed.resource.group)))
                yield f"The operator cannot watch {what}, so some credentials may go unnoticed. Allow it to."

    def _of_strict_readers(self, namespace: str | None) -> Iterator[tuple[Feed, Reader]]:
        for feed in self._over(namespace):
            if feed.reader and feed.reader.rejects_links:
                yield feed, feed.reader
