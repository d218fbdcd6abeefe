"""Kills the operator at each request of a rollout in turn, and sees that no account is lost track of.

A rollout gives one Cluster an issued token and a grant. After each kill the grant is deleted. Then comes a
revert, which in every other round follows the start of a new operator.
"""

import itertools
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from e2e.chaos.accounts import KIND, WORKLOAD_FLAGS, AccountsRig, grant
from e2e.chaos.proxy import Proxy, Request
from e2e.chaos.rig import FLEET, SYSTEM
from e2e.local import manifests
from e2e.local.base import LocalInstall
from e2e.local.invariants import condition
from e2e.local.plane import ControlPlane
from e2e.local.provider import Provider
from e2e.local.services import Service
from e2e.local.wait import wait_for

_FLAGS = (*WORKLOAD_FLAGS, "--issued-token-drain=0")
_OPERATOR_FLAGS = (*_FLAGS, "--issue-tokens", "--grants", "--no-discover", "--no-find-providers")


class RolloutRig(AccountsRig):
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self.kills = 0
        with ExitStack() as cleanup:
            super().__init__(folder, cleanup, say)
            self.workload = cleanup.enter_context(ControlPlane(folder / "workload"))
            self._to_workload, self._to_management = (
                cleanup.enter_context(Proxy(plane)) for plane in (self.workload, self.plane)
            )
            self.install, self.replicas = LocalInstall(self, folder / "tokens", SYSTEM), []
            self._kubeconfig = folder / "operator.kubeconfig"
            token = self.install.account("run").token
            self._kubeconfig.write_bytes(
                manifests.kubeconfig(self._to_management.server, self.plane.ca, token)
            )
            place = (self._to_workload.server, self.workload.ca)
            self._provider = Provider(self.api, self.api.new_namespace(FLEET), "prod", *place).create()
            self.cleanup = cleanup.pop_all()

    def play(self) -> None:
        """Goes on until a rollout ends before the request at which it was to be killed."""
        for number in itertools.count(1):
            self.api.create(grant(FLEET, "cluster-admin"))
            fatal = self._roll_out(kill_at=number)
            self.say(
                f"killed at request {number}: {fatal}" if fatal else f"a rollout makes {number - 1} requests"
            )
            self.api.delete(KIND, None, "tool")
            if number % 2:
                self._let_a_new_operator_clean_up()
            self._provider.rotate()
            if self.revert_and_judge(*_FLAGS):
                self.report("revert", f"it failed after a kill at request {number}")
            if not fatal or self.violations:
                return
            self.kills += 1

    def _start(self) -> Service:
        return self.install.start("run", *_OPERATOR_FLAGS, kubeconfig=self._kubeconfig)

    def _roll_out(self, kill_at: int) -> str:
        """Returns the request at which the operator was killed. The server still carries that one out."""
        numbers, fatal, is_dead = itertools.count(1), list[str](), threading.Event()

        def count(request: Request) -> None:
            if next(numbers) == kill_at:
                operator.kill()
                fatal.append(f"{request.method} {request.path}")
                is_dead.set()

        def count_writes(request: Request) -> None:
            if request.method != "GET" and "/leases" not in request.path:
                count(request)

        def is_over() -> bool:
            reasons = [condition(self._provider.health(), one).get("reason") for one in ("Issued", "Granted")]
            return is_dead.is_set() or reasons == ["TokenIssued", "Granted"]

        self._to_workload.rules[:], self._to_management.rules[:] = [count], [count_writes]
        operator = self._start()
        wait_for(is_over, "the kill, or the end of the rollout")
        self._to_workload.rules[:] = self._to_management.rules[:] = []
        operator.close()
        wait_for(lambda: not self._to_workload.under_way, "the last request to be carried out")
        return fatal[0] if fatal else ""

    def _let_a_new_operator_clean_up(self) -> None:
        # As the last one would have on a SIGTERM, so that the new one need not wait for the Lease.
        self.api.patch("Lease", SYSTEM, "credhealer-leader", {"spec": {"holderIdentity": ""}})
        with self._start():
            with suppress(TimeoutError):
                wait_for(
                    lambda: (
                        not self.grants_objects()
                        and condition(self._provider.health(), "Issued").get("reason") == "TokenIssued"
                    )
                )
            if left := self.grants_objects():
                self.report("accounts", f"a new operator left {', '.join(left)} of a deleted grant")
