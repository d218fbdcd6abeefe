"""Runs on the cluster's network: starts what pods must reach, pushes the release, and runs pytest.

python -m e2e.cluster.suite ADDRESS [PYTEST_ARGS...]
"""

import contextlib
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from os import environ
from pathlib import Path

from e2e.cluster import DIST, registry
from e2e.local.base import interrupt_on_ending_signals
from e2e.local.plane import ControlPlane
from e2e.packaging import artifacts

HERE = Path(__file__).parent
# An install that serves every namespace would claim the other tests' Secrets, so it gets a round of its own.
FIRST_ROUND = ("test_whole_cluster.py", "test_alert_rules.py")
NOTHING_SELECTED = 5  # pytest's exit status


def main(address: str, pytest_args: list[str]) -> int:
    first = [HERE / name for name in FIRST_ROUND]
    second = sorted(set(HERE.glob("test_*.py")) - set(first))
    with surroundings(address):
        artifacts.push(DIST, environ["E2E_REGISTRY"])
        results = {pytest(files, pytest_args) for files in (first, second)}
    return max(results - {NOTHING_SELECTED}, default=NOTHING_SELECTED, key=abs)


@contextlib.contextmanager
def surroundings(address: str) -> Iterator[None]:
    """A workload cluster and a registry, which the environment names."""
    with (
        ControlPlane(hosts=[address]) as workload,
        socket.create_server((address, 0)) as listener,
        registry.running(address) as registry_address,
    ):
        threading.Thread(target=relay, args=(listener, workload.port), daemon=True).start()
        environ["E2E_WORKLOAD_SERVER"] = f"https://{address}:{listener.getsockname()[1]}"
        environ["E2E_WORKLOAD_CA"] = workload.ca.decode()
        environ["E2E_REGISTRY"] = registry_address
        environ["SSL_CERT_FILE"] = str(registry.ca_file(registry_address))
        yield


def pytest(files: list[Path], args: list[str]) -> int:
    # The tests mostly wait, for rollouts and for tokens to expire, so each file gets a worker.
    spread = [f"--numprocesses={len(files)}", "--dist=loadfile"]
    with subprocess.Popen([sys.executable, "-m", "pytest", *spread, *files, *args]) as run:
        try:
            return run.wait()
        finally:
            run.send_signal(signal.SIGINT)


def relay(listener: socket.socket, port: int) -> None:
    """Passes each connection on to the workload cluster, which listens on loopback alone."""
    with contextlib.suppress(OSError):
        while True:
            pod, _ = listener.accept()
            server = socket.create_connection(("127.0.0.1", port))
            for ends in ((pod, server), (server, pod)):
                threading.Thread(target=pump, args=ends, daemon=True).start()


def pump(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while chunk := source.recv(65536):
            sink.sendall(chunk)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    interrupt_on_ending_signals()
    try:
        sys.exit(main(sys.argv[1], sys.argv[2:]))
    except KeyboardInterrupt:
        sys.exit(130)
