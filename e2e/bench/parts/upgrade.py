"""How soon 1,000 Secrets lose their links when Cluster API gets an image that refuses them."""

import asyncio
import time
from collections.abc import Iterator

from e2e.bench.fleet import Fleet
from e2e.bench.parts import StandalonePart
from e2e.bench.stage import Options, Stage
from e2e.bench.targets import Figures, Row
from e2e.bench.workload import until
from e2e.local.manifests import CLUSTER_LABEL, secret_value
from e2e.stack.fleet import workload

CLUSTERS = 1000
_CORE = "capi-controller-manager"
# Seconds. A new pod leads no sooner than the old one's Lease runs out.
_LEASE = 15
# The operator reads each Secret and writes it, at its default of 200 requests a second.
_AT_THE_RATE_LIMIT = 2 * CLUSTERS / 200


async def measure(stage: Stage, _options: Options) -> Figures:
    def links() -> int:
        secrets = stage.api.items("Secret", labelSelector=CLUSTER_LABEL)
        return sum(b"tokenFile" in secret_value(secret) for secret in secrets)

    fleet, home = Fleet(stage.plane, stage.session, CLUSTERS), stage.install.own_namespace
    await fleet.create_clusters()
    await fleet.create_secrets()
    stage.api.apply(workload("Deployment", home, _CORE, "manager", "v1.14.3"))
    await stage.start("agent")
    operator = await stage.start("run", f"--consumer={home}/{_CORE}")
    await until(lambda: links() == CLUSTERS and operator.metric("credhealer_queue_depth") == 0)

    started = time.monotonic()
    stage.api.apply(workload("Deployment", home, _CORE, "manager", "v1.14.4"))
    # The log is cheap to poll, unlike a list of the Secrets, which would slow the operator down.
    await asyncio.to_thread(
        operator.wait_for, lambda: operator.log.count("took the link out") == CLUSTERS, "every link was out"
    )
    return {"unlinked_s": time.monotonic() - started, "links_left": links()}


def rows(figures: Figures) -> Iterator[Row]:
    beside = f"{_AT_THE_RATE_LIMIT:.0f} s at the rate limit"
    yield Row(CLUSTERS, "New image to no link left", figures["unlinked_s"], "s", beside, _LEASE)
    yield Row(CLUSTERS, "Links left", figures["links_left"], "", limit=0)


PART = StandalonePart(measure, rows)
