"""How soon 10 and 1,000 hand-made Secrets are renewed, beside a bare loop, and what idle ones write."""

import asyncio
import itertools
import json
import sys
from collections.abc import Iterator, Sequence

from e2e import ROOT
from e2e.bench import usage
from e2e.bench.hand_made import KINDS, HandMadeFleet, new_kubeconfigs
from e2e.bench.parts import StandalonePart
from e2e.bench.stage import Options, Stage, say
from e2e.bench.targets import Figures, Row, number
from e2e.bench.workload import ALLOW, new_workload, requests_made, tokens_checked, until, writes_made
from e2e.local.plane import ControlPlane
from e2e.local.process import Process
from e2e.local.services import Service

SMALL, LARGE = 10, 1000
_IDLE_SECONDS = 30
# Both as for issued tokens.
_MOST_SECONDS, _MOST_MIB = 300, 150


async def _start(stage: Stage) -> Service:
    operator = await stage.start("run", "--self-renewal", ALLOW)
    await asyncio.to_thread(operator.wait_for, lambda: operator.metric("credhealer_leader"), "it led")
    return operator


async def _time(program: Process, fleet: HandMadeFleet) -> Figures:
    before = usage.cpu_seconds(program)
    figures = {"s": await fleet.time_renewal()}
    figures |= {"cpu_ms": (usage.cpu_seconds(program) - before) * 1000 / len(fleet)}
    if unchanged := await asyncio.to_thread(fleet.count_unchanged):
        raise AssertionError(f"{unchanged} Secrets are reported as renewed, but have not changed")
    return figures | {"mib": usage.peak_mib(program)}


def _clear(fleet: HandMadeFleet, workload: ControlPlane, selector: str) -> None:
    """Deletes the fleet and its accounts, which would make every later request to that server slower."""
    fleet.delete()
    workload.api.delete("ClusterRoleBinding", None, "", labelSelector=selector)
    workload.api.delete("ServiceAccount", "kube-system", "", labelSelector=selector)


async def _compare(stage: Stage, workload: ControlPlane, kind: str, kubeconfigs: Sequence[bytes]) -> Figures:
    """Has a new operator renew those credentials, and then the bare loop."""
    size, report = len(kubeconfigs), stage.folder / "report.json"
    fleet = HandMadeFleet(stage, f"{kind.replace('_', '-')}-{size}", kubeconfigs)
    writes, requests = await stage.writes(), requests_made(workload)
    with await _start(stage) as operator:
        figures = await _time(operator, fleet)
        operator.stop()
    figures["writes"] = (await stage.writes() - writes) / size
    figures["requests"] = (requests_made(workload) - requests) / size
    report.write_text(json.dumps(stage.api.items("CredentialHealth", limit=1)[0]))
    await asyncio.to_thread(_clear, fleet, workload, "app.kubernetes.io/managed-by=credhealer")

    account = stage.install.account("floor")
    command = [sys.executable, "-m", "e2e.bench.renewal_floor", str(account.kubeconfig), str(report), kind]
    with stage.run(f"floor-{kind}-{size}", command, cwd=ROOT) as floor:
        await asyncio.to_thread(floor.wait_for, lambda: "watching" in floor.log, "it watched")
        figures |= {f"floor_{key}": value for key, value in (await _time(floor, fleet)).items()}
    await asyncio.to_thread(_clear, fleet, workload, "bench=floor")
    say(f"self-renewal: {size:,} {kind} in {figures['s']:.1f} s, and the floor in {figures['floor_s']:.1f} s")
    return {f"{kind}_{size}_{key}": value for key, value in figures.items()}


async def _count_idle_writes(stage: Stage, workload: ControlPlane, fleet: HandMadeFleet) -> Figures:
    async def writes() -> int:
        return await stage.writes() + await asyncio.to_thread(writes_made, workload)

    def has_caught_up() -> bool:
        return operator.metric("credhealer_queue_depth") == 0

    at_first = writes_made(workload)
    with await _start(stage) as operator:
        await fleet.time_renewal()
        await until(has_caught_up)
        if writes_made(workload) - at_first < len(fleet):
            raise AssertionError("the workload cluster's audit log does not show the renewals")
        before = await writes()
        await asyncio.sleep(_IDLE_SECONDS)
        idle = await writes()
        operator.stop()

    # An idle credential is checked only once an hour, but a new leader makes that same check at once.
    say("self-renewal: a restart")
    checked = tokens_checked(workload)
    with await _start(stage) as operator:
        await until(lambda: tokens_checked(workload) - checked >= len(fleet) and has_caught_up())
        operator.stop()
    return {"idle_writes": idle - before, "restart_writes": await writes() - idle}


async def measure(stage: Stage, _options: Options) -> Figures:
    workload, figures = await new_workload(stage), Figures()
    workload.start_token_controller()
    kubeconfigs = await asyncio.to_thread(new_kubeconfigs, workload, LARGE)
    for size, kind in itertools.product((SMALL, LARGE), KINDS):
        figures |= await _compare(stage, workload, kind, kubeconfigs[kind][:size])

    say("self-renewal: an idle fleet of all three kinds")
    mixed = list(itertools.chain(*zip(*kubeconfigs.values(), strict=True)))[:LARGE]
    return figures | await _count_idle_writes(stage, workload, HandMadeFleet(stage, "mixed", mixed))


def rows(figures: Figures) -> Iterator[Row]:
    for size, (kind, name) in itertools.product((SMALL, LARGE), KINDS.items()):
        case = f"{kind}_{size}"
        for key, what, unit, limit in (
            ("s", "all renewed", "s", _MOST_SECONDS),
            ("cpu_ms", "operator CPU a Secret", "ms", None),
            ("mib", "operator's peak memory", "MiB", _MOST_MIB),
        ):
            value, floor = figures[f"{case}_{key}"], figures[f"{case}_floor_{key}"]
            beside = f"floor {number(floor)}" + (f" (x{value / floor:.2f})" if floor else "")
            yield Row(size, f"{name}: {what}", value, unit, beside, limit)
        yield Row(size, f"{name}: management writes a Secret", figures[f"{case}_writes"], "", "floor 3")
        yield Row(size, f"{name}: workload requests a Secret", figures[f"{case}_requests"], "")
    yield Row(LARGE, "Writes while idle, self-renewal", figures["idle_writes"], "", "to either cluster", 0)
    yield Row(LARGE, "Writes on restart, self-renewal", figures["restart_writes"], "", "to either cluster", 0)


PART = StandalonePart(measure, rows, tools=["kube-controller-manager"])
