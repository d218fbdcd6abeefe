"""How one install of the operator is configured."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, IPvAnyNetwork

from credhealer.core.writes.budget import LINK_BUDGET, Budget


class Settings(BaseModel):
    """`credhealer run --help` describes each. The remedies read their own flags themselves."""

    model_config = ConfigDict(frozen=True)

    mode: Literal["heal", "observe"]
    namespaces: tuple[str, ...]
    own_namespace: str
    install_name: str
    listen: tuple[str, int] | None
    cluster_labels: tuple[str, ...]
    webhook_listen: tuple[str, int] | None
    webhook_cert_dir: Path | None
    webhook_cert_lifetime: float
    discover: bool
    kueue_namespace: str
    lease_duration: float
    link_interval: float
    probe: bool
    probe_allow: tuple[IPvAnyNetwork, ...]
    probe_interval: float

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
