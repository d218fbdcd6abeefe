"""Starts a cluster, builds the images for it, runs the suite and tears the cluster down.

Further arguments go to pytest, as in: make e2e ARGS="--keep -k mirror"
"""

import argparse
import fcntl
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from e2e import ROOT
from e2e.cluster import CLIENTS_IMAGE, IMAGE_REPOSITORY, IMAGE_TAG, WORK
from e2e.cluster.kind import Kind, answering_engine
from e2e.cluster.one_node import OneNode
from e2e.local.manifests import all_crds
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
    "tofu",
    "terraform-provider-helm",
)
STARTED = time.monotonic()


def main() -> int:
    parser = argparse.ArgumentParser("python -m e2e.cluster", description=__doc__, allow_abbrev=False)
    parser.add_argument("--keep", action="store_true", help="leave the cluster up, and reuse one that is")
    parser.add_argument("--down", action="store_true", help="only tear down a cluster that was kept")
    options, pytest_args = parser.parse_known_args()

    engine = answering_engine()
    cluster = Kind(engine) if engine else OneNode()
    WORK.mkdir(parents=True, exist_ok=True)
    with (WORK / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit("Another `make e2e` is using the cluster. Wait for it to finish.")
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
        try:
            if options.down:
                return 0
            set_up(cluster, reuse=options.keep)
            return run_suite(cluster, pytest_args)
        finally:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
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
        clients = background.submit(prefetch, CLIENTS)
        prepared = background.submit(cluster.prepare)
        tools = background.submit(prefetch_for_suite)
        if not (reuse and cluster.is_up()):
            say(f"Starting {cluster.description}")
            cluster.down()  # whatever a killed run has left
            cluster.up()
        prepared.result()
        say("Building the image from the Dockerfile")
        cluster.build(f"{IMAGE_REPOSITORY}:{IMAGE_TAG}", ROOT)
        say("Building the image of the Go clients")
        clients.result()
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            for name in CLIENTS:
                shutil.copy(tool(name), folder)
            recipe = f"FROM scratch\nCOPY --chmod=755 {' '.join(CLIENTS)} /\nUSER 65532:65532\n"
            Path(folder, "Dockerfile").write_text(recipe)
            cluster.build(CLIENTS_IMAGE, Path(folder))
        tools.result()


def run_suite(cluster: Kind | OneNode, pytest_args: list[str]) -> int:
    say("Running the suite")
    command = cluster.command(sys.executable, "-m", "e2e.cluster.suite", cluster.host_address(), *pytest_args)
    with subprocess.Popen(command, cwd=ROOT) as suite:
        try:
            return suite.wait()
        finally:
            suite.terminate()


def say(message: str) -> None:
    print(f"[{time.monotonic() - STARTED:4.0f} s] {message}", flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
    except (MissingTool, ChildProcessError, subprocess.CalledProcessError) as failure:
        sys.exit(str(failure))
