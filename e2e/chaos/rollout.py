"""Kills the operator at each request of a rollout in turn, and sees that no account is lost track of.

A rollout gives one Cluster an issued token and a grant. After each kill the grant is deleted. Then comes a
revert, which in every other round follows the start of a new operator.
"""

import itertools
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from e2e.chaos.accounts import KIND, WORKLOAD_FLAGS, grant
from e2e.chaos.killing import KillingRig, is_write
from e2e.chaos.proxy import Request
from e2e.chaos.rig import FLEET
from e2e.local.invariants import condition
from e2e.local.provider import Provider
from e2e.local.wait import wait_for

_FLAGS = (*WORKLOAD_FLAGS, "--issued-token-drain=0")
_OPERATOR_FLAGS = (*_FLAGS, "--issue-tokens", "--grants", "--no-discover", "--no-find-providers")


class RolloutRig(KillingRig):
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self.kills = 0
        with ExitStack() as cleanup:
            super().__init__(folder, cleanup, say)
            place = (self.to_workload.server, self.workload.ca)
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

    def _roll_out(self, kill_at: int) -> str:
        """Returns the request at which the operator was killed. The server still carries that one out."""
        numbers, fatal, is_dead = itertools.count(1), list[str](), threading.Event()

        def count(request: Request) -> None:
            if next(numbers) == kill_at:
                operator.kill()
                fatal.append(f"{request.method} {request.path}")
                is_dead.set()

        def count_writes(request: Request) -> None:
            if is_write(request):
                count(request)

        def is_over() -> bool:
            reasons = [condition(self._provider.health(), one).get("reason") for one in ("Issued", "Granted")]
            return is_dead.is_set() or reasons == ["TokenIssued", "Granted"]

        self.to_workload.rules[:], self.to_management.rules[:] = [count], [count_writes]
        operator = self.start_operator(*_OPERATOR_FLAGS)
        wait_for(is_over, "the kill, or the end of the rollout")
        self.to_workload.rules[:] = self.to_management.rules[:] = []
        operator.close()
        self.wait_for_last_requests()
        return fatal[0] if fatal else ""

    def _let_a_new_operator_clean_up(self) -> None:
        self.release_lease()
        with self.start_operator(*_OPERATOR_FLAGS):
            with suppress(TimeoutError):
                wait_for(
                    lambda: (
                        not self.grants_objects()
                        and condition(self._provider.health(), "Issued").get("reason") == "TokenIssued"
                    )
                )
            if left := self.grants_objects():
                self.report("accounts", f"a new operator left {', '.join(left)} of a deleted grant")
