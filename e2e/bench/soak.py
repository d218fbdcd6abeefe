"""`make soak`: do the operator and the agent keep their size under rotation, churn and scrapes?"""

import asyncio
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence

import click

from e2e.bench import routine, usage
from e2e.bench.fleet import Fleet
from e2e.bench.observer import observing
from e2e.bench.report import Report
from e2e.bench.stage import delays, new_stage, run_to_end, say, scrape
from e2e.bench.targets import Row
from e2e.local.services import Service

Sample = dict[str, float]

# Python takes memory from the system 1 MiB at a time, and a connection pool breathes.
_GROWTH_ALLOWED = {"memory": (2.0, "MiB"), "open files": (2.0, "")}
_SAMPLES = 180
_SCRAPE_INTERVAL = 15


def growth_rows(clusters: int, samples: Sequence[Sample]) -> Iterator[Row]:
    """The last third of the samples against the middle third. The first is for warming up."""
    third = len(samples) // 3
    for program in ("Operator", "Agent"):
        for quantity, (limit, unit) in _GROWTH_ALLOWED.items():
            values = [sample[f"{program} {quantity}"] for sample in samples]
            middle, last = statistics.median(values[third:-third]), statistics.median(values[-third:])
            yield Row(
                clusters, f"{program}'s {quantity}, growth", last - middle, unit, f"from {middle:.1f}", limit
            )


async def _sample(programs: Mapping[str, Service], samples: list[Sample], interval: float) -> None:
    started = time.monotonic()
    while True:
        sample = {"seconds": time.monotonic() - started}
        for name, program in programs.items():
            sample[f"{name} memory"] = usage.anonymous_mib(program)
            sample[f"{name} open files"] = usage.open_files(program)
        samples.append(sample)
        await asyncio.sleep(interval)


async def _keep_scraping(programs: Mapping[str, Service]) -> None:
    while True:
        for program in programs.values():
            await scrape(program)
        await asyncio.sleep(_SCRAPE_INTERVAL)


async def _run(clusters: int, minutes: float, period: float) -> int:
    report, samples, rounds = Report("soak"), list[Sample](), max(3, round(minutes * 60 / period))
    replaced = max(1, clusters // 100)
    say(f"Loading {clusters:,} clusters")
    async with new_stage(report.folder) as stage, observing(stage.session, stage.token_dir) as seen:
        fleet = Fleet(stage.plane, stage.session, clusters)
        await fleet.create_clusters()
        await fleet.create_secrets()
        programs = {"Agent": await stage.start("agent"), "Operator": await stage.start("run")}
        await delays(seen.reported_at, [(member, 0) for member in fleet.members], "reported")
        async with asyncio.TaskGroup() as tasks:
            background = [
                tasks.create_task(_sample(programs, samples, rounds * period / _SAMPLES)),
                tasks.create_task(_keep_scraping(programs)),
            ]
            for round_ in range(rounds):
                # New names, so that whatever is kept of a deleted cluster adds up.
                for number in range(round_ * replaced, (round_ + 1) * replaced):
                    await fleet.replace(clusters - 1 - number % (clusters // 2), f"new{number}")
                writes = await fleet.rotate_steadily(fleet.members, clusters / period)
                # A program that had stopped working would keep its size too.
                await delays(seen.linked_at, writes, "linked")
                await delays(seen.file_written_at, writes, "given a token file")
                await delays(seen.reported_at, writes, "reported")
                sizes = ", ".join(
                    f"{key} {value:.0f}" for key, value in samples[-1].items() if key != "seconds"
                )
                say(f"Round {round_ + 1} of {rounds}: {sizes}")
            for task in background:
                task.cancel()
        series = (await scrape(programs["Operator"])).count(b"\ncredhealer_credential_info{")
        kept = (series, len(seen.healths), len(list(stage.token_dir.glob("credhealer-*"))))
        restarts = programs["Agent"].metric("credhealer_agent_watcher_restarts_total") or 0
    rows = [
        *growth_rows(clusters, samples),
        Row(clusters, "Restarts of the agent's watcher", restarts, "", limit=0),
        Row(
            clusters,
            "Series, statuses and files left over",
            sum(abs(n - clusters) for n in kept),
            "",
            limit=0,
        ),
    ]
    notes = [
        f"{rounds * clusters:,} rotations and {rounds * replaced} replaced clusters"
        f" in {samples[-1]['seconds'] / 60:.1f} minutes."
    ]
    return report.finish(rows, notes, samples=samples)


@click.command(context_settings={"show_default": True})
@click.option("--clusters", type=click.IntRange(10), default=1000)
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=30.0)
@click.option(
    "--period",
    type=click.FloatRange(routine.LINK_INTERVAL, routine.PROVIDER_PERIOD),
    default=60.0,
    help="Seconds between a token's rotations.",
)
def main(clusters: int, minutes: float, period: float) -> None:
    """Rotates a fleet for a long time. Exits 1 if memory or open files grow."""
    run_to_end(_run(clusters, minutes, period))


if __name__ == "__main__":
    main()
