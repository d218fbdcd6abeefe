"""Starts a cluster, builds the images for it, runs the suite and tears the cluster down.

Further arguments go to pytest, as in: make e2e ARGS="--keep -k mirror"
"""

import argparse
import fcntl
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from e2e import ROOT, released
from e2e.cluster import CLIENTS_IMAGE, DIST, REGISTRY_CAS, RELEASED_IMAGE, WORK
from e2e.cluster.kind import Kind, answering_engine
from e2e.cluster.one_node import OneNode
from e2e.local.base import ignore_ending_signals, interrupt_on_ending_signals
from e2e.local.manifests import all_crds
from e2e.packaging import artifacts, image
from e2e.tools import MissingTool, prefetch, tool

CLIENTS = ("capiconsumer", "kubeclient")
# Fetched beforehand, since the one-node cluster's network has no route out.
SUITE_TOOLS = (
    "prometheus",
    "promtool",
    "etcd",
    "kube-apiserver",
    "kubectl",
    "helm",
    "oras",
    "docker-registry",
    "tofu",
    "terraform-provider-helm",
)
STARTED = time.monotonic()


def main() -> int:
    parser = argparse.ArgumentParser("python -m e2e.cluster", description=__doc__, allow_abbrev=False)
    parser.add_argument("--keep", action="store_true", help="leave the cluster up, and reuse one that is")
    parser.add_argument("--down", action="store_true", help="only tear down a cluster that was kept")
    parser.add_argument("--playground", action="store_true", help="run no test, and offer a shell")
    options, pytest_args = parser.parse_known_args()

    engine = answering_engine()
    cluster = Kind(engine) if engine else OneNode()
    WORK.mkdir(parents=True, exist_ok=True)
    with (WORK / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit("Another `make e2e` is using the cluster. Wait for it to finish.")
        interrupt_on_ending_signals()
        try:
            if options.down:
                return 0
            set_up(cluster, reuse=options.keep and not options.playground)
            if options.playground:
                return run_on(cluster, "playground", cluster.base or "", *cluster.command())
            return run_on(cluster, "suite", *pytest_args)
        finally:
            ignore_ending_signals()
            if options.keep and not options.down:
                say(f"Kept. Look around with: {shlex.join(cluster.command('kubectl', 'get', 'pods', '-A'))}")
            else:
                cluster.down()
                say("The cluster is gone")


def prefetch_for_suite() -> None:
    prefetch(SUITE_TOOLS)
    all_crds()  # downloads the Go modules that hold them


def set_up(cluster: Kind | OneNode, reuse: bool) -> None:
    with ThreadPoolExecutor() as background:
        tools = background.submit(prefetch_for_suite)
        archives = background.submit(build_images, cluster.base)
        if not (reuse and cluster.is_up()):
            say(f"Starting {cluster.description}")
            cluster.down()  # whatever a killed run has left
            REGISTRY_CAS.mkdir(exist_ok=True)
            cluster.up()
        for archive in archives.result():
            cluster.load(archive)
        tools.result()


def build_images(base: str | None) -> list[Path]:
    say("Building the release")
    artifacts.build(DIST, base)
    old = WORK / f"released-{released.LATEST.version}-on-{base or 'its-own-base'}.tar"
    if not old.exists():
        say("Building the image of the released commit")
        image.build(released.source(), ":".join(RELEASED_IMAGE.values()), old, base)
    say("Building the image of the Go clients")
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        for name in CLIENTS:
            shutil.copy(tool(name), folder)
        recipe = f"FROM scratch\nCOPY --chmod=755 {' '.join(CLIENTS)} /\nUSER 65532:65532\n"
        Path(folder, "Dockerfile").write_text(recipe)
        image.build(Path(folder), CLIENTS_IMAGE, WORK / "clients.tar")
    return [DIST.image, old, WORK / "clients.tar"]


def run_on(cluster: Kind | OneNode, module: str, *args: str) -> int:
    say(f"Running the {module}")
    command = cluster.command(sys.executable, "-m", f"e2e.cluster.{module}", cluster.host_address(), *args)
    with subprocess.Popen(command, cwd=ROOT) as running:
        try:
            return running.wait()
        finally:
            running.terminate()


def say(message: str) -> None:
    print(f"[{time.monotonic() - STARTED:4.0f} s] {message}", flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
    except (MissingTool, ChildProcessError, subprocess.CalledProcessError) as failure:
        sys.exit(str(failure))
