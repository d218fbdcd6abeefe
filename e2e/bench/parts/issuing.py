"""What issued tokens cost: 1,000 clusters that answer, beside 100 that never do."""

import asyncio
import socket
import time
from collections.abc import Iterator

from e2e.bench import usage
from e2e.bench.fleet import Fleet
from e2e.bench.parts import StandalonePart
from e2e.bench.stage import Options, Stage, say
from e2e.bench.targets import Figures, Row, number
from e2e.bench.workload import ALLOW, longest_time_unchecked, new_workload, own_url, requests_made, until
from e2e.local.services import Service

CLUSTERS, SILENT, ROTATED = 1000, 100, 200
# The most seconds between checks of a token, in a fleet of any size.
_LONGEST_UNCHECKED = 119
# Longer than that, so that a check that is late shows.
_IDLE_SECONDS = 125
# Long enough for a further request about a rotation to show, and short of the next routine checks.
_ROTATION_SECONDS = 45


def _count(operator: Service, **labels: str) -> float:
    return operator.metric("credhealer_credential_condition", **labels) or 0


async def measure(stage: Stage, _options: Options) -> Figures:
    workload = await new_workload(stage)
    silent = stage.cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=4096))
    fleet = Fleet(workload, stage.session, CLUSTERS, server=own_url(workload))
    dead = Fleet(
        workload, stage.session, SILENT, "dead", server=f"https://127.0.0.1:{silent.getsockname()[1]}"
    )
    for one in (dead, fleet):
        await one.create_clusters()
        await one.create_secrets()

    with await stage.start("run") as plain:
        await until(lambda: _count(plain, type="Ready") == CLUSTERS + SILENT)
        await fleet.rotate_steadily(fleet.members[:ROTATED], 20)
        figures = {"plain_mib": usage.peak_mib(plain)}
        plain.stop()

    say("issuing: all tokens")
    started = time.monotonic()
    operator = await stage.start("run", "--issue-tokens", ALLOW)
    await until(lambda: _count(operator, reason="TokenIssued") == CLUSTERS)
    figures["all_issued_s"] = time.monotonic() - started

    def counts() -> tuple[int, int]:
        writes = stage.plane.writes(stage.install.account("run").user)
        return sum(write.resource == "secrets" for write in writes), requests_made(workload)

    say("issuing: an idle fleet")
    before = await asyncio.to_thread(counts)
    await asyncio.sleep(_IDLE_SECONDS)
    idle = await asyncio.to_thread(counts)
    figures["idle_writes"] = idle[0] - before[0]
    figures["unchecked_s"] = await asyncio.to_thread(longest_time_unchecked, workload)

    def has_caught_up() -> bool:
        writes, requests = counts()
        has_done_all = writes - idle[0] >= CLUSTERS and requests - idle[1] >= 2 * CLUSTERS
        return has_done_all and operator.metric("credhealer_queue_depth") == 0

    # A rotation's check takes the place of the next routine one. So this counts all requests in the span.
    say("issuing: one rotation of each token")
    span = asyncio.create_task(asyncio.sleep(_ROTATION_SECONDS))
    await fleet.rotate_steadily(fleet.members, 40)
    await until(has_caught_up)
    await span
    after = await asyncio.to_thread(counts)
    return figures | {
        "writes_per_rotation": (after[0] - idle[0]) / CLUSTERS,
        "requests_per_rotation": (after[1] - idle[1]) / CLUSTERS,
        "issuing_mib": usage.peak_mib(operator),
        "without_token": CLUSTERS - await asyncio.to_thread(_count, operator, reason="TokenIssued"),
    }


def rows(figures: Figures) -> Iterator[Row]:
    yield Row(
        CLUSTERS, "Start to all tokens issued", figures["all_issued_s"], "s", f"{SILENT} more are silent", 300
    )
    yield Row(CLUSTERS, "Secret writes a rotation, issuing", figures["writes_per_rotation"], "", limit=1)
    # One checks our token, and one that the provider's is an administrator's too.
    yield Row(CLUSTERS, "Workload requests a rotation", figures["requests_per_rotation"], "", limit=2)
    yield Row(
        CLUSTERS,
        "Longest time between a token's checks",
        figures["unchecked_s"],
        "s",
        limit=_LONGEST_UNCHECKED,
    )
    yield Row(CLUSTERS, "Secret writes while idle, issuing", figures["idle_writes"], "", limit=0)
    yield Row(CLUSTERS, "Left without an issued token", figures["without_token"], "", limit=0)
    more = figures["issuing_mib"] - figures["plain_mib"]
    yield Row(CLUSTERS, "More memory with issuing", more, "MiB", f"over {number(figures['plain_mib'])}", 25)


PART = StandalonePart(measure, rows)
