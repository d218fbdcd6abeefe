"""One fleet with its operator and agent: the first start, and the steps that the parts share."""

import asyncio
import itertools
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence

from e2e import ROOT
from e2e.bench import routine, usage
from e2e.bench.fleet import Fleet, Member, in_parallel
from e2e.bench.observer import Observer, observing
from e2e.bench.stage import PATIENCE, Options, Stage, delays, say, scrape
from e2e.bench.targets import LARGE_FLEET, LARGE_FLEET_SAMPLES, Figures
from e2e.local.eks import LIFETIME
from e2e.local.services import Service

# Rotations that are not timed, to open connections and warm caches.
WARM_UP = 10
# Long enough for a write that is merely late to arrive, and for every Lease to be renewed.
QUIET = 10
SMALL_FLEET_SAMPLES = 200


class Run:
    """A fleet that is being measured. Each part adds to `figures`, and leaves every Secret linked."""

    seen: Observer
    agent: Service

    def __init__(self, stage: Stage, fleet: Fleet, options: Options) -> None:
        self.stage, self.fleet, self.options = stage, fleet, options
        is_large = len(fleet.members) >= LARGE_FLEET
        self.rotations = options.rotations or (LARGE_FLEET_SAMPLES if is_large else SMALL_FLEET_SAMPLES)
        self.figures: Figures = {}
        self.guard = routine.TokenGuard(fleet.issued_at)
        self.operator: Service | None = None
        self.linked_by_floor: Sequence[Member] = ()  # the next operator has to link these again
        self._turns = itertools.cycle(fleet.members)
        self._has_webhook = False
        self._rotated = 0  # under the present operator

    def announce(self, step: str) -> None:
        say(f"{len(self.fleet.members):,} clusters: {step}")

    async def first_start(self) -> None:
        """Times the operator's first pass over the fleet, and waits until its statuses have settled."""
        self.agent = await self.stage.start("agent")
        self.stage.run("reader", [sys.executable, "-m", "e2e.bench.reader", self.stage.token_dir], cwd=ROOT)
        started = time.monotonic()
        self.operator = await self.stage.start("run")
        await self.time_backlog("start", started, [(member, started) for member in self.fleet.members])
        self.announce("until every file is seen to be read")
        async with asyncio.timeout(PATIENCE):
            while len(self.seen.in_use) < len(self.fleet.members):
                await asyncio.sleep(0.5)

    async def ensure_operator(self) -> Service:
        """Returns the running operator, or else starts one with default flags."""
        return self.operator or await self.start_operator()

    async def start_operator(self, webhook_port: int | None = None) -> Service:
        """Starts the operator, which must be stopped, and waits until it has reconciled the whole fleet."""
        started, size = time.monotonic(), len(self.fleet.members)
        self.operator = await self.stage.start("run", webhook_port=webhook_port)
        self._has_webhook = webhook_port is not None
        async with asyncio.timeout(PATIENCE):
            while (await scrape(self.operator)).count(b"\ncredhealer_credential_info{") < size:
                await asyncio.sleep(max(0.2, size / 5000))  # Asking costs it time too.
        await delays(self.seen.reported_at, [(one, started) for one in self.linked_by_floor], "taken back")
        self.linked_by_floor = ()
        return self.operator

    async def stop_operator(self) -> None:
        """Notes the operator's peak memory and stops it, if one is running."""
        if not self.operator:
            return
        if not self.operator.alive:
            raise ChildProcessError(f"The operator has crashed: see {self.operator.log_file}")
        figure = "hooked_peak_mib" if self._has_webhook else "operator_peak_mib"
        self.figures[figure] = max(usage.peak_mib(self.operator), self.figures.get(figure, 0))
        await asyncio.to_thread(self.operator.stop)
        self.operator, self._rotated = None, 0

    async def prepare(self) -> None:
        """Sees to it that no token gets late in the next step, and that none is replaced too soon."""
        if routine.will_be_late(time.monotonic() - min(self.fleet.issued_at.values())):
            self.announce("renewing every token, before the oldest gets late")
            self.guard.limit = LIFETIME
            await self.ensure_operator()
            await self.rest()
            await delays(self.seen.reported_at, await self.rotate_all(), "reported")
        self.guard.limit = routine.LATE
        await self.rest()

    async def rest(self) -> None:
        """Waits until the newest token is old enough for its replacement to count as routine."""
        await asyncio.sleep(max(self.fleet.issued_at.values()) + routine.CALM_GAP - time.monotonic())

    def rate_for(self, rotations: int) -> float:
        """Returns the rotations a second at which that many more stay within the limit on links."""
        return routine.rate(len(self.fleet.members), self._rotated + rotations, self.options.least_rate)

    async def rotate(self, count: int, rate: float) -> list[tuple[Member, float]]:
        """Rotates the next members and waits for their statuses. Returns when each write was sent."""
        self._rotated += count
        writes = await self.fleet.rotate_steadily(itertools.islice(self._turns, count), rate)
        await delays(self.seen.reported_at, writes, "reported")
        return writes

    async def rotate_all(self) -> list[tuple[Member, float]]:
        """Replaces every token as fast as the API server allows. Returns when each write was sent."""
        writes = []

        async def rotate(member: Member) -> None:
            writes.append((member, await self.fleet.rotate(member)))

        self._rotated += len(self.fleet.members)
        await in_parallel(rotate, self.fleet.members)
        return writes

    async def time_backlog(self, name: str, started: float, writes: Sequence[tuple[Member, float]]) -> None:
        """Notes how long after `started` the last of the writes was linked, and the last was reported."""
        for step, when in (("linked", self.seen.linked_at), ("reported", self.seen.reported_at)):
            waits = await delays(when, writes, step)
            last = max(sent + wait for (_, sent), wait in zip(writes, waits, strict=True))
            self.figures[f"{name}_{step}_s"] = last - started


async def measure(run: Run, steps: Mapping[str, Callable[[Run], Awaitable[None]]]) -> Figures:
    """Starts credhealer over the fleet, takes the steps in their order, and returns all the figures."""
    stage = run.stage
    run.announce("writing the kubeconfigs")  # only now, so that their tokens are new
    await run.fleet.create_secrets()
    async with asyncio.TaskGroup() as tasks, observing(stage.session, stage.token_dir) as run.seen:
        guard = tasks.create_task(run.guard.keep_checking())
        run.announce("start")
        await run.first_start()
        for name, step in steps.items():
            await run.prepare()
            run.announce(name)
            await step(run)
        await run.stop_operator()
        guard.cancel()
    return run.figures | {
        "agent_peak_mib": usage.peak_mib(run.agent),
        "token_volume_mib": usage.volume_mib(stage.token_dir),
        "agent_restarts": run.agent.metric("credhealer_agent_watcher_restarts_total") or 0,
    }
