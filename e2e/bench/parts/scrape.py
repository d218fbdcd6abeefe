"""How long a scrape of /metrics takes, and whether scrapes delay the links."""

import asyncio
import statistics
import time
from collections.abc import Iterator

from e2e.bench import usage
from e2e.bench.parts import FleetPart
from e2e.bench.scale import Run
from e2e.bench.stage import delays, scrape_size
from e2e.bench.targets import LINEAR_SLACK, FleetFigures, Row, p99_ms

_TIMED_SCRAPES = 5
_MOST_ROTATIONS = 100


async def measure(run: Run) -> None:
    operator, times = await run.ensure_operator(), []
    for _ in range(_TIMED_SCRAPES):
        started = time.monotonic()
        run.figures["scrape_mib"] = await scrape_size(operator) / usage.MIB
        times.append(time.monotonic() - started)
    run.figures["scrape_s"] = statistics.median(times)
    count = min(run.rotations // 2, _MOST_ROTATIONS)
    rotating = asyncio.create_task(run.rotate(count, run.rate_for(count)))
    while not rotating.done():
        await scrape_size(operator)
        await asyncio.sleep(0.37)  # out of step with the rotations, so that the two meet in every phase
    run.figures["scraped_link_p99_ms"] = p99_ms(await delays(run.seen.linked_at, await rotating, "linked"))


def rows(fleet: FleetFigures) -> Iterator[Row]:
    yield from fleet.row("scrape_s", "Scrape of /metrics", "s")
    yield from fleet.against(
        "scraped_link_p99_ms", "Write to link under scrapes, p99", "ms", "without", "operator_link_p99_ms", 2
    )


PART = FleetPart(10, measure, rows, linear={"scrape_s": ("scrape", LINEAR_SLACK)})
