"""The state of an install, which its leader keeps on its Lease for `credhealer status`."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from credhealer.core.consumers.providers import Provider, values_that_wire
from credhealer.core.consumers.state import Agent, AgentState, ConsumerState, ReadTracking, Wiring

# Whoever may make a Deployment may give it a provider's label, and a Lease has only so much room.
_MOST_PROVIDERS = 50


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, defer_build=True)


class ConsumerSummary(_Model):
    name: str
    state: str
    running_pods: int
    problem: str


class AgentSummary(_Model):
    lease: str
    state: str
    sees_reads: bool


class ProviderSummary(_Model):
    name: str
    provider: str


class Summary(_Model):
    holder: str  # a released leader leaves the annotation as it finds it
    consumers: list[ConsumerSummary]
    agents: list[AgentSummary]
    blind_spots: list[str]
    unwired_providers: list[ProviderSummary] = Field(default_factory=list)
    values_to_wire: dict[str, Any] = Field(default_factory=dict)
    notes: list[str] = Field(default_factory=list)


def summary(
    holder: str,
    consumers: tuple[ConsumerState, ...],
    agents: tuple[Agent, ...],
    blind_spots: list[str],
    observe: bool,
    unwired: tuple[Provider, ...] = (),
    notes: tuple[str, ...] = (),
) -> Summary:
    shown, more = unwired[:_MOST_PROVIDERS], len(unwired[_MOST_PROVIDERS:])
    return Summary(
        holder=holder,
        consumers=[
            ConsumerSummary(
                name=str(one.consumer),
                state=one.wiring,
                running_pods=len(one.running_uids),
                problem="" if observe and one.wiring is Wiring.NOT_WIRED else one.problem,
            )
            for one in consumers
        ],
        agents=[
            AgentSummary(
                lease=one.lease,
                state=one.state.name.title(),
                sees_reads=one.state is AgentState.LIVE and one.read_tracking is not ReadTracking.OFF,
            )
            for one in agents
        ],
        blind_spots=blind_spots,
        unwired_providers=[ProviderSummary(name=str(one.consumer), provider=one.label) for one in shown],
        values_to_wire=values_that_wire(one.consumer for one in shown),
        notes=[*notes, *([f"{more} more providers have no agent."] if more else [])],
    )
