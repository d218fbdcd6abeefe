"""How one install of the operator is configured."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, IPvAnyNetwork

from credhealer.core.api.selectors import Selector
from credhealer.core.consumers.deployments import Consumer
from credhealer.core.consumers.versions import Version
from credhealer.core.consumers.wiring import AgentSettings
from credhealer.core.health.issuing_rules import Policy
from credhealer.core.writes.budget import LINK_BUDGET, Budget


class Settings(BaseModel):
    """`credhealer run --help` describes each."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    mode: Literal["heal", "observe"]
    namespaces: tuple[str, ...]
    own_namespace: str
    install_name: str
    token_dir: str
    listen: tuple[str, int] | None
    cluster_labels: tuple[str, ...]
    webhook_listen: tuple[str, int] | None
    webhook_cert_dir: Path | None
    webhook_cert_lifetime: float
    consumers: tuple[Consumer, ...]
    former_consumers: tuple[Consumer, ...]
    agent: AgentSettings | None
    max_capi_version: Version
    find_providers: bool
    discover: bool
    kueue_namespace: str
    agent_timeout: float
    wiring_timeout: float
    lease_duration: float
    link_interval: float
    renewal_requests: bool
    probe: bool
    probe_allow: tuple[IPvAnyNetwork, ...]
    probe_interval: float
    issue_tokens: bool
    issue_selector: Selector
    issued_token_life: float
    issued_token_drain: float
    grants: bool

    @property
    def issuing(self) -> Policy:
        return Policy(self.issue_tokens, self.issue_selector, self.issued_token_life, self.observe)

    @property
    def observe(self) -> bool:
        return self.mode == "observe"

    @property
    def link_budget(self) -> Budget:
        return LINK_BUDGET._replace(interval=self.link_interval)

    @property
    def stamp(self) -> str:
        """The value of the annotation that marks an object as this install's."""
        return f"{self.own_namespace}/{self.install_name}"

    @property
    def prober(self) -> str:
        """The field manager of its dry runs, which no other install's webhook answers."""
        return f"credhealer-probe-{hashlib.sha256(self.stamp.encode()).hexdigest()[:8]}"

    @property
    def scopes(self) -> list[str | None]:
        """The namespaces that each get their own watches. None stands for all namespaces."""
        return [*dict.fromkeys(self.namespaces)] or [None]
