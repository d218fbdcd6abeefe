"""Takes one fleet through a start, steady rotation, scrapes, the floor, a burst, the webhook and restarts."""

import asyncio
import itertools
import json
import math
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from functools import partial

from e2e import ROOT
from e2e.bench import admission, routine, usage
from e2e.bench.fleet import Fleet, Member, in_parallel
from e2e.bench.observer import Observer, observing
from e2e.bench.stage import PATIENCE, Stage, delays, say, scrape, scrape_size
from e2e.local.eks import LIFETIME
from e2e.local.process import Process, free_port
from e2e.local.services import CREDHEALER

Figures = dict[str, float]

MEASURES = ("rotation", "scrape", "burst", "webhook", "restart", "unrelated")
# Rotations that are not timed, to open connections and warm caches.
_WARM_UP = 10
# Long enough for a write that is merely late to arrive, and for every Lease to be renewed.
_QUIET = 10


def p99_ms(seconds: Sequence[float]) -> float:
    return sorted(seconds)[math.ceil(0.99 * len(seconds)) - 1] * 1000


def rotations_in_a_row(measures: Collection[str], rotations: int) -> int:
    """The most steady rotations that any one operator has to link."""
    first = ("rotation" in measures) * (_WARM_UP + rotations) + ("scrape" in measures) * (rotations // 2)
    return max(first, ("webhook" in measures) * (_WARM_UP + rotations))


def write_figures(writes: Sequence[admission.Write]) -> Figures:
    figures: Figures = {}
    for side, hooked in (("hooked", True), ("direct", False)):
        seconds = [write.seconds for write in writes if write.hooked == hooked]
        figures |= {f"{side}_p50_ms": statistics.median(seconds) * 1000, f"{side}_p99_ms": p99_ms(seconds)}
    return figures


class Run:
    """Each step adds to `figures`, and leaves the fleet linked and its statuses written."""

    seen: Observer

    def __init__(self, stage: Stage, fleet: Fleet, rotations: int, rate: float) -> None:
        self.stage, self.fleet, self.rotations, self.rate = stage, fleet, rotations, rate
        self.figures: Figures = {"rate": rate, "rotations": rotations}
        self.guard = routine.TokenGuard(fleet.issued_at)
        self._turns = itertools.cycle(fleet.members)
        self._has_webhook = False

    async def start(self) -> None:
        self.agent = await self.stage.start("agent")
        command = [sys.executable, "-m", "e2e.bench.reader", str(self.stage.token_dir)]
        self.stage.run("reader", command, cwd=ROOT)
        started = time.monotonic()
        self.operator = await self.stage.start("run")
        await self._work_off("start", started, [(member, started) for member in self.fleet.members])

    async def until_all_in_use(self) -> None:
        async with asyncio.timeout(PATIENCE):
            while len(self.seen.in_use) < len(self.fleet.members):
                await asyncio.sleep(0.5)

    async def commands(self) -> None:
        size, everywhere = len(self.fleet.members), ("-A", f"--kubeconfig={self.stage.plane.kubeconfig}")
        self.figures["not_in_use"] = size - (await self._timed("status", "status", *everywhere)).count(
            " Reloading "
        )
        self.figures["not_checked"] = size - (await self._timed("check", "check", *everywhere)).count(
            " Valid "
        )
        await self._timed("check_file", "check", str(self.stage.plane.kubeconfig))

    async def _timed(self, name: str, *arguments: str) -> str:
        """With no process of ours ending meanwhile, the children's CPU time is this command's."""
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        shown = await asyncio.to_thread(
            subprocess.run, [*CREDHEALER, *arguments], stdout=subprocess.PIPE, text=True
        )
        self.figures[f"{name}_cpu_s"] = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        return shown.stdout

    async def prepare(self) -> None:
        """Sees to it that no token gets late in the next step, and that none is replaced too soon."""
        if routine.will_be_late(time.monotonic() - min(self.fleet.issued_at.values())):
            say("Renewing every token, before the oldest gets late")
            self.guard.limit = LIFETIME
            await self._rest()
            await delays(self.seen.reported_at, await self._rotate_all(), "reported")
            self.guard.limit = routine.LATE
        await self._rest()

    async def rotation(self) -> None:
        await self._steady(self.operator, "operator")

    async def take_back(self, rotated: Sequence[Member]) -> None:
        started = time.monotonic()
        self.operator = await self.stage.start("run")
        await self._until_all_reported()
        await delays(self.seen.reported_at, [(member, started) for member in rotated], "taken back")

    async def floor(self) -> list[Member]:
        """Leaves the operator stopped."""
        await self.stop()
        member, status_file = self.fleet.members[0], self.stage.folder / "status.json"
        health = self.stage.plane.api.get("CredentialHealth", member.namespace, member.secret_name)
        status_file.write_text(json.dumps(health["status"]))
        command = [
            sys.executable,
            "-m",
            "e2e.bench.floor",
            str(self.stage.install.account("floor").kubeconfig),
        ]
        with Process([*command, str(status_file)], self.stage.logs / "floor.log", cwd=ROOT) as floor:
            await asyncio.to_thread(floor.wait_for, lambda: "watching" in floor.log, "it was watching")
            return await self._steady(floor, "floor")

    async def scrape(self) -> None:
        times = []
        for _ in range(9):
            started = time.monotonic()
            self.figures["scrape_mib"] = await scrape_size(self.operator) / usage.MIB
            times.append(time.monotonic() - started)
        self.figures["scrape_s"] = statistics.median(times)
        rotating = asyncio.create_task(self._rotate(self.rotations // 2))
        while not rotating.done():
            await scrape_size(self.operator)
            await asyncio.sleep(0.37)  # out of step with the rotations, so that the two meet in every phase
        self.figures["scraped_link_p99_ms"] = p99_ms(
            await delays(self.seen.linked_at, await rotating, "linked")
        )

    async def burst(self) -> None:
        started, cpu = time.monotonic(), usage.cpu_seconds(self.operator)
        writes = await self._rotate_all()
        self.figures["burst_written_s"] = time.monotonic() - started
        await self._work_off("burst", started, writes)
        self.figures["burst_cpu_s"] = usage.cpu_seconds(self.operator) - cpu

    async def webhook(self) -> None:
        """Starts the operator again with its webhook, and takes the configuration away afterwards."""
        await self.stop()
        port, turns = free_port(), admission.turns(self.fleet.members)

        async def write(count: int, only_hooked: bool = False) -> list[admission.Write]:
            planned = [(member, hooked or only_hooked) for member, hooked in itertools.islice(turns, count)]
            writes = await admission.write_steadily(self.fleet, planned, self.rate)
            await delays(self.seen.reported_at, [(each.member, each.sent) for each in writes], "reported")
            return writes

        with admission.registered(self.stage, port):
            self.operator = await self.stage.start("run", webhook_port=port)
            self._has_webhook = True  # the budget for memory is for default flags
            await self._until_all_reported()
            works = partial(self.operator.metric, "credhealer_webhook_working")
            await asyncio.to_thread(self.operator.wait_for, works, "its webhook worked")
            await self.prepare()
            await write(2 * _WARM_UP)
            timed = await write(2 * self.rotations)
            before, cpu = await self.stage.writes(), usage.cpu_seconds(self.operator)
            counted = await write(self.rotations // 2, only_hooked=True)
            self.figures["hooked_cpu_ms"] = (usage.cpu_seconds(self.operator) - cpu) / len(counted) * 1000
            await asyncio.sleep(_QUIET)
            self.figures["hooked_writes_per_rotation"] = (await self.stage.writes() - before) / len(counted)
        self.figures |= write_figures(timed)
        self.figures["wrong_side"] = sum(each.linked != each.hooked for each in timed + counted)

    async def restart(self, name: str = "restart") -> None:
        """Starts the operator again over a fleet that needs nothing, and then lets it idle."""
        before, started = await self.stage.writes(), time.monotonic()
        self.operator = await self.stage.start("run")
        await self._until_all_reported()
        self.figures[f"{name}_s"] = time.monotonic() - started
        cpu = usage.cpu_seconds(self.operator)
        await asyncio.sleep(_QUIET)
        self.figures[f"{name}_idle_millicores"] = (usage.cpu_seconds(self.operator) - cpu) / _QUIET * 1000
        self.figures[f"{name}_writes"] = await self.stage.writes() - before
        self.figures[f"{name}_peak_mib"] = await self.stop()

    async def idle(self) -> None:
        before = await self.stage.writes()
        await asyncio.sleep(_QUIET)
        self.figures["idle_writes"] = await self.stage.writes() - before

    async def stop(self) -> float:
        """Stops the operator, and returns its peak memory."""
        if not self.operator.alive:
            raise ChildProcessError(f"The operator has crashed: see {self.operator.log_file}")
        peak = usage.peak_mib(self.operator)
        figure = "hooked_peak_mib" if self._has_webhook else "operator_peak_mib"
        self.figures[figure], self._has_webhook = max(peak, self.figures.get(figure, 0)), False
        await asyncio.to_thread(self.operator.stop)
        return peak

    async def _until_all_reported(self) -> None:
        size = len(self.fleet.members)
        async with asyncio.timeout(PATIENCE):
            while (await scrape(self.operator)).count(b"\ncredhealer_credential_info{") < size:
                await asyncio.sleep(max(0.2, size / 5000))  # Asking costs it time too.

    async def _rest(self) -> None:
        await asyncio.sleep(max(self.fleet.issued_at.values()) + routine.CALM_GAP - time.monotonic())

    async def _rotate_all(self) -> list[tuple[Member, float]]:
        writes = []

        async def rotate(member: Member) -> None:
            writes.append((member, await self.fleet.rotate(member)))

        await in_parallel(rotate, self.fleet.members)
        return writes

    async def _rotate(self, count: int) -> list[tuple[Member, float]]:
        writes = await self.fleet.rotate_steadily(itertools.islice(self._turns, count), self.rate)
        await delays(self.seen.reported_at, writes, "reported")
        return writes

    async def _steady(self, healer: Process, name: str) -> list[Member]:
        warm_up = await self._rotate(_WARM_UP)
        before = await self.stage.writes()
        cpu, agent_cpu = usage.cpu_seconds(healer), usage.cpu_seconds(self.agent)
        writes = await self._rotate(self.rotations)
        cpu, agent_cpu = usage.cpu_seconds(healer) - cpu, usage.cpu_seconds(self.agent) - agent_cpu
        links = await delays(self.seen.linked_at, writes, "linked")
        files = await delays(self.seen.file_written_at, writes, "given a token file")
        self.figures |= {
            f"{name}_cpu_ms": cpu / len(writes) * 1000,
            f"{name}_link_p50_ms": statistics.median(links) * 1000,
            f"{name}_link_p99_ms": p99_ms(links),
        }
        if healer is self.operator:
            self.figures |= {
                "agent_cpu_ms": agent_cpu / len(writes) * 1000,
                "file_p50_ms": statistics.median(files) * 1000,
                "file_p99_ms": p99_ms(files),
                "writes_per_rotation": (await self.stage.writes() - before) / len(writes),
            }
        return [member for member, _ in warm_up + writes]

    async def _work_off(self, name: str, started: float, writes: Sequence[tuple[Member, float]]) -> None:
        for step, when in (("linked", self.seen.linked_at), ("reported", self.seen.reported_at)):
            waits = await delays(when, writes, step)
            last = max(sent + wait for (_, sent), wait in zip(writes, waits, strict=True))
            self.figures[f"{name}_{step}_s"] = last - started


async def measure(
    stage: Stage, fleet: Fleet, measures: Collection[str], rotations: int, rate: float
) -> Figures:
    _announce(fleet, "writing the kubeconfigs")  # only now, so that their tokens are new
    await fleet.create_secrets()
    run = Run(stage, fleet, rotations, rate)
    async with asyncio.TaskGroup() as tasks:
        guard = tasks.create_task(run.guard.keep_checking())
        await _take_steps(run, measures)
        guard.cancel()
    return run.figures


def _announce(fleet: Fleet, step: str) -> None:
    say(f"{len(fleet.members):,} clusters: {step}")


async def _take_steps(run: Run, measures: Collection[str]) -> None:
    stage, announce = run.stage, partial(_announce, run.fleet)
    restarts = "restart" in measures or "unrelated" in measures
    floor_is_last = "rotation" in measures and not (restarts or "burst" in measures or "webhook" in measures)
    async with observing(stage.session, stage.token_dir) as run.seen:
        announce("start")
        await run.start()
        announce("until every file is seen to be read")
        await run.until_all_in_use()
        # Scrapes come before the floor's turn, or the restart that ends it would be charged to them.
        for name, step in (("rotation", run.rotation), ("scrape", run.scrape)):
            if name in measures:
                await run.prepare()
                announce(name)
                await step()
        await run.idle()
        await run.commands()
        if floor_is_last:
            announce("the floor")
            run.guard.limit = LIFETIME
            await run.floor()
        elif "rotation" in measures:
            announce("the floor")
            await run.prepare()
            await run.take_back(await run.floor())
        if "burst" in measures:
            await run.prepare()
            announce("burst")
            await run.burst()
        if "webhook" in measures:
            await run.prepare()
            announce("through the webhook")
            await run.webhook()
        if restarts:
            await run.prepare()
        if not floor_is_last:
            await run.stop()
    if restarts:
        announce("restart")
        await run.restart()
    run.figures["agent_peak_mib"] = usage.peak_mib(run.agent)
    run.figures["token_volume_mib"] = usage.volume_mib(stage.token_dir)
    run.figures["agent_restarts"] = run.agent.metric("credhealer_agent_watcher_restarts_total") or 0
    if "unrelated" in measures:
        announce("restart without the unrelated Secrets")
        await run.fleet.delete_unrelated()
        await run.restart("alone")
