"""Everything that runs in a chaos run: a control plane, two operators, an agent, and their consumers."""

import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import psutil
import urllib3

from e2e.chaos.balancer import Balancer
from e2e.chaos.clock import Clock
from e2e.chaos.fleet import MARKER, Fleet
from e2e.chaos.kubelet import LivenessProbe
from e2e.chaos.proxy import Proxy
from e2e.chaos.tokens import RotatingAccount
from e2e.chaos.volume import Volume
from e2e.local import webhook
from e2e.local.base import LocalCluster, LocalInstall
from e2e.local.consumers import Poller
from e2e.local.eks import eks_token
from e2e.local.process import free_port
from e2e.local.services import CREDHEALER, Service

FLEET, SYSTEM, TENANT = "fleet", "credhealer", "a-tenant"
WEBHOOK = (webhook.KIND, None, f"credhealer.{SYSTEM}.credhealer")

# The product's own timers, shortened so that a run sees them go off many times.
STALE_AFTER = 4
AGENT_TIMEOUT = 6
AGENT_FLAGS = (f"--stale-after={STALE_AFTER}", "--lease-interval=1", f"--memory-limit={128 * 2**20}")
OPERATOR_FLAGS = (f"--agent-timeout={AGENT_TIMEOUT}", "--lease-duration=5", "--link-interval=1")

_GLANCE_SECONDS = 3  # a frozen process accepts a connection and never answers


class Part:
    """An operator replica or the agent, with a proxy, an account and a clock that outlast its restarts."""

    def __init__(
        self, rig: "BaseRig", name: str, subcommand: str, flags: Sequence[str], webhook_port: int = 0
    ) -> None:
        self.name = name
        self.proxy = rig.cleanup.enter_context(Proxy(rig.plane))
        self.proxy.echo = eks_token(marker=MARKER)
        self.account = RotatingAccount(rig.plane, SYSTEM, name, rig.folder / name, self.proxy.server)
        self.log_file = rig.folder / f"{name}.log"
        self._rig, self._subcommand, self._flags = rig, subcommand, flags
        self._webhook_port = webhook_port
        self.clock = Clock(rig.folder / name / "skew")
        self.start()

    def start(self) -> None:
        self.service: Service = self._rig.install.start(
            self._subcommand,
            "--log-level=debug",
            *self._flags,
            name=self.name,
            kubeconfig=self.account.kubeconfig,
            env=self.clock.environment,
            webhook_port=self._webhook_port if self._rig.has_webhook else None,
        )

    def glance(self, path: str) -> str | None:
        """The body of a prompt 200."""
        with suppress(urllib3.exceptions.HTTPError), urllib3.PoolManager(retries=False) as pool:
            response = pool.request("GET", self.service.url + path, timeout=_GLANCE_SECONDS)
            return response.data.decode() if response.status == 200 else None
        return None

    def leads(self) -> bool:
        return "\ncredhealer_leader 1" in (self.glance("/metrics") or "")


class BaseRig(LocalCluster):
    """A management cluster with two replicas of the operator, and a record of the invariants that broke."""

    install: LocalInstall
    replicas: list[Part]

    def __init__(self, folder: Path, cleanup: ExitStack, say: Callable[[str], None]) -> None:
        super().__init__(folder, cleanup)
        self.violations: dict[str, list[str]] = {}
        self._say, self._began, self._reporting = say, time.monotonic(), threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    @property
    def has_webhook(self) -> bool:
        raise NotImplementedError

    def side(self, agent: bool) -> list[Part]:
        """Returns the parts that a fault on the agent's side, or on the operator's, is aimed at."""
        return [] if agent else self.replicas

    def start_replicas(self, flags: Sequence[str]) -> None:
        ports = [free_port(), free_port()]
        self.install.register_webhook(self.cleanup.enter_context(Balancer(ports)).port)
        self.replicas = [Part(self, f"operator-{n}", "run", flags, port) for n, port in enumerate(ports, 1)]

    def try_revert(self, *flags: str) -> subprocess.CompletedProcess[str]:
        """Kills the operator and undoes its work, so that no webhook answers meanwhile."""
        for replica in self.replicas:
            replica.service.close()
        access = [f"--kubeconfig={self.plane.kubeconfig}", f"--own-namespace={SYSTEM}"]
        command = [*CREDHEALER, "revert", "--install-name=credhealer", *access, *flags]
        return subprocess.run(command, capture_output=True, text=True)

    def run_revert(self, *flags: str) -> None:
        if (done := self.try_revert(*flags)).returncode:
            self.report("revert", f"it exited with {done.returncode}: {done.stdout}{done.stderr}")

    def say(self, text: str) -> None:
        clock = time.strftime("%H:%M:%S", time.gmtime())
        with self._reporting:
            self._say(f"{clock} {time.monotonic() - self._began:6.1f}s  {text}")

    def report(self, invariant: str, text: str) -> None:
        with self._reporting:
            if text not in self.violations.setdefault(invariant, []):
                self.violations[invariant].append(text)
                self.say(f"BROKEN {invariant}: {text}")


class Rig(BaseRig):
    """It begins with the webhook, and is without it after `revert`."""

    def __init__(
        self,
        folder: Path,
        say: Callable[[str], None],
        agent_flags: Sequence[str] = (),
        operator_flags: Sequence[str] = (),
    ) -> None:
        self.volume_is_read_only = False
        self.consumer: Poller | None = None
        self._watcher: tuple[Service, psutil.Process] | None = None
        with ExitStack() as cleanup:
            super().__init__(folder, cleanup, say)
            for namespace in (FLEET, TENANT):
                self.api.new_namespace(namespace)
            self.volume = cleanup.enter_context(Volume(folder / "volume"))
            self.token_dir = self.volume.path / "tokens"
            self.install = LocalInstall(self, self.token_dir, SYSTEM)
            self.probe = LivenessProbe(self.token_dir)
            self.fleet = Fleet(self.plane, FLEET, self.report)
            self.agent = Part(self, "agent", "agent", [*AGENT_FLAGS, *agent_flags])
            self.fleet.api.has_webhook = True
            self.start_replicas([*OPERATOR_FLAGS, *operator_flags])
            self.parts = [self.agent, *self.replicas]
            polled = [member for member in self.fleet.members.values() if member.control]
            self.pairs = {
                f"{FLEET}/{member.provider.secret_name}": f"{FLEET}/{member.control.secret_name}"
                for member in polled
                if member.control
            }
            self.cleanup = cleanup.pop_all()

    @property
    def has_webhook(self) -> bool:
        return self.fleet.api.has_webhook

    def side(self, agent: bool) -> list[Part]:
        return [self.agent] if agent else self.replicas

    def revert(self) -> None:
        self.run_revert()
        self.fleet.api.has_webhook = False

    def start_consumer(self) -> None:
        sources, access = [*self.pairs, *self.pairs.values()], self.plane.kubeconfig
        consumer = Poller(self.folder / "consumer.log", (), sources, access, rebuild=True, interval=0.5)
        self.consumer = self.cleanup.enter_context(consumer)

    def watcher(self) -> psutil.Process | None:
        """The newest that the present supervisor has had, which may be dead."""
        service = self.agent.service
        known = self._watcher[1] if self._watcher and self._watcher[0] is service else None
        if known is None or state_of(known.pid) == psutil.STATUS_DEAD:
            with suppress(psutil.Error, IndexError):
                known = psutil.Process(service.pid).children()[0]
                self._watcher = (service, known)
        return known

    def agent_is_helpless(self) -> bool:
        """Whether nothing in the agent can remove a file, so that only the operator can prevent a lockout."""
        watcher = self.watcher()
        if self.volume_is_read_only or watcher is None:
            return True
        states = {state_of(watcher.pid), state_of(self.agent.service.pid)}
        return states <= {psutil.STATUS_DEAD, psutil.STATUS_STOPPED}


def state_of(pid: int) -> str:
    try:
        state: str = psutil.Process(pid).status()
    except psutil.Error:
        return psutil.STATUS_DEAD
    return psutil.STATUS_DEAD if state == psutil.STATUS_ZOMBIE else state
