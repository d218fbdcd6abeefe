"""What expiring tokens cost Cluster API's cache, healed and in a control, side by side."""

import asyncio
import itertools
from collections.abc import Iterator

from e2e.bench import usage
from e2e.bench.fleet import Fleet, in_parallel
from e2e.bench.observer import observing
from e2e.bench.parts import StandalonePart
from e2e.bench.stage import Options, Stage, delays, say
from e2e.bench.targets import Figures, Row, number
from e2e.local.consumers import CapiConsumer
from e2e.local.manifests import Manifest

CLUSTERS, CACHED_OBJECTS = 50, 1000
# As short as can be: client-go keeps a token for 50 s, and it may be one period old when it is read.
LIFETIME, PERIOD = 62, 5
_WORKLOAD = "workload"


def _config_map(number: int) -> Manifest:
    metadata = {"namespace": _WORKLOAD, "name": f"object-{number}"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": "x" * 1000}}


def _totals(consumer: CapiConsumer) -> Figures:
    totals = consumer.totals()
    clusters = totals["clusters"].values()
    return {
        "rebuilds": sum(cluster["disconnects"] for cluster in clusters),
        "requests": totals["requests"],
        "relisted_mib": sum(cluster["bytesListed"] for cluster in clusters) / usage.MIB,
        "cpu_s": usage.cpu_seconds(consumer),
    }


async def _until_listed(consumer: CapiConsumer, clusters: int, listings: int) -> None:
    def done() -> bool:
        counts = consumer.totals()["clusters"].values()
        return sum(cluster["listings"] >= listings for cluster in counts) == clusters

    # A cache outlives its token by up to 10 s in the server's memory, and 10 s more until the next check.
    async with asyncio.timeout(listings * (LIFETIME + 20) * 2):
        while not await asyncio.to_thread(done):
            await asyncio.sleep(1)


async def measure(stage: Stage, options: Options) -> Figures:
    clusters, expiries = CLUSTERS, options.expiries
    fleets = {
        name: Fleet(stage.plane, stage.session, clusters, name, LIFETIME) for name in ("healed", "control")
    }
    healed = fleets["healed"]
    stage.plane.api.new_namespace(_WORKLOAD)
    await in_parallel(healed.create, map(_config_map, range(CACHED_OBJECTS)))
    served = [f"--namespace={namespace}" for namespace in healed.namespaces]
    await stage.start("agent", *served)
    # The rotation is sped up, so the rate limit on links is too.
    await stage.start("run", *served, "--link-interval=1")
    async with observing(stage.session, stage.token_dir) as seen:
        for fleet in fleets.values():
            await fleet.create_clusters()
            await fleet.create_secrets()
        await delays(seen.linked_at, [(member, 0) for member in healed.members], "linked")

    consumers = {}
    for name, fleet in fleets.items():
        consumer = CapiConsumer(
            stage.plane.kubeconfig, stage.logs / f"{name}.log", fleet.namespaces, _WORKLOAD
        )
        consumers[name] = stage.cleanup.enter_context(consumer)
    for consumer in consumers.values():
        await asyncio.to_thread(consumer.wait_until_ready)
        await _until_listed(consumer, clusters, 1)
    before = {name: _totals(consumer) for name, consumer in consumers.items()}

    async with asyncio.TaskGroup() as tasks:
        rotations = [
            tasks.create_task(fleet.rotate_steadily(itertools.cycle(fleet.members), clusters / PERIOD))
            for fleet in fleets.values()
        ]
        for expiry in range(1, expiries + 1):
            await _until_listed(consumers["control"], clusters, 1 + expiry)
            say(f"{clusters} consumers' caches: expiry {expiry} of {expiries}")
        for rotation in rotations:
            rotation.cancel()
    return {"clusters": clusters, "expiries": expiries} | {
        f"{name}_{figure}": value - before[name][figure]
        for name, consumer in consumers.items()
        for figure, value in _totals(consumer).items()
    }


def rows(figures: Figures) -> Iterator[Row]:
    for key, measure, unit, limit in (
        ("rebuilds", f"Cache rebuilds in {figures['expiries']:g} expiries", "", 0),
        ("requests", "Consumer's requests", "", None),
        ("relisted_mib", "Consumer's relisting", "MiB", None),
        ("cpu_s", "Consumer's CPU", "s", None),
    ):
        control = f"control {number(figures[f'control_{key}'])}"
        yield Row(int(figures["clusters"]), measure, figures[f"healed_{key}"], unit, control, limit)


# The consumers mostly wait for tokens to expire, and no delay of theirs is measured.
PART = StandalonePart(measure, rows, tools=["capiconsumer"], tolerates_load=True)
