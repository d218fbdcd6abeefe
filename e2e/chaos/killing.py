"""What the runs that kill the operator at each request share: two clusters, each behind a proxy."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from e2e.chaos.accounts import AccountsRig
from e2e.chaos.proxy import Proxy, Request
from e2e.chaos.rig import SYSTEM
from e2e.local import manifests
from e2e.local.base import LocalInstall
from e2e.local.plane import ControlPlane
from e2e.local.services import Service
from e2e.local.wait import wait_for

LEASE = ("Lease", SYSTEM, "credhealer-leader")


def is_write(request: Request) -> bool:
    """Whether a request to the management cluster changes anything but a Lease."""
    return request.method != "GET" and "/leases" not in request.path


class KillingRig(AccountsRig):
    def __init__(self, folder: Path, cleanup: ExitStack, say: Callable[[str], None], **settings: Any) -> None:
        """`settings` go to the workload cluster's ControlPlane."""
        super().__init__(folder, cleanup, say)
        self.workload = cleanup.enter_context(ControlPlane(folder / "workload", **settings))
        self.to_workload = cleanup.enter_context(Proxy(self.workload, takes_certificates=True))
        self.to_management = cleanup.enter_context(Proxy(self.plane))
        self.install, self.replicas = LocalInstall(self, folder / "tokens", SYSTEM), []
        self._kubeconfig = folder / "operator.kubeconfig"
        token = self.install.account("run").token
        self._kubeconfig.write_bytes(manifests.kubeconfig(self.to_management.server, self.plane.ca, token))

    def start_operator(self, *flags: str, env: Mapping[str, str] | None = None) -> Service:
        return self.install.start("run", *flags, kubeconfig=self._kubeconfig, env=env)

    def wait_for_last_requests(self) -> None:
        """The servers still carry out what a killed operator had sent."""

        def are_done() -> bool:
            return not (self.to_workload.under_way or any(map(is_write, self.to_management.under_way.copy())))

        wait_for(are_done, "the last requests to be carried out")

    def release_lease(self) -> None:
        """As the last operator would have on a SIGTERM, so that the next need not wait for the Lease."""
        self.api.patch(*LEASE, {"spec": {"holderIdentity": ""}})
