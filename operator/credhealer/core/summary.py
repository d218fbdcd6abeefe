"""The state of an install, which its leader keeps on its Lease for `credhealer status`."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel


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
