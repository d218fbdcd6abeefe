"""`make bench`: see docs/performance.md."""

import asyncio
import json
import sys
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack

import click

from e2e.bench import rebuilds, routine, scale, targets
from e2e.bench.fleet import Fleet
from e2e.bench.report import Report
from e2e.bench.scale import Figures
from e2e.bench.stage import Stage, new_stage, run_to_end, say
from e2e.tools import prefetch

MEASURES = ("rebuilds", "start", *scale.MEASURES)


async def _rebuilds(report: Report, expiries: int) -> Figures:
    say("Starting the consumers")
    async with new_stage(report.folder / "rebuilds") as stage:
        return await rebuilds.measure(stage, 50, expiries)


async def _load(
    report: Report, stack: AsyncExitStack, size: int, helm: int, bootstrap: int
) -> tuple[Stage, Fleet, AsyncExitStack]:
    say(f"{size:,} clusters: loading")
    own = await stack.enter_async_context(AsyncExitStack())
    stage = await own.enter_async_context(new_stage(report.folder / str(size)))
    fleet = Fleet(stage.plane, stage.session, size)
    await fleet.create_clusters()
    await fleet.create_unrelated(helm, bootstrap)
    return stage, fleet, own


async def _run(
    sizes: Sequence[int],
    measures: Collection[str],
    expiries: int,
    rotations: int,
    least_rate: float,
    helm_secrets: int,
    most_bootstrap_secrets: int,
) -> int:
    report, fleets = Report("bench"), dict[int, Figures]()
    notes = ["The operator and the agent ran with their default flags, but for the webhook's own measure."]
    bootstrap = {size: min(5, most_bootstrap_secrets // size) for size in sizes}
    async with AsyncExitStack() as stack:
        # The consumers mostly wait for tokens to expire, and no time of theirs is measured.
        async with asyncio.TaskGroup() as tasks:
            caches = tasks.create_task(_rebuilds(report, expiries)) if "rebuilds" in measures else None
            loaded = {size: await _load(report, stack, size, helm_secrets, bootstrap[size]) for size in sizes}
        for size, (stage, fleet, own) in loaded.items():
            rate = routine.rate(size, scale.rotations_in_a_row(measures, rotations), least_rate)
            async with own:
                fleets[size] = await scale.measure(stage, fleet, measures, rotations, rate)
            # Kept at once, in case a later fleet fails.
            (stage.logs / "figures.json").write_text(json.dumps(fleets[size], indent=2))
            notes.append(
                f"{size:,} clusters: beside {helm_secrets:,} Helm Secrets, as many others, and"
                f" {bootstrap[size]} bootstrap Secret(s) a cluster;"
                f" {rotations} rotations at {rate:.3g} a second."
            )
    rows = [*targets.rebuild_rows(caches.result())] if caches else []
    rows += [row for size in sorted(fleets) for row in targets.fleet_rows(size, fleets[size])]
    rows += targets.growth_rows(fleets)
    return report.finish(rows, notes, rebuilds=caches and caches.result(), fleets=fleets)


@click.command(context_settings={"show_default": True})
@click.option("--fleet", "sizes", type=click.IntRange(20), multiple=True, default=(100, 1000, 10000))
@click.option("--measure", "measures", type=click.Choice(MEASURES), multiple=True, default=MEASURES)
@click.option("--expiries", type=click.IntRange(1), default=5, help="That the consumers live through.")
@click.option("--rotations", type=click.IntRange(2), default=200, help="That are timed, in each fleet.")
@click.option(
    "--least-rate", type=click.FloatRange(0), default=10.0, help="Rotations a second in small fleets."
)
@click.option("--helm-secrets", type=click.IntRange(0), default=2000)
@click.option("--most-bootstrap-secrets", type=click.IntRange(0), default=10000, help="In one fleet.")
def main(sizes: Sequence[int], measures: Sequence[str], **settings: int) -> None:
    """Measures credhealer on a real API server. Exits 1 if a target is missed, and 2 if it is too slow here.

    --fleet and --measure can be repeated. Start and memory are measured for every fleet that runs.
    """
    own_tools = {"rebuilds": "capiconsumer", "webhook": "helm"}
    prefetch(["etcd", "kube-apiserver", *(tool for name, tool in own_tools.items() if name in measures)])
    # The largest goes first, so that its idle control plane is gone when the others are timed.
    sizes = sorted(set(sizes), reverse=True) if set(measures) != {"rebuilds"} else []
    try:
        run_to_end(_run(sizes, measures, **settings))
    except* routine.TooSlow as slow:
        say(str(slow.exceptions[0]))
    sys.exit(2)


if __name__ == "__main__":
    main()
