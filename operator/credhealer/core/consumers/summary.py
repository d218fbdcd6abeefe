"""The state of an install, which its leader keeps on its Lease for `credhealer status`."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from credhealer.core.consumers.state import Agent, AgentState, ConsumerState, Sight, Wiring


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


class Summary(_Model):
    holder: str  # a released leader leaves the annotation as it finds it
    consumers: list[ConsumerSummary]
    agents: list[AgentSummary]
    blind_spots: list[str]


def summary(
    holder: str,
    consumers: tuple[ConsumerState, ...],
    agents: tuple[Agent, ...],
    blind_spots: list[str],
    observe: bool,
) -> Summary:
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
                sees_reads=one.state is AgentState.LIVE and one.sight is not Sight.BLIND,
            )
            for one in agents
        ],
        blind_spots=blind_spots,
    )
