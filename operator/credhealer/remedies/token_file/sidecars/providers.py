"""Keeps the providers that were found by their label, and asks the API server whose Secrets each may read."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass

from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError
from credhealer.remedies.token_file.consumers.providers import MOST_IN_A_NAMESPACE, Provider
from credhealer.remedies.token_file.sidecars.reviews import scope_of

log = logging.getLogger(__name__)

# Seconds between reviews. They start short, because a provider's binding may come just after its Deployment.
_FIRST_INTERVAL, _LONGEST_INTERVAL = 1.0, 120.0
# Seconds for which the first list waits for reviews in all, so that a restart does not make conditions flap.
_PATIENCE_AT_START = 1.0
_MOST_NAMED_IN_A_NOTE = 5

_CANNOT_REVIEW = (
    "The operator cannot ask what a provider may read, so a provider that is not a consumer counts only for "
    "its own namespace. Let the operator create SubjectAccessReviews, or run helm upgrade."
)


@dataclass
class _Found:
    claimed: Provider
    scope: str | None = None  # where it counts, as `scope_of` says; None too while that is not yet known
    is_reviewed: bool = False
    due: float = 0.0
    interval: float = _FIRST_INTERVAL


def _what_is_reviewed(provider: Provider) -> tuple[str, str]:
    return provider.account, provider.namespace_served


class Providers:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._found: dict[str, dict[str, _Found]] = {}  # by namespace and name
        self._has_news, self._is_idle = asyncio.Event(), asyncio.Event()
        self._patient_until: float | None = None

    async def put(self, key: str, provider: Provider | None) -> None:
        namespace, _, name = key.partition("/")
        neighbours = self._found.pop(namespace, {})
        before = neighbours.pop(name, None)
        if before and provider and _what_is_reviewed(before.claimed) == _what_is_reviewed(provider):
            neighbours[name], before.claimed = before, provider
        elif provider and len(neighbours) < MOST_IN_A_NAMESPACE:
            neighbours[name] = _Found(provider)
            self._is_idle.clear()
            self._has_news.set()
        if neighbours:
            self._found[namespace] = neighbours
        if self._has_news.is_set():
            self._patient_until = self._patient_until or time.monotonic() + _PATIENCE_AT_START
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._is_idle.wait(), self._patient_until - time.monotonic())

    def counted(self) -> tuple[Provider, ...]:
        """Returns the providers, each limited to where it counts.

        Cluster-wide ones and core come first, as lists are cut short.
        """
        counted = (
            one.claimed._replace(namespace_served=one.scope) for one in self._all() if one.scope is not None
        )
        return tuple(sorted(counted, key=lambda one: (one.is_local, not one.is_core, str(one.consumer))))

    def notes(self) -> Iterator[str]:
        if any(found.scope and not found.is_reviewed for found in self._all()):
            yield _CANNOT_REVIEW
        if full := sorted(name for name, found in self._found.items() if len(found) == MOST_IN_A_NAMESPACE):
            named = ", ".join(full[:_MOST_NAMED_IN_A_NOTE]) + ", ..." * (len(full) > _MOST_NAMED_IN_A_NOTE)
            yield (
                f"Only {MOST_IN_A_NAMESPACE} providers are looked at in one namespace, so more "
                f"may go unnoticed in {named}. Take the provider label off the others."
            )

    async def run(self) -> None:
        while True:
            self._has_news.clear()
            for found in [one for one in self._all() if one.due <= time.monotonic()]:
                await self._review(found)
            if not self._has_news.is_set():
                self._is_idle.set()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), _FIRST_INTERVAL)

    def _all(self) -> Iterator[_Found]:
        return (found for neighbours in self._found.values() for found in neighbours.values())

    async def _review(self, found: _Found) -> None:
        """Asks where the provider may read Secrets. Until there is an answer, it counts in its own
        namespace."""
        try:
            found.scope, found.is_reviewed = await scope_of(self._api, found.claimed), True
        except KubeError as error:
            log.debug("cannot review the provider %s: %s", found.claimed.consumer, error)
            home = found.claimed.consumer.namespace
            if not found.is_reviewed and home in found.claimed.possible_scopes:
                found.scope = home
        found.due = time.monotonic() + found.interval
        found.interval = min(2 * found.interval, _LONGEST_INTERVAL)
