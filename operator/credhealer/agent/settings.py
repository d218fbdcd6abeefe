"""The agent's settings, which are passed to each of its processes as one JSON argument."""

import json
import sys
from typing import NamedTuple

from credhealer.core.names import DEFAULT_TOKEN_DIR

MIB = 2**20


class Settings(NamedTuple):
    token_dir: str = DEFAULT_TOKEN_DIR
    namespaces: tuple[str, ...] = ()
    own_namespace: str | None = None
    kubeconfig: str | None = None
    context: str | None = None
    listen: tuple[str, int] | None = None
    pod_name: str | None = None
    pod_uid: str | None = None
    memory_limit: int | None = None
    lease_interval: float = 10
    # Outlasts an API server's restart, and is far less than the minutes by which providers renew early.
    stale_after: float = 20
    log_level: str = "info"
    log_format: str = "json"
    problem: str | None = None  # a mistake in the options: the agent then only waits
    restarts: int = 0


def command(module: str, settings: Settings, *more: str) -> list[str]:
    # -P: nothing is imported from the working directory.
    return [sys.executable, "-P", "-m", f"credhealer.agent.{module}", json.dumps(settings._asdict()), *more]


def from_argument(text: str) -> Settings:
    fields = json.loads(text)
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return Settings(**fields)


class MemoryShares(NamedTuple):
    watcher: int
    files: int


def share_memory(container_limit: int) -> MemoryShares:
    """Divides the container's memory limit between the watcher and the token files.

    Headroom is left because an OOM kill ends the whole container. A memory-backed volume counts against the
    container that writes to it.
    """
    available = max(container_limit - 12 * MIB, 0)  # the supervisor's, and the kernel's own for us
    watcher = min(max(container_limit // 3, 40 * MIB), available * 9 // 10)
    rest = available - watcher
    return MemoryShares(watcher, rest - min(8 * MIB, rest // 8))  # the liveness probe runs in it too
