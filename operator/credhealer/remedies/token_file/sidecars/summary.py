"""The consumers and agents in the summary that `credhealer status` shows."""

from credhealer.core.summary import AgentSummary, ConsumerSummary, ProviderSummary, Summary
from credhealer.remedies.token_file.consumers.providers import Provider, values_that_wire
from credhealer.remedies.token_file.consumers.state import (
    Agent,
    AgentState,
    ConsumerState,
    ReadTracking,
    Wiring,
)

# Whoever may make a Deployment may give it a provider's label, and a Lease has only so much room.
_MOST_PROVIDERS = 50


def add_consumers(
    summary: Summary,
    consumers: tuple[ConsumerState, ...],
    agents: tuple[Agent, ...],
    unwired: tuple[Provider, ...],
    only_observes: bool,
) -> None:
    shown, more = unwired[:_MOST_PROVIDERS], len(unwired[_MOST_PROVIDERS:])
    summary.consumers = [
        ConsumerSummary(
            name=str(one.consumer),
            state=one.wiring,
            running_pods=len(one.running_uids),
            problem="" if only_observes and one.wiring is Wiring.NOT_WIRED else one.problem,
        )
        for one in consumers
    ]
    summary.agents = [
        AgentSummary(
            lease=one.lease,
            state=one.state.name.title(),
            sees_reads=one.state is AgentState.LIVE and one.read_tracking is not ReadTracking.OFF,
        )
        for one in agents
    ]
    summary.unwired_providers = [ProviderSummary(name=str(one.consumer), provider=one.label) for one in shown]
    summary.values_to_wire = values_that_wire(one.consumer for one in shown)
    if more:
        summary.notes.append(f"{more} more providers have no agent.")
