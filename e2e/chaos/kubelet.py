"""Plays the kubelet's part: runs the liveness probe that `credhealer wiring` gives the agent."""

import subprocess
import sys
from pathlib import Path

from e2e.local import manifests
from e2e.local.services import CREDHEALER


class LivenessProbe:
    def __init__(self, token_dir: Path) -> None:
        command = [*CREDHEALER, "wiring", "--agent-image=credhealer:test", f"--token-dir={token_dir}"]
        patch = manifests.load(subprocess.run(command, check=True, capture_output=True).stdout)
        containers = patch["spec"]["template"]["spec"]["containers"]
        (probe,) = (container["livenessProbe"] for container in containers if "livenessProbe" in container)
        program, *self._arguments = probe["exec"]["command"]
        assert program == "python"
        self.failure_threshold: int = probe["failureThreshold"]

    def passes(self) -> bool:
        return subprocess.run([sys.executable, *self._arguments], capture_output=True).returncode == 0

    def calls_for_a_restart(self) -> bool:
        return not any(self.passes() for _ in range(self.failure_threshold))
