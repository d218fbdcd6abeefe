"""`credhealer run` and `credhealer agent` as child processes, with their health and metrics."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import urllib3
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from e2e.local.process import Process, free_port
from e2e.local.wait import PATIENCE

CREDHEALER = (sys.executable, "-m", "credhealer")


class Service(Process):
    """A program that takes `--listen HOST:PORT` and serves /readyz and /metrics there."""

    def __init__(
        self,
        command: Sequence[str | Path],
        log_file: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__([*command, f"--listen=127.0.0.1:{self.port}"], log_file, env, cwd)

    def http(self, path: str) -> tuple[int, str]:
        """The status and the body; status 0 if nothing answers."""
        try:
            with urllib3.PoolManager(retries=False, timeout=PATIENCE) as pool:
                response = pool.request("GET", self.url + path)
        except urllib3.exceptions.HTTPError:
            return 0, ""
        return response.status, response.data.decode()

    def ready(self) -> bool:
        return self.http("/readyz")[0] == 200

    def wait_until_ready(self) -> Self:
        self.wait_for(self.ready, "it was ready")
        return self

    def samples(self, name: str | None = None, **labels: str) -> list[Sample]:
        """The series that have that name and at least those labels."""
        status, text = self.http("/metrics")
        if status != 200:
            raise ConnectionError(f"{self.log_file.stem} answered /metrics with {status}")
        return [
            sample
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if name in (None, sample.name) and labels.items() <= sample.labels.items()
        ]

    def metric(self, name: str, **labels: str) -> float | None:
        """The sum of those series, or None if there is none."""
        samples = self.samples(name, **labels)
        return sum(sample.value for sample in samples) if samples else None


def start_credhealer(
    subcommand: str,
    kubeconfig: Path,
    log_file: Path,
    *args: str,
    own_namespace: str,
    token_dir: Path,
    namespaces: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
    program: Sequence[str | Path] = CREDHEALER,
) -> Service:
    """Starts "run" or "agent", and does not wait. With no `namespaces` it serves all."""
    flags = [f"--kubeconfig={kubeconfig}", f"--own-namespace={own_namespace}", f"--token-dir={token_dir}"]
    flags += [f"--namespace={namespace}" for namespace in namespaces]
    log_file.parent.mkdir(parents=True, exist_ok=True)
    # The kubernetes library keeps the CA in a temporary file, which a killed process leaves behind.
    env = {"TMPDIR": str(log_file.parent), **(env or {})}
    return Service([*program, subcommand, *flags, *args], log_file, env, cwd=log_file.parent)
