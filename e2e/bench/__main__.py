"""`make bench`: see docs/performance.md."""

import asyncio
import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any

import click

from e2e.bench import routine, scale, targets
from e2e.bench.fleet import Fleet
from e2e.bench.parts import FleetPart, StandalonePart, all_parts
from e2e.bench.report import Report
from e2e.bench.stage import Options, new_stage, run_to_end, say
from e2e.bench.targets import Figures, FleetFigures, Row
from e2e.tools import prefetch

PARTS = all_parts()
START = "start"  # measured on every fleet, so choosing it adds nothing to another part of the fleets


def _bootstrap_secrets_each(size: int, options: Options) -> int:
    return min(5, options.most_bootstrap_secrets // size)


async def _load(report: Report, stack: AsyncExitStack, size: int, options: Options) -> scale.Run:
    say(f"{size:,} clusters: loading")
    stage = await stack.enter_async_context(new_stage(report.folder / str(size)))
    fleet = Fleet(stage.plane, stage.session, size)
    await fleet.create_clusters()
    await fleet.create_unrelated(options.helm_secrets, _bootstrap_secrets_each(size, options))
    return scale.Run(stage, fleet, options)


def fleet_rows(fleets: Mapping[int, Figures], parts: Sequence[FleetPart]) -> list[Row]:
    """Returns the verdicts on each fleet, and then those on the growth between the two largest."""
    rows, linear = list[Row](), {"start_reported_s": (START, targets.LINEAR_SLACK)}
    for size in sorted(fleets):
        for judge in (targets.common_rows, *(part.rows for part in parts)):
            rows += judge(FleetFigures(size, fleets[size]))
    for part in parts:
        linear |= part.linear
    return [*rows, *targets.growth_rows(fleets, linear)]


async def _run(
    sizes: Sequence[int],
    on_fleets: Mapping[str, FleetPart],
    standalone: Mapping[str, StandalonePart],
    options: Options,
) -> int:
    report, fleets, own_figures = Report("bench"), dict[int, Figures](), dict[str, Figures]()
    notes = ["The operator and the agent ran with their default flags, but for the webhook's own measure."]

    async def run_standalone(tolerates_load: bool) -> None:
        for name, part in standalone.items():
            if part.tolerates_load == tolerates_load:
                say(name)
                async with new_stage(report.folder / name) as stage:
                    own_figures[name] = await part.measure(stage, options)

    async with AsyncExitStack() as stack:
        cleanups = {size: await stack.enter_async_context(AsyncExitStack()) for size in sizes}
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(run_standalone(tolerates_load=True))
            runs = {size: await _load(report, cleanups[size], size, options) for size in sizes}
        for size, run in runs.items():
            steps = {
                name: part.measure
                for name, part in on_fleets.items()
                if size == min(sizes) or not part.smallest_fleet_only
            }
            async with cleanups[size]:
                fleets[size] = await scale.measure(run, steps)
            # Kept at once, in case a later fleet fails.
            (run.stage.logs / "figures.json").write_text(json.dumps(fleets[size], indent=2))
            note = (
                f"{size:,} clusters: beside {options.helm_secrets:,} Helm Secrets, as many others, and"
                f" {_bootstrap_secrets_each(size, options)} bootstrap Secret(s) a cluster"
            )
            notes.append(note + (f"; {run.rotations:,} timed rotations." if "rotation" in steps else "."))
    await run_standalone(tolerates_load=False)
    rows = [row for name, part in standalone.items() for row in part.rows(own_figures[name])]
    rows += fleet_rows(fleets, list(on_fleets.values()))
    return report.finish(rows, notes, fleets=fleets, **own_figures)


@click.command(context_settings={"show_default": True})
@click.option(
    "--issued-fleet",
    "issued_fleets",
    type=click.IntRange(6),
    multiple=True,
    default=(10, 1000),
    help="Clusters with issued tokens.",
)
@click.option(
    "--fleet",
    "sizes",
    type=click.IntRange(20),
    multiple=True,
    default=(1000, 10000),
    help="Clusters with links.",
)
@click.option("--part", "names", type=click.Choice([START, *PARTS]), multiple=True, help="[default: all]")
@click.option("--expiries", type=click.IntRange(1), default=2, help="That the consumers live through.")
@click.option(
    "--rotations",
    type=click.IntRange(2),
    help=f"That are timed, in each fleet.  [default: {scale.SMALL_FLEET_SAMPLES};"
    f" {targets.LARGE_FLEET_SAMPLES} from {targets.LARGE_FLEET} clusters on]",
)
@click.option("--webhook-writes", type=click.IntRange(2), default=400, help="Through each webhook.")
@click.option(
    "--least-rate", type=click.FloatRange(0), default=16.0, help="Rotations a second in small fleets."
)
@click.option("--helm-secrets", type=click.IntRange(0), default=2000)
@click.option("--most-bootstrap-secrets", type=click.IntRange(0), default=10000, help="In one fleet.")
def main(sizes: Sequence[int], names: Sequence[str], **settings: Any) -> None:
    """Measures credhealer on a real API server. Exits 1 if a target is missed, and 2 if it is too slow here.

    --issued-fleet, --fleet and --part can be repeated. Start and memory are measured for every fleet that
    runs.
    """
    chosen = {name: part for name, part in PARTS.items() if name in names or not names}
    standalone = {name: part for name, part in chosen.items() if isinstance(part, StandalonePart)}
    unordered = {name: part for name, part in chosen.items() if isinstance(part, FleetPart)}
    on_fleets = dict(sorted(unordered.items(), key=lambda item: item[1].order))
    prefetch(["etcd", "kube-apiserver", *(tool for part in chosen.values() for tool in part.tools)])
    # The largest goes first, so that its idle control plane is gone when the others are timed.
    sizes = sorted(set(sizes), reverse=True) if on_fleets or START in names else []
    try:
        run_to_end(_run(sizes, on_fleets, standalone, Options(**settings)))
    except* routine.TooSlow as slow:
        say(str(slow.exceptions[0]))
    sys.exit(2)


if __name__ == "__main__":
    main()
