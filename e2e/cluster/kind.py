"""A kind cluster, for Linux machines with rootful Docker or Podman."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from e2e.cluster import REGISTRY_CAS, WORK
from e2e.local.manifests import Manifest
from e2e.tools import MissingTool, tool

NAME = "credhealer-e2e"
KUBECONFIG = WORK / "kind.kubeconfig"
_CAS = "/etc/containerd/certs.d"
CONFIG = {
    "apiVersion": "kind.x-k8s.io/v1alpha4",
    "kind": "Cluster",
    "nodes": [
        {"role": "control-plane", "extraMounts": [{"hostPath": str(REGISTRY_CAS), "containerPath": _CAS}]}
    ],
    "containerdConfigPatches": [f'[plugins."io.containerd.grpc.v1.cri".registry]\nconfig_path = "{_CAS}"\n'],
    # As on the one-node cluster: a changed Secret reaches its volume sooner, so tokens can be short.
    "kubeadmConfigPatches": ["kind: KubeletConfiguration\nsyncFrequency: 10s\n"],
}


def answering_engine() -> str | None:
    """The first rootful engine that answers. A client alone is not enough: `info` asks the engine."""
    rootless = []
    for engine in filter(shutil.which, ("docker", "podman")):
        asked = subprocess.run([engine, "info", "--format={{json .}}"], capture_output=True)
        if asked.returncode == 0 and (info := json.loads(asked.stdout)) and not info.get("ServerErrors"):
            if not is_rootless(info):
                return engine
            rootless.append(engine)
    if rootless:
        # kind itself can run there, but its bridge is then in a network namespace of the engine's.
        raise MissingTool(
            f"{rootless[0]} is rootless, so pods could not reach the servers that the tests start here. "
            "Use a rootful engine, as with `sudo make e2e`."
        )
    return None


def is_rootless(info: Manifest) -> bool:
    """Reads Docker's and Podman's `info` where kind does. Podman also answers to the name docker."""
    options = [part for option in info.get("SecurityOptions") or () for part in option.split(",")]
    return "name=rootless" in options or bool(info.get("host", {}).get("security", {}).get("rootless"))


class Kind:
    description = "kind"
    base = None  # the Dockerfile's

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

    def load(self, archive: Path) -> None:
        self._kind("load", "image-archive", str(archive), f"--name={NAME}")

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
