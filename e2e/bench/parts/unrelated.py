"""Whether Secrets that are not kubeconfigs cost the operator memory: a restart with them, and one without."""

from collections.abc import Iterator

from e2e.bench.parts import FleetPart, restart
from e2e.bench.scale import Run
from e2e.bench.targets import FleetFigures, Row

_MOST_TIMES_WITHOUT = 1.1


async def measure(run: Run) -> None:
    await run.ensure_operator()  # takes back what the bare loop has linked, so that neither restart does
    if "restart_peak_mib" not in run.figures:
        await restart.measure(run)
    await run.stop_operator()
    await run.fleet.delete_unrelated()
    kept = dict(run.figures)
    await restart.measure(run)
    run.figures |= kept | {"alone_peak_mib": run.figures["restart_peak_mib"]}


def rows(fleet: FleetFigures) -> Iterator[Row]:
    measure = "Peak beside unrelated Secrets"
    yield from fleet.against(
        "restart_peak_mib", measure, "MiB", "without", "alone_peak_mib", _MOST_TIMES_WITHOUT
    )


# It is last because it deletes those Secrets. Every fleet has about as many of them, so their cost is the
# largest share of the operator's memory in the smallest fleet.
PART = FleetPart(90, measure, rows, smallest_fleet_only=True)
