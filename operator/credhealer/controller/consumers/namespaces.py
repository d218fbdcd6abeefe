"""The state that a namespace's credentials share: whether its watches have synced, and its agents' health."""

import time
from collections.abc import Callable
from typing import NamedTuple

from credhealer.controller.consumers.agents import Agents
from credhealer.controller.consumers.deployments import Deployments, Search
from credhealer.controller.consumers.read_reports import ReadReports
from credhealer.controller.queue import ACT, REPORT
from credhealer.controller.watches import Listing, Progress, Watches
from credhealer.core.consumers.expected import ExpectedConsumers, expected_consumers
from credhealer.core.consumers.providers import Provider, managers_of, providers_of
from credhealer.core.consumers.state import Agent, ConsumerState, Coverage, coverage
from credhealer.core.consumers.versions import Managers
from credhealer.core.extension.reader import Reader

# Seconds for which an agent that has gone may be on its way back, as when its pod is replaced.
_RESTART_TIME = 30.0
# Pods that never stop coming and going must not keep old verdicts standing.
_LONGEST_SETTLING = 180.0


class NamespaceState(NamedTuple):
    has_synced: bool  # until its watches have, a status would be premature and soon be rewritten
    unlisted_reader: Reader | None  # one that rejects links, and whose objects have not been listed lately
    coverage: Coverage
    consumers: ExpectedConsumers
    unwatched_reader: Reader | None  # any whose objects are not being watched at this moment
    knows_clusters: bool  # if not, their first list keeps failing


def _bears_on_links(before: NamespaceState, after: NamespaceState) -> bool:
    return after._replace(consumers=before.consumers, unwatched_reader=before.unwatched_reader) != before


class Namespaces:
    """Caches each namespace's state. `refresh` reads all of its inputs at once, so that they agree."""

    def __init__(
        self,
        watches: Watches,
        agents: Agents,
        deployments: Deployments,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._clock = clock
        self._watches, self._agents, self._deployments = watches, agents, deployments
        self.agents: tuple[Agent, ...] = ()
        self.consumers: tuple[ConsumerState, ...] = ()
        self._search = Search()
        self.notes: tuple[str, ...] = ()
        self._progress: Progress = {}
        self._states: dict[str, NamespaceState] = {}
        self._back_by: dict[str, float] = {}  # the namespaces that have just lost an agent
        self._settled_by: float | None = None  # while an agent or a pod has only just come or gone
        self._patient_until: float | None = None  # with one unbroken spell of that
        self._is_patient = True

    @property
    def read_reports(self) -> ReadReports:
        return self._agents.read_reports

    @property
    def unwired(self) -> tuple[Provider, ...]:
        return self._search.unwired

    def of(self, namespace: str) -> NamespaceState:
        if namespace not in self._states:
            listing = self._progress.get(namespace) or self._progress.get(None, Listing())
            unlisted, unwatched = (
                next((one for one in readers if one.home in ("", namespace)), None)
                for readers in (listing.unlisted, listing.unwatched)
            )
            covered = coverage(namespace, self.agents, self.consumers, self.unwired)
            covered = covered._replace(
                is_restarting=namespace in self._back_by, managers=self._managers(namespace)
            )
            watching = expected_consumers(
                namespace, self.agents, self.consumers, self._settled_by is not None, self.unwired
            )
            watching = watching._replace(is_settling=watching.is_settling and self._is_patient)
            self._states[namespace] = NamespaceState(
                listing.has_synced, unlisted, covered, watching, unwatched, listing.knows_clusters
            )
        return self._states[namespace]

    def refresh(self) -> dict[str, int]:
        """Looks again. Returns the namespaces whose state has changed, each with its queue priority."""
        known = self._deployments
        present = (self._agents.all(), known.states(), known.search(), self._watches.progress())
        now, self.notes = self._clock(), tuple(known.notes())
        moments = (*self._back_by.values(), self._settled_by, self._is_patient and self._patient_until)
        is_any_overdue = any(moment and moment <= now for moment in moments)
        if present == (self.agents, self.consumers, self._search, self._progress) and not is_any_overdue:
            return {}
        running_before = self._running()
        self.agents, self.consumers, self._search, self._progress = present
        self._settle(bool(running_before) and running_before != self._running(), now)
        before, self._states = self._states, {}
        self._back_by = self._restarts(before, now)
        return {
            namespace: ACT if _bears_on_links(was, state) else REPORT
            for namespace, was in before.items()
            if (state := self.of(namespace)) != was
        }

    def forget_all_but(self, namespaces: set[str]) -> None:
        self._states = {name: state for name, state in self._states.items() if name in namespaces}

    def _managers(self, namespace: str) -> Managers:
        named = (one.manager for one in self.consumers if one.manager)
        seen = (*named, *managers_of(namespace, self._search.providers))
        return Managers(seen, self._search.is_possible, self._deployments.ceiling)

    def _settle(self, has_changed: bool, now: float) -> None:
        if has_changed:
            self._settled_by = now + _RESTART_TIME
        elif self._settled_by and self._settled_by <= now:
            self._settled_by = None
        is_settling = self._settled_by or any(agent.is_new for agent in self.agents)
        self._patient_until = (self._patient_until or now + _LONGEST_SETTLING) if is_settling else None
        self._is_patient = self._patient_until is None or now < self._patient_until

    def _running(self) -> set[str]:
        return {agent.lease for agent in self.agents}.union(*(one.running_uids for one in self.consumers))

    def _restarts(self, before: dict[str, NamespaceState], now: float) -> dict[str, float]:
        if any(consumer.problem for consumer in self.consumers):
            return {}
        back_by = {name: now + _RESTART_TIME for name, was in before.items() if was.coverage.is_whole}
        return {
            namespace: moment
            for namespace, moment in (back_by | self._back_by).items()
            if moment > now
            and not coverage(namespace, self.agents, self.consumers).is_whole
            and not any(one.is_core for one in providers_of(namespace, self.unwired))
        }
