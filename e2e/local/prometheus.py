"""A real Prometheus on loopback."""

import json
from pathlib import Path
from typing import Any

import urllib3

from e2e.local.process import Process, free_port
from e2e.local.wait import PATIENCE
from e2e.tools import tool


class Prometheus(Process):
    """Starts with that configuration, and keeps its files in `folder`."""

    def __init__(self, config: dict[str, Any], folder: Path) -> None:
        self._address = f"127.0.0.1:{free_port()}"
        (folder / "prometheus.yml").write_text(json.dumps(config))
        flags = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={self._address}",
        ]
        super().__init__([tool("prometheus"), *flags], folder / "prometheus.log", cwd=folder)

    def wait_until_ready(self) -> None:
        self.wait_for(lambda: "Server is ready" in self.log, "it was ready")

    def query(self, expression: str) -> list[tuple[dict[str, str], float]]:
        """Returns the labels and the value of each series."""
        found = self.get("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def get(self, path: str, **fields: str) -> Any:
        """Returns the data that its HTTP API has at that path."""
        url = f"http://{self._address}/api/v1/{path}"
        answer = urllib3.request("GET", url, fields=fields, timeout=PATIENCE).json()
        if answer["status"] != "success":
            raise ValueError(f"Prometheus refused {path} {fields}: {answer['error']}")
        return answer["data"]
