"""One grant over 1,000 clusters, beside Gardener's token requestor and a bare loop, on the same servers.

Gardener does less: it keeps one connection to one cluster, binds no role, tries no token and writes no
report.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator

from credhealer.workload.service_accounts import selector_of
from e2e.bench import usage
from e2e.bench.fleet import Fleet, Member, in_parallel
from e2e.bench.observer import watching
from e2e.bench.parts import StandalonePart
from e2e.bench.stage import PATIENCE, Options, Stage, say
from e2e.bench.targets import Figures, FleetFigures, Row
from e2e.bench.workload import ALLOW, account_floor, new_workload, own_url, requests_made, until
from e2e.local import manifests
from e2e.local.api import path_of
from e2e.local.manifests import Manifest
from e2e.local.plane import ControlPlane
from e2e.local.process import Process
from e2e.tools import PEER, tool

CLUSTERS = 1000
_MOST_TIMES_PEER, _MOST_TIMES_FLOOR = 5, 2
_GARDENERS = {"resources.gardener.cloud/purpose": "token-requestor"}
_ITS_ACCOUNT = "serviceaccount.resources.gardener.cloud"
_OURS = {"bench": "granted"}


async def _time_secrets(
    stage: Stage, labels: dict[str, str], begin: Callable[[], Awaitable[object]]
) -> float:
    """Returns the seconds from `begin` until every cluster has a Secret with those labels and some data."""
    filled, are_all_filled = set[str](), asyncio.Event()

    def note(_type: str, secret: Manifest) -> None:
        if secret.get("data"):
            filled.add(secret["metadata"]["name"])
        if len(filled) == CLUSTERS:
            are_all_filled.set()

    selector = selector_of(labels)
    async with watching(stage.session, path_of("Secret"), selector, note), asyncio.timeout(PATIENCE):
        started = time.monotonic()
        await begin()
        await are_all_filled.wait()
        return time.monotonic() - started


async def _grant(stage: Stage, workload: ControlPlane, fleet: Fleet) -> Figures:
    spec = {
        "clusters": {"namespaces": fleet.namespaces},
        "access": {"clusterRole": "view"},
        "secret": {"format": "Kubeconfig", "labels": _OURS},
    }
    grant = {
        "apiVersion": "credhealer.io/v1alpha1",
        "kind": "CredentialGrant",
        "metadata": {"name": "view"},
        "spec": spec,
    }

    def has_reported(reason: str) -> bool:
        count = operator.metric("credhealer_credential_condition", reason=reason) or 0
        return count >= CLUSTERS and operator.metric("credhealer_queue_depth") == 0

    with await stage.start("run", "--grants", ALLOW) as operator:
        await until(lambda: has_reported("Valid"))
        cpu, writes, requests = usage.cpu_seconds(operator), await stage.writes(), requests_made(workload)
        seconds = await _time_secrets(stage, _OURS, lambda: asyncio.to_thread(stage.api.create, grant))
        await until(lambda: has_reported("Granted"))
        cpu = usage.cpu_seconds(operator) - cpu
        operator.stop()
    return {
        "grant_s": seconds,
        "grant_cpu_ms": cpu * 1000 / CLUSTERS,
        "writes": (await stage.writes() - writes) / CLUSTERS,
        "requests": (requests_made(workload) - requests) / CLUSTERS,
    }


async def _gardener(stage: Stage, workload: ControlPlane, fleet: Fleet) -> Figures:
    """Its time includes its start, since it fills Secrets faster than they can be created."""

    async def ask(member: Member) -> None:
        asked = {f"{_ITS_ACCOUNT}/name": f"peer-{member.name}", f"{_ITS_ACCOUNT}/namespace": "kube-system"}
        name = f"{member.name}-peer"
        await fleet.create(manifests.secret(member.namespace, name, {}, labels=_GARDENERS, annotations=asked))

    async def start() -> None:
        running.append(stage.run(PEER, command))

    await in_parallel(ask, fleet.members)
    command = [
        tool(PEER),
        stage.install.account(PEER).kubeconfig,
        workload.account("default", PEER).kubeconfig,
    ]
    running: list[Process] = []
    seconds = await _time_secrets(stage, _GARDENERS, start)
    with running[0] as peer:
        return {"peer_s": seconds, "peer_cpu_ms": usage.cpu_seconds(peer) * 1000 / CLUSTERS}


async def measure(stage: Stage, _options: Options) -> Figures:
    workload = await new_workload(stage)
    fleet = Fleet(workload, stage.session, CLUSTERS, server=own_url(workload))
    await fleet.create_clusters()
    await fleet.create_secrets()
    say("peer: Gardener")
    figures = await _gardener(stage, workload, fleet)
    say("peer: the bare loop")
    seconds, cpu_seconds = await account_floor(stage, "new")
    say("peer: a grant")
    figures |= {"floor_s": seconds, "floor_cpu_ms": cpu_seconds * 1000 / CLUSTERS}
    return figures | await _grant(stage, workload, fleet)


def rows(figures: Figures) -> Iterator[Row]:
    fleet = FleetFigures(CLUSTERS, figures)
    yield from fleet.against("grant_s", "A grant's Secrets", "s", "Gardener", "peer_s", _MOST_TIMES_PEER)
    yield from fleet.against("grant_s", "The same", "s", "floor", "floor_s")
    yield from fleet.against(
        "grant_cpu_ms", "CPU for a new account", "ms", "floor", "floor_cpu_ms", _MOST_TIMES_FLOOR
    )
    yield from fleet.against("grant_cpu_ms", "The same", "ms", "Gardener", "peer_cpu_ms")
    yield from fleet.row("writes", "Management writes for it", "")
    yield from fleet.row("requests", "Workload requests for it", "")


PART = StandalonePart(measure, rows, tools=[PEER])
