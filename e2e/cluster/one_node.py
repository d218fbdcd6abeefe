"""The one-node cluster of node/, for machines with no container engine."""

import os
import shutil
import subprocess
from pathlib import Path

from e2e import ROOT
from e2e.cluster import REGISTRY_CAS, WORK
from e2e.packaging import run
from e2e.packaging.image import STAND_IN
from e2e.tools import MissingTool, tool

SCRIPTS = Path(__file__).parent / "node"
STATE = WORK / "node"
NAME = "credhealer-e2e"
IP = "10.200.0.1"

DEBIAN_PACKAGES = (
    "containerd runc containernetworking-plugins buildah iptables iproute2 procps openssl gcc libc6-dev"
)
DEBIAN_PROGRAMS = "containerd runc /usr/lib/cni/bridge buildah iptables ip pgrep openssl gcc"
CONDA_PROGRAMS = (
    "etcd kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet kubeadm kubectl coredns"
)


class OneNode:
    description = "a one-node cluster in a network namespace"
    base = STAND_IN

    def is_up(self) -> bool:
        if not (STATE / "ready").exists():
            return False
        return not subprocess.run([STATE / "in", "kubectl", "get", "nodes"], capture_output=True).returncode

    def up(self) -> None:
        _check_machine()
        # One folder of links, because a tool's own folder may hold other versions of its neighbours.
        links = WORK / "bin"
        shutil.rmtree(links, ignore_errors=True)
        links.mkdir()
        for name in CONDA_PROGRAMS.split():
            (links / name).symlink_to(tool(name))
        settings = {"BIN": str(links), "STATE": str(STATE), "NAME": NAME, "IP": IP}
        settings["REGISTRY_CAS"] = str(REGISTRY_CAS)
        subprocess.run([SCRIPTS / "up.sh"], env=os.environ | settings, check=True)

    def down(self) -> None:
        if STATE.exists():
            subprocess.run([SCRIPTS / "down.sh"], env=os.environ | {"STATE": str(STATE)}, check=True)

    def load(self, archive: Path) -> None:
        run(STATE / "node", "ctr", "--namespace=k8s.io", "images", "import", archive)

    def command(self, *args: str) -> list[str]:
        """A command that runs `args` on the cluster's network, with KUBECONFIG set."""
        return [str(STATE / "in"), *args]

    def host_address(self) -> str:
        """Where pods reach a server that such a command starts."""
        return IP


def _check_machine() -> None:
    if os.geteuid() or not Path("/sys/fs/cgroup/memory").is_dir():
        raise MissingTool(
            "No container engine answers, and the one-node cluster needs root and cgroup v1. "
            "Start rootful Docker or Podman, so that kind can be used."
        )
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    if missing := [name for name in DEBIAN_PROGRAMS.split() if not shutil.which(name, path=path)]:
        raise MissingTool(f"Missing: {', '.join(missing)}. Run: apt-get install {DEBIAN_PACKAGES}")
    for folder in (WORK, ROOT):
        if any(
            folder.is_relative_to(top) for top in ("/run", "/var/lib", "/var/log", "/var/tmp", "/var/cache")
        ):
            raise MissingTool(
                f"The node cannot see {folder}. Move the checkout, or set E2E_CACHE, elsewhere."
            )
