"""The flags of `credhealer run` that are about the token file."""

from pydantic import BaseModel, ConfigDict

from credhealer.remedies.token_file.consumers.deployments import Consumer
from credhealer.remedies.token_file.consumers.versions import Version
from credhealer.remedies.token_file.consumers.wiring import AgentSettings


class TokenFileSettings(BaseModel):
    """`credhealer run --help` describes each."""

    model_config = ConfigDict(frozen=True)

    token_dir: str
    consumers: tuple[Consumer, ...]
    former_consumers: tuple[Consumer, ...]
    agent: AgentSettings | None
    max_capi_version: Version
    find_providers: bool
    agent_timeout: float
    wiring_timeout: float
