"""Which agents and consumers serve each namespace, and how healthy they are."""

import time
from collections.abc import Callable
from typing import NamedTuple

from credhealer.controller.queue import ACT, REPORT
from credhealer.remedies.token_file.consumers.expected import ExpectedConsumers, expected_consumers
from credhealer.remedies.token_file.consumers.providers import Provider, managers_of, providers_of
from credhealer.remedies.token_file.consumers.state import Agent, ConsumerState, Coverage, coverage
from credhealer.remedies.token_file.consumers.versions import Managers
from credhealer.remedies.token_file.sidecars.agents import Agents
from credhealer.remedies.token_file.sidecars.deployments import Deployments, Search

# Seconds for which an agent that has gone may be on its way back, as when its pod is replaced.
_RESTART_TIME = 30.0
# Pods that never stop coming and going must not keep old verdicts standing.
_LONGEST_SETTLING = 180.0


class NamespaceCoverage(NamedTuple):
    coverage: Coverage
    consumers: ExpectedConsumers


class Coverages:
    """Caches each namespace's coverage. `refresh` reads all of its inputs at once, so that they agree."""

    def __init__(
        self,
        agents: Agents,
        deployments: Deployments,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._clock = clock
        self._agents, self._deployments = agents, deployments
        self.agents: tuple[Agent, ...] = ()
        self.consumers: tuple[ConsumerState, ...] = ()
        self._search = Search()
        self.notes: tuple[str, ...] = ()
        self._states: dict[str, NamespaceCoverage] = {}
        self._back_by: dict[str, float] = {}  # the namespaces that have just lost an agent
        self._settled_by: float | None = None  # while an agent or a pod has only just come or gone
        self._patient_until: float | None = None  # with one unbroken spell of that
        self._is_patient = True

    @property
    def unwired(self) -> tuple[Provider, ...]:
        return self._search.unwired

    def of(self, namespace: str) -> NamespaceCoverage:
        if namespace not in self._states:
            covered = coverage(namespace, self.agents, self.consumers, self.unwired)
            covered = covered._replace(
                is_restarting=namespace in self._back_by, managers=self._managers(namespace)
            )
            watching = expected_consumers(
                namespace, self.agents, self.consumers, self._settled_by is not None, self.unwired
            )
            watching = watching._replace(is_settling=watching.is_settling and self._is_patient)
            self._states[namespace] = NamespaceCoverage(covered, watching)
        return self._states[namespace]

    def refresh(self) -> dict[str, int]:
        """Looks again. Returns the namespaces whose state has changed, each with its queue priority."""
        known = self._deployments
        present = (self._agents.all(), known.states(), known.search())
        now, self.notes = self._clock(), tuple(known.notes())
        moments = (*self._back_by.values(), self._settled_by, self._is_patient and self._patient_until)
        is_any_overdue = any(moment and moment <= now for moment in moments)
        if present == (self.agents, self.consumers, self._search) and not is_any_overdue:
            return {}
        running_before = self._running()
        self.agents, self.consumers, self._search = present
        self._settle(bool(running_before) and running_before != self._running(), now)
        before, self._states = self._states, {}
        self._back_by = self._restarts(before, now)
        return {
            namespace: ACT if state.coverage != was.coverage else REPORT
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

    def _restarts(self, before: dict[str, NamespaceCoverage], now: float) -> dict[str, float]:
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
