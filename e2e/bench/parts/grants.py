"""How soon three grants over 1,000 clusters converge, in how much memory, and what a rotation then costs."""

import asyncio
import time
from collections.abc import Iterator

from e2e.bench import usage
from e2e.bench.fleet import Fleet
from e2e.bench.parts import StandalonePart
from e2e.bench.stage import Options, Stage
from e2e.bench.targets import Figures, Row
from e2e.bench.workload import ALLOW, new_workload, own_url, until
from e2e.cluster import EXAMPLES
from e2e.local import manifests

CLUSTERS, ROTATED = 1000, 300
GRANTS = ("argo-cd", "flux", "cluster-autoscaler")
_CHARTS_LIMIT_MIB = 440
_SOURCES = {"matchExpressions": [{"key": manifests.CLUSTER_LABEL, "operator": "Exists"}]}


async def measure(stage: Stage, _options: Options, from_secrets: bool = False) -> Figures:
    workload = await new_workload(stage)
    stage.api.new_namespace("argocd")
    # Argo CD takes each URL only once.
    fleet = Fleet(workload, stage.session, CLUSTERS, server=own_url(workload))
    await (fleet.create_namespaces() if from_secrets else fleet.create_clusters())
    await fleet.create_secrets()
    for name in GRANTS:
        grant = manifests.load((EXAMPLES / "grants" / f"{name}.yaml").read_text())
        grant["spec"]["clusters"] = {"namespaces": fleet.namespaces}
        if from_secrets:
            grant["spec"]["secrets"] = grant["spec"].pop("clusters") | {"selector": _SOURCES}
        # One server stands in for every cluster, so each list of RoleBindings would scan the whole fleet's.
        grant["spec"]["access"].pop("namespaces", None)
        stage.api.create(grant)

    def has_converged() -> bool:
        ready = [one.get("status", {}).get("readyClusters") for one in stage.api.items("CredentialGrant")]
        return ready == [CLUSTERS] * len(GRANTS) and operator.metric("credhealer_queue_depth") == 0

    async def secret_writes() -> int:
        writes = await asyncio.to_thread(stage.plane.writes, stage.install.account("run").user)
        return sum(write.resource == "secrets" for write in writes)

    started = time.monotonic()
    operator = await stage.start("run", "--grants", ALLOW)
    await until(has_converged)
    seconds, before = time.monotonic() - started, await secret_writes()

    await fleet.rotate_steadily(fleet.members[:ROTATED], 40)
    await until(lambda: operator.metric("credhealer_credential_changes_total", type="TokenOnly") == ROTATED)
    return {
        "converged_s": seconds,
        "writes": await secret_writes() - before,
        "peak_mib": usage.peak_mib(operator),
    }


def rows(figures: Figures, name: str = "grants") -> Iterator[Row]:
    yield Row(CLUSTERS, f"Start to {len(GRANTS)} {name} ready", figures["converged_s"], "s", limit=15 * 60)
    yield Row(CLUSTERS, f"Secret writes, with {name}", figures["writes"], "", f"in {ROTATED} rotations", 0)
    yield Row(
        CLUSTERS, f"Operator's peak memory, with {name}", figures["peak_mib"], "MiB", limit=_CHARTS_LIMIT_MIB
    )


PART = StandalonePart(measure, rows)
