"""Works out which consumers should read a namespace's token files, and which agents would see it."""

from typing import NamedTuple

from credhealer.remedies.token_file.consumers.deployments import Consumer
from credhealer.remedies.token_file.consumers.providers import Provider, providers_of
from credhealer.remedies.token_file.consumers.state import (
    Agent,
    AgentState,
    ConsumerState,
    ReadTracking,
    Wiring,
    agents_of,
    serving,
)
from credhealer.remedies.token_file.consumers.versions import CLUSTER_API

NOBODY = "No consumer with an agent is running that is known to use it."


class ExpectedConsumer(NamedTuple):
    """One consumer that should read the token files, or all the consumers other than Cluster API together."""

    leases: tuple[str, ...]
    why_unobserved: str = ""  # why its agents cannot tell whether it reads the files
    consumer: Consumer | None = None
    is_cluster_api: bool = False
    is_running: bool = True
    restarts: int = 0
    is_core: bool = False
    leader: str = ""  # of the core controller's pods; it changes each time that one starts to lead


class ExpectedConsumers(NamedTuple):
    named: tuple[ExpectedConsumer, ...] = ()
    others: ExpectedConsumer = ExpectedConsumer((), NOBODY, is_running=False)
    leases: tuple[str, ...] = ()  # of every live agent
    is_settling: bool = False  # agents or pods have only just come or gone, so silence is to be expected
    unwired: tuple[Provider, ...] = ()  # found by their label, and not named as consumers


def expected_consumers(
    namespace: str,
    all_agents: tuple[Agent, ...],
    consumers: tuple[ConsumerState, ...],
    has_changed: bool,
    unwired: tuple[Provider, ...] = (),
) -> ExpectedConsumers:
    agents = serving(namespace, all_agents)
    named = tuple(
        _expected_consumer(one, agents_of(one, agents))
        for one in consumers
        if one.wiring not in (Wiring.ABSENT, Wiring.FORBIDDEN)
    )
    assigned_leases = {
        lease for one in named if one.is_cluster_api or not one.is_running for lease in one.leases
    }
    others = [agent for agent in agents if agent.lease not in assigned_leases]
    return ExpectedConsumers(
        named,
        ExpectedConsumer(
            _live(others), _why_unobserved(others) if others else NOBODY, is_running=bool(others)
        ),
        _live(agents),
        has_changed or any(agent.is_new for agent in agents),
        providers_of(namespace, unwired),
    )


def _expected_consumer(state: ConsumerState, agents: list[Agent]) -> ExpectedConsumer:
    has_podless_agent = any(agent.pod_uid is None for agent in agents)
    why_unobserved = _why_unobserved(agents)
    if not has_podless_agent and state.running_uids - {agent.pod_uid for agent in agents}:
        why_unobserved = f"A pod of {state.consumer} has no agent for this namespace: see Reloadable."
    is_running = has_podless_agent or bool(state.running_uids)
    manager = state.manager
    return ExpectedConsumer(
        _live(agents),
        why_unobserved,
        state.consumer,
        is_cluster_api=manager is not None and manager.project is CLUSTER_API,
        is_running=is_running,
        restarts=state.restarts,
        is_core=manager is not None and manager.is_core,
        leader=state.leader,
    )


def _live(agents: list[Agent]) -> tuple[str, ...]:
    return tuple(agent.lease for agent in agents if agent.state is AgentState.LIVE)


def _why_unobserved(agents: list[Agent]) -> str:
    for agent in agents:
        if agent.state is not AgentState.LIVE:
            return f"The agent of the Lease {agent.lease} is not renewing it: see Reloadable."
        if agent.read_tracking is ReadTracking.OFF:
            return f"No reads come from the agent of the Lease {agent.lease}. Upgrade it, or read its log."
    return ""
