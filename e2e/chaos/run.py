"""One chaos run: plans the faults from a seed, injects them while the checks run, and awaits convergence."""

import random
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import urllib3

from e2e.chaos import convergence
from e2e.chaos.faults import EVERY_FAULT, FAULTS, LANES, OPERATOR_LANES
from e2e.chaos.fleet import APPLIED
from e2e.chaos.invariants import TICK, Consumers, Files, Liveness, Outputs
from e2e.chaos.ownership import Ownership
from e2e.chaos.rig import SYSTEM, WEBHOOK, Rig
from e2e.chaos.usage import Usage
from e2e.local.api import ApiError
from e2e.local.wait import PATIENCE, wait_for

MOST_AT_ONCE = 4
ROUND = 8
OPENING = ("freeze-agent", "spoil-certificate", "freeze-webhook", "kill-webhook")


class Step(NamedTuple):
    kind: str
    pause: float  # before it starts
    seconds: float
    seed: int


def plan(seed: int, count: int, kinds: Sequence[str] = tuple(FAULTS)) -> list[Step]:
    """Deals the kinds like cards, so that none comes twice before each has come once."""
    chance = random.Random(seed)
    dealt: list[str] = []
    while len(dealt) < count:
        dealt += chance.sample(kinds, len(kinds))
    return [
        Step(kind, chance.uniform(0, 2), chance.uniform(1, 8), chance.getrandbits(32))
        for kind in dealt[:count]
    ]


def webhook_plan(seed: int, further: int) -> list[Step]:
    """A stuck agent and the webhook's own faults, kept short, and then that many of any kind."""
    return [Step(kind, 0.1, 3, seed) for kind in OPENING] + plan(seed, further, tuple(EVERY_FAULT))


class Run:
    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.files, self.outputs = Files(rig), Outputs(rig)
        self.consumers = Consumers(rig, self._operator_is_able)
        self.usage = Usage(rig, self.consumers)
        self.ownership = Ownership(rig)
        self.injected: Counter[str] = Counter()
        self.overlapping = 0
        self.convergences: list[float] = []
        self._lanes = {lane: threading.Lock() for lane in LANES}
        self._active: list[Step] = []
        self._leader_is_ready = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Keeps the providers rotating and the checks running, from a state in which all is well."""
        done = threading.Event()

        def repeat(task: Callable[[], None], pause: float) -> None:
            while not done.wait(pause):
                with self._reporting_errors():
                    task()

        tasks = {
            self.rig.fleet.rotate_due: 0.25,
            self.files.check: TICK,
            self.consumers.check: TICK,
            self.outputs.check: 2,
            Liveness(self.rig).check: 2,
            self.usage.check: 1,
            self.ownership.check: TICK,
            self._look_at_operator: 1,
        }
        threads = [threading.Thread(target=repeat, args=task, daemon=True) for task in tasks.items()]
        for thread in threads:
            thread.start()
        try:
            with self.rig.fleet.resting():
                self._converge(2 * PATIENCE, "at the start")
                self.rig.start_consumer()
            yield
        finally:
            done.set()
        for thread in threads:
            thread.join()
        self.outputs.check()

    def play(self, steps: Sequence[Step]) -> None:
        """In rounds, since a later fault, such as a restart, may mend what an earlier one left wrong."""
        numbered = list(enumerate(steps, 1))
        for first in range(0, len(numbered), ROUND):
            if self.rig.violations:
                return
            room = threading.Semaphore(MOST_AT_ONCE)
            threads = []
            for number, step in numbered[first : first + ROUND]:
                time.sleep(step.pause)
                room.acquire()
                threads.append(threading.Thread(target=self._inject, args=(number, step, room), daemon=True))
                threads[-1].start()
            for thread in threads:
                thread.join()
            self.settle()

    def reinstall_without_webhook(self) -> None:
        rig = self.rig
        rig.say("revert, and a new start without the webhook")
        rig.revert()
        self.check_reverted()
        for replica in rig.replicas:
            replica.start()
        self.settle()

    def check_reverted(self) -> None:
        rig = self.rig
        if rig.api.find(*WEBHOOK):
            rig.report("revert", "the webhook's configuration is left")
        with rig.fleet.lock:
            if linked := [provider.name for provider in rig.fleet.providers() if provider.link()]:
                rig.report("revert", f"the links of {linked} are left")
            for name in APPLIED:
                rig.fleet.rotate(name)

    def settle(self, patience: float = PATIENCE) -> None:
        fleet = self.rig.fleet
        with fleet.resting():
            self.convergences.append(self._converge(patience, "after the faults"))
            for provider in fleet.providers():
                fleet.check_last_write(provider)
            try:
                wait_for(lambda: self.consumers.counts["linked"] and self._all_are_served(), timeout=patience)
            except TimeoutError:
                self.rig.report("convergence", "a consumer is not served, or none ever used a link")
        if self.rig.has_webhook:
            try:
                wait_for(fleet.is_linked_at_admission, timeout=patience)
            except TimeoutError:
                self.rig.report("convergence", "the webhook links no write")

    def _all_are_served(self) -> bool:
        return all(self.consumers.latest.get(source, {}).get("status") == 200 for source in self.rig.pairs)

    def _converge(self, patience: float, when: str) -> float:
        began = time.monotonic()
        while left := convergence.differences(self.rig):
            if time.monotonic() - began > patience:
                for difference in left:
                    self.rig.report("convergence", f"{when}, {difference}")
                return patience
            time.sleep(0.7)
        self.rig.say(f"converged {when}")
        return time.monotonic() - began

    def _inject(self, number: int, step: Step, room: threading.Semaphore) -> None:
        fault = EVERY_FAULT[step.kind]
        with ExitStack() as held, self._reporting_errors():
            held.callback(room.release)
            for lane in sorted(fault.lanes, key=LANES.index):
                held.enter_context(self._lanes[lane])
            beside = ", ".join(other.kind for other in self._active)
            self.rig.say(f"{number:3} {step.kind} ({step.seconds:.0f} s){beside and f', beside {beside}'}")
            self.injected[step.kind] += 1
            self.overlapping += bool(beside)
            self._active.append(step)
            held.callback(self._active.remove, step)
            fault.inject(self.rig, random.Random(step.seed), step.seconds)

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        """A check or a fault that fails must fail the run, not just end its thread."""
        try:
            yield
        except Exception:
            self.rig.report("harness", traceback.format_exc())

    def _look_at_operator(self) -> None:
        rig, ready = self.rig, False
        with suppress(ApiError, urllib3.exceptions.HTTPError):
            has_lease = bool(rig.api.items("Lease", SYSTEM, labelSelector="credhealer.io/agent"))
            ready = has_lease and any(one.leads() and one.glance("/readyz") for one in rig.replicas)
        self._leader_is_ready = ready

    def _operator_is_able(self) -> bool:
        faults = [EVERY_FAULT[step.kind] for step in list(self._active)]
        hindered = any(set(one.lanes) & set(OPERATOR_LANES) and not one.waits_for_operator for one in faults)
        return self._leader_is_ready and not hindered
