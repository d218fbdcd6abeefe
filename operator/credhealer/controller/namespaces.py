"""What holds for a whole namespace: whether its watches have listed, and how its agents stand."""

import time
from typing import NamedTuple

from credhealer.controller.consumers.agents import Agent, AgentTracker
from credhealer.controller.consumers.deployments import Consumers, Standing
from credhealer.controller.watches import Sources
from credhealer.core.health.link_rules import AgentState, Coverage

# Seconds for which an agent that has gone may be on its way back, as when its pod is replaced.
_RESTART_TIME = 30.0


class Outlook(NamedTuple):
    is_settled: bool  # until it is, a verdict would be premature, and would be rewritten a moment later
    knows_flux: bool
    coverage: Coverage


def _lacks_agent(standing: Standing, agents: list[Agent]) -> bool:
    # An agent with no Pod runs outside the kubelet's sight, and speaks for its Lease's namespace.
    prefix = standing.consumer.namespace + "/"
    return bool(standing.pod_uids) and not any(
        agent.pod_uid in standing.pod_uids if agent.pod_uid else agent.lease.startswith(prefix)
        for agent in agents
    )


def _is_whole(coverage: Coverage) -> bool:
    return coverage.agents is AgentState.LIVE and not coverage.gap


def coverage(namespace: str, all_agents: tuple[Agent, ...], standings: tuple[Standing, ...]) -> Coverage:
    agents = [agent for agent in all_agents if agent.serves(namespace)]
    states = {agent.state for agent in agents}
    state = next(
        (one for one in (AgentState.STUCK, AgentState.UNPROVEN, AgentState.LIVE) if one in states),
        AgentState.NONE,
    )
    gaps = [
        standing.problem
        or f"No pod of {standing.consumer} has a live agent for this namespace. If this lasts, read the "
        "log of its container credhealer-agent."
        for standing in standings
        if _lacks_agent(standing, agents) or (standing.problem and not agents)
    ]
    return Coverage(
        state,
        stuck=next((agent.lease for agent in agents if agent.state is AgentState.STUCK), ""),
        gap=next(iter(gaps), ""),
        unsupported=next(
            (standing.problem for standing in standings if standing.reason == "Unsupported"), ""
        ),
    )


class Surroundings:
    def __init__(self, sources: Sources, tracker: AgentTracker, consumers: Consumers) -> None:
        self._sources, self._tracker, self._consumers = sources, tracker, consumers
        self.agents: tuple[Agent, ...] = ()
        self.standings: tuple[Standing, ...] = ()
        self._progress: dict[str | None, tuple[bool, bool]] = {}
        self._outlooks: dict[str, Outlook] = {}
        self._back_by: dict[str, float] = {}  # the namespaces that have just lost an agent

    def of(self, namespace: str) -> Outlook:
        outlook = self._outlooks.get(namespace)
        if outlook is None:
            progress = self._progress.get(namespace) or self._progress.get(None, (False, False))
            covered = coverage(namespace, self.agents, self.standings)
            outlook = Outlook(*progress, covered._replace(is_restarting=namespace in self._back_by))
            self._outlooks[namespace] = outlook
        return outlook

    def refresh(self) -> set[str]:
        """Looks again, and returns the namespaces whose outlook has changed."""
        present = (self._tracker.agents(), self._consumers.standings(), self._sources.progress())
        now = time.monotonic()
        is_any_overdue = any(moment <= now for moment in self._back_by.values())
        if present == (self.agents, self.standings, self._progress) and not is_any_overdue:
            return set()
        self.agents, self.standings, self._progress = present
        before, self._outlooks = self._outlooks, {}
        self._back_by = self._restarts(before, now)
        return {namespace for namespace, outlook in before.items() if self.of(namespace) != outlook}

    def _restarts(self, before: dict[str, Outlook], now: float) -> dict[str, float]:
        if any(standing.problem for standing in self.standings):
            return {}
        back_by = {name: now + _RESTART_TIME for name, was in before.items() if _is_whole(was.coverage)}
        return {
            namespace: moment
            for namespace, moment in (back_by | self._back_by).items()
            if moment > now and not _is_whole(coverage(namespace, self.agents, self.standings))
        }

    def forget_all_but(self, namespaces: set[str]) -> None:
        self._outlooks = {name: outlook for name, outlook in self._outlooks.items() if name in namespaces}
