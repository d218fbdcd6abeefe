"""What the suites share to start a control plane and credhealer on loopback, and to clean up afterwards."""

import shutil
import signal
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from e2e.local import webhook
from e2e.local.manifests import Manifest, all_crds
from e2e.local.plane import Account, ControlPlane
from e2e.local.process import Process
from e2e.local.services import CREDHEALER, Service, start_credhealer

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def interrupt_on_ending_signals() -> None:
    """Makes each ending signal raise KeyboardInterrupt, so that a suite cleans up as it does on Ctrl-C."""
    for number in ENDING_SIGNALS:
        # A run under nohup must outlive its terminal.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def ignore_ending_signals() -> None:
    """Ignores the ending signals from now on, so that a second Ctrl-C cannot cut the cleaning up short."""
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def new_folder(suite: str, cleanup: ExitStack | None = None, parent: Path | None = None) -> Path:
    """Makes a temporary folder, which `cleanup` removes. Without `cleanup` it stays, for its logs."""
    folder = Path(tempfile.mkdtemp(prefix=f"credhealer-{suite}-", dir=parent))
    if cleanup:
        cleanup.callback(shutil.rmtree, folder)
    return folder


class LocalCluster:
    """A running control plane with CRDs, by default those of credhealer, Cluster API and Flux.

    Its data is in `folder / name`, and `settings` go to ControlPlane. Programs log to `logs`, by default
    `folder`. `cleanup` stops the control plane and every program that was started through this object.
    """

    def __init__(
        self,
        folder: Path,
        cleanup: ExitStack,
        crds: Iterable[Manifest] | None = None,
        name: str = "plane",
        logs: Path | None = None,
        **settings: Any,
    ) -> None:
        self.folder, self.cleanup, self.logs = folder, cleanup, logs or folder
        self.plane = cleanup.enter_context(ControlPlane(folder / name, **settings))
        self.api = self.plane.api
        self.api.install_crds(all_crds() if crds is None else crds)

    def run(
        self,
        name: str,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> Process:
        """Starts a program that logs to `name`.log."""
        return self.cleanup.enter_context(Process(command, self.logs / f"{name}.log", env, cwd))


class LocalInstall:
    """Starts the operators and agents of one install as processes, and makes their namespace and accounts.

    With no `namespaces` they serve all. They log to `logs`, by default where the cluster's programs do.
    """

    def __init__(
        self,
        cluster: LocalCluster,
        token_dir: Path,
        own_namespace: str = "credhealer",
        namespaces: Sequence[str] = (),
        logs: Path | None = None,
        program: Sequence[str | Path] = CREDHEALER,
    ) -> None:
        self.token_dir, self.own_namespace = token_dir, cluster.api.new_namespace(own_namespace)
        self._cluster, self._namespaces, self._program = cluster, namespaces, program
        self._logs = logs or cluster.logs
        self._accounts: dict[str, Account] = {}

    def account(self, name: str) -> Account:
        """Returns a ServiceAccount with every right, which is made on first use."""
        if name not in self._accounts:
            self._accounts[name] = self._cluster.plane.account(self.own_namespace, name)
        return self._accounts[name]

    def start(
        self,
        subcommand: str,
        *flags: str,
        name: str | None = None,
        kubeconfig: Path | None = None,
        env: Mapping[str, str] | None = None,
        webhook_port: int | None = None,
    ) -> Service:
        """Starts "run" or "agent", and does not wait until it is ready.

        `name`, by default the subcommand, names its log and, unless it has a `kubeconfig`, its account.
        """
        name = name or subcommand
        service = start_credhealer(
            subcommand,
            kubeconfig or self.account(name).kubeconfig,
            self._logs / f"{name}.log",
            *flags,
            *([f"--webhook-listen=127.0.0.1:{webhook_port}"] if webhook_port else []),
            own_namespace=self.own_namespace,
            token_dir=self.token_dir,
            namespaces=self._namespaces,
            env=env,
            program=self._program,
        )
        return self._cluster.cleanup.enter_context(service)

    def register_webhook(self, port: int, install_name: str = "credhealer") -> Manifest:
        """Applies the chart's webhook configuration, pointed at that loopback port, and returns it."""
        return webhook.register(self._cluster.api, self.own_namespace, port, self._namespaces, install_name)
