"""A kind cluster, for Linux machines with Docker or rootful Podman. This path has never been run."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from e2e.cluster import WORK
from e2e.tools import tool

NAME = "credhealer-e2e"
KUBECONFIG = WORK / "kind.kubeconfig"
# As on the one-node cluster: a changed Secret reaches its volume sooner, so tokens can be short.
CONFIG = {
    "apiVersion": "kind.x-k8s.io/v1alpha4",
    "kind": "Cluster",
    "kubeadmConfigPatches": ["kind: KubeletConfiguration\nsyncFrequency: 10s\n"],
}


def answering_engine() -> str | None:
    """A client alone is not enough: `info` asks the engine."""
    engines = filter(shutil.which, ("docker", "podman"))
    return next((e for e in engines if not subprocess.run([e, "info"], capture_output=True).returncode), None)


class Kind:
    description = "kind"

    def __init__(self, engine: str) -> None:
        self._engine = engine

    def is_up(self) -> bool:
        return KUBECONFIG.exists() and NAME in self._kind("get", "clusters").split()

    def up(self) -> None:
        config = WORK / "kind.json"
        config.write_text(json.dumps(CONFIG))
        options = [f"--name={NAME}", f"--kubeconfig={KUBECONFIG}", f"--config={config}", "--wait=5m"]
        self._kind("create", "cluster", *options)

    def down(self) -> None:
        self._kind("delete", "cluster", f"--name={NAME}", f"--kubeconfig={KUBECONFIG}")

    def prepare(self) -> None:
        """The engine pulls the base image itself."""

    def build(self, tag: str, folder: Path) -> None:
        archive = WORK / "image.tar"
        archive.unlink(missing_ok=True)
        subprocess.run([self._engine, "build", "--tag", tag, folder], check=True)
        # Through an archive, since `kind load docker-image` does not work with Podman.
        subprocess.run([self._engine, "save", "--output", archive, tag], check=True)
        self._kind("load", "image-archive", str(archive), f"--name={NAME}")
        archive.unlink()

    def command(self, *args: str) -> list[str]:
        return ["env", f"KUBECONFIG={KUBECONFIG}", *args]

    def host_address(self) -> str:
        """The node's gateway, which is this machine's end of kind's bridge."""
        route = [self._engine, "exec", f"{NAME}-control-plane", "ip", "-4", "route", "show", "default"]
        return subprocess.run(route, check=True, capture_output=True, text=True).stdout.split()[2]

    def _kind(self, *args: str) -> str:
        environment = os.environ | {"KIND_EXPERIMENTAL_PROVIDER": self._engine}
        done = subprocess.run([tool("kind"), *args], env=environment, check=True, stdout=subprocess.PIPE)
        return done.stdout.decode()
