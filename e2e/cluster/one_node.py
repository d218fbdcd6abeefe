"""The one-node cluster of node/, for machines with no container engine. buildah builds its images."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

from e2e import ROOT
from e2e.cluster import WORK, base_image
from e2e.tools import MissingTool, conda_prefix, tool

SCRIPTS = Path(__file__).parent / "node"
STATE = WORK / "node"
NAME = "credhealer-e2e"
IP = "10.200.0.1"
BASE = f"python:{base_image.PYTHON_VERSION}-slim"

DEBIAN_PACKAGES = (
    "containerd runc containernetworking-plugins buildah iptables iproute2 procps openssl gcc libc6-dev"
)
DEBIAN_PROGRAMS = "containerd runc /usr/lib/cni/bridge buildah iptables ip pgrep openssl gcc"
CONDA_PROGRAMS = (
    "etcd kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet kubeadm kubectl coredns"
)


class OneNode:
    description = "a one-node cluster in a network namespace"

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
        subprocess.run([SCRIPTS / "up.sh"], env=os.environ | settings, check=True)

    def down(self) -> None:
        if STATE.exists():
            subprocess.run([SCRIPTS / "down.sh"], env=os.environ | {"STATE": str(STATE)}, check=True)

    def prepare(self) -> None:
        """Fetches what building needs, which can go on while the node starts."""
        _python()
        _wheels()

    def build(self, tag: str, folder: Path) -> None:
        """As `docker build` and `kind load`. It runs inside the node, with no network."""
        # chroot isolation: RUN lines need neither cgroups nor a network of their own.
        options = ["--pull-never", "--isolation=chroot", f"--volume={_wheels()}:/wheels:ro"]
        if "FROM scratch" not in (folder / "Dockerfile").read_text():
            _load_base()
        _on_node("buildah", "build", *options, f"--tag={tag}", str(folder))
        archive = "/var/tmp/image.tar"
        _on_node("buildah", "push", "--quiet", tag, f"docker-archive:{archive}:{tag}")
        _on_node("ctr", "--namespace=k8s.io", "images", "import", archive)
        _on_node("rm", archive)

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
            "Start Docker or Podman, so that kind can be used."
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


def _python() -> Path:
    return conda_prefix(f"python={base_image.PYTHON_VERSION}", "pip")


@functools.cache
def _wheels() -> Path:
    return base_image.download_wheels(ROOT / "operator" / "requirements.txt", WORK)


def _load_base() -> None:
    if BASE in _on_node("buildah", "images", "--format={{.Name}}:{{.Tag}}"):
        return
    archive = STATE / "base.tar"
    base_image.write_root(_python(), archive)
    container = _on_node("buildah", "from", "scratch").strip()
    _on_node("buildah", "add", "--quiet", container, str(archive), "/")
    _on_node("buildah", "config", "--env=PATH=/usr/local/bin:/bin", "--env=LANG=C.UTF-8", container)
    _on_node("buildah", "commit", "--quiet", "--rm", container, BASE)
    archive.unlink()


def _on_node(*args: str) -> str:
    done = subprocess.run([STATE / "node", *args], capture_output=True, text=True)
    if done.returncode:
        raise ChildProcessError(f"{' '.join(args)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout
