"""The clusters of the self-renewal run, and its one operator at a time, on a clock that can be set."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from e2e.chaos.accounts import WORKLOAD_FLAGS
from e2e.chaos.clock import Clock
from e2e.chaos.killing import KillingRig, is_write
from e2e.chaos.proxy import Request
from e2e.chaos.renewal.readers import LIFE
from e2e.chaos.renewal.stops import READER, Stops
from e2e.chaos.rig import FLEET
from e2e.local.pki import YEAR, Authority
from e2e.local.services import Service

_FLAGS = (
    *WORKLOAD_FLAGS,
    "--self-renewal",
    "--issued-token-drain=0",
    "--no-discover",
    "--no-find-providers",
    "--log-level=debug",
)


_QUIET = 0.5  # seconds


class RenewalRig(KillingRig):
    operator: Service

    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self.stops = Stops({})
        self.skew = self._last_write = 0.0
        self.outputs: list[tuple[str, str]] = []  # where, and what, apart from the log
        self.looked_at: set[str] = set()  # the readers whose Secret the present operator has read
        with ExitStack() as cleanup:
            # Without a cap, an operator whose clock is behind would get tokens of a longer life.
            cap = f"--service-account-max-token-expiration={LIFE}s"
            super().__init__(
                folder, cleanup, say, authority=Authority(start=time.time() - 2 * YEAR), args=[cap]
            )
            self.workload.start_token_controller()
            self.api.new_namespace(FLEET)
            self._clock = Clock(folder / "skew")
            self.to_workload.rules.append(self._at_workload)
            self.to_management.rules.append(self._at_management)
            self.cleanup = cleanup.pop_all()

    @property
    def now(self) -> float:
        """The time by the operator's clock."""
        return time.time() + self.skew

    def set_clock(self, skew: float) -> None:
        self.skew = skew
        self._clock.skew(skew)

    def is_quiet(self) -> bool:
        return time.monotonic() > self._last_write + _QUIET

    def start(self) -> None:
        self.looked_at.clear()
        self.operator = self.start_operator(*_FLAGS, env=self._clock.environment)

    def kill(self) -> None:
        self.outputs.append(("the metrics", self.operator.http("/metrics")[1]))
        self.operator.close()
        self.wait_for_last_requests()
        self.release_lease()

    def _at_workload(self, request: Request) -> tuple[int, None] | None:
        _, reader, path = request.path.split("/", 2)
        request.path = f"/{path}"
        if not READER.fullmatch(reader):
            self.report("control", f"the operator has used the credential of {reader}")
        return self.stops.meet(reader, "workload", request)

    def _at_management(self, request: Request) -> tuple[int, None] | None:
        if "/secrets/" not in request.path:
            if is_write(request):  # so that a status that is soon overwritten is searched too
                self.outputs.append((f"{request.method} {request.path}", request.body.decode()))
        elif request.method == "GET":
            self.looked_at.update(READER.findall(request.path))
        refusal = self.stops.at_management(request)
        if is_write(request) and not (refusal or request.path.endswith("/events")):
            self._last_write = time.monotonic()
        return refusal
