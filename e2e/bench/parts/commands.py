"""How long `revoke --all`, `access` and `status --by-cluster` take, for a small fleet and a large one."""

import asyncio
import json
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import aiohttp

from e2e.bench.fleet import Fleet, admin_session, in_parallel
from e2e.bench.parts import StandalonePart
from e2e.bench.stage import Options, Stage, say
from e2e.bench.targets import Figures, FleetFigures, Row
from e2e.bench.workload import ALLOW, new_workload, own_url, until
from e2e.local import manifests
from e2e.local.api import path_of
from e2e.local.manifests import Manifest
from e2e.local.plane import ControlPlane
from e2e.local.services import CREDHEALER
from e2e.tools import tool

SIZES = (10, 1000)
_TRIES = 5
# Seconds for which an API server goes on accepting a token, and one more.
_TOKEN_CACHE = 11
_RBAC = "rbac.authorization.k8s.io"


async def measure(stage: Stage, _options: Options) -> Figures:
    workload, figures = await new_workload(stage), Figures()
    operator = await stage.start("run", "--issue-tokens", "--grants", ALLOW)
    present = 0
    for size in SIZES:
        say(f"commands: {size:,} clusters, each with an issued token and a grant")
        fleet, present = (
            Fleet(workload, stage.session, size - present, f"to-{size}", server=own_url(workload)),
            size,
        )
        await fleet.create_clusters()
        await fleet.create_secrets()
        stage.api.create(_grant(f"view-{size}", fleet.namespaces))

        def has_converged(accounts: int = 2 * size) -> bool:
            reasons = ("TokenIssued", "Granted")
            ready = sum(
                operator.metric("credhealer_credential_condition", reason=one) or 0 for one in reasons
            )
            return ready == accounts and operator.metric("credhealer_queue_depth") == 0

        await until(has_converged)
        found = await asyncio.to_thread(_time_commands, stage, workload, size)
        await until(has_converged)
        found["bare_s"] = await _bare_loop(stage, workload, size)
        figures |= {f"{name}@{size}": value for name, value in found.items()}
    return figures


def _grant(name: str, namespaces: Sequence[str]) -> Manifest:
    spec = {
        "clusters": {"namespaces": namespaces},
        "access": {"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]},
        "secret": {"format": "Kubeconfig"},
    }
    metadata = {"name": name}
    return {
        "apiVersion": "credhealer.io/v1alpha1",
        "kind": "CredentialGrant",
        "metadata": metadata,
        "spec": spec,
    }


def _time_commands(stage: Stage, workload: ControlPlane, size: int) -> Figures:
    def run(*command: str | Path) -> tuple[float, str]:
        started, access = time.monotonic(), f"--kubeconfig={stage.plane.kubeconfig}"
        done = subprocess.run([*command, access], capture_output=True, text=True, check=True)
        return time.monotonic() - started, done.stdout

    def median(*command: str | Path) -> float:
        return statistics.median(run(*command)[0] for _ in range(_TRIES))

    cache = f"--cache-dir={stage.folder / 'kubectl'}"
    figures = {
        "kubectl_s": median(tool("kubectl"), "get", "credentialhealths", "-A", "-o", "json", cache),
        "access_s": median(*CREDHEALER, "access", "-A"),
        "by_cluster_s": median(*CREDHEALER, "status", "--by-cluster", "-A"),
    }
    accounts, since = json.loads(run(*CREDHEALER, "access", "-A", "-o", "json")[1])["accounts"], time.time()
    figures["revoke_s"], said = run(*CREDHEALER, "revoke", "--all", "--yes")
    if len(accounts) != 2 * size or "without a new token" in said:
        raise ChildProcessError(f"There were {len(accounts)} accounts, and revoke said:\n{said[-2000:]}")
    deleted = _first_writes(workload.folder / "requests.log", "serviceaccounts", since)
    written = _first_writes(stage.plane.folder / "audit.log", "secrets", since)
    gaps = [
        written[one["secret"]] - deleted["{namespace}/{name}".format(**one["serviceAccount"])]
        for one in accounts
    ]
    return figures | {"gap_s": statistics.median(gaps), "longest_gap_s": max(gaps)}


def _first_writes(audit_log: Path, resource: str, since: float) -> dict[str, float]:
    """Returns when each object of that resource was first deleted or changed after that moment."""
    found: dict[str, float] = {}
    *lines, _unfinished = audit_log.read_text().split("\n")
    for event in (json.loads(line) for line in lines if f'"resource":"{resource}"' in line):
        moment, about = datetime.fromisoformat(event["stageTimestamp"]).timestamp(), event["objectRef"]
        if event["verb"] in ("delete", "patch", "update") and moment > since:
            found.setdefault(f"{about['namespace']}/{about['name']}", moment)
    return found


async def _bare_loop(stage: Stage, workload: ControlPlane, size: int) -> float:
    """Replaces as many accounts and tokens with the fewest requests, over connections that stay open."""
    names = [f"bare-{size}-{number}" for number in range(2 * size)]

    async def send(session: aiohttp.ClientSession, method: str, path: str, body: object = None) -> Manifest:
        async with session.request(method, path, json=body, raise_for_status=True) as response:
            return dict(await response.json())

    async def make(name: str) -> None:
        role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "view"}
        subjects = [{"kind": "ServiceAccount", "namespace": "default", "name": name}]
        metadata = {"metadata": {"name": name}}
        await send(there, "POST", path_of("ServiceAccount", "default"), metadata)
        await send(
            there, "POST", path_of("ClusterRoleBinding"), metadata | {"roleRef": role, "subjects": subjects}
        )

    async def prepare(name: str) -> None:
        await make(name)
        await send(stage.session, "POST", path_of("Secret", "default"), manifests.secret("default", name, {}))

    async def replace(name: str) -> None:
        await send(there, "DELETE", path_of("ClusterRoleBinding", None, name))
        await send(there, "DELETE", path_of("ServiceAccount", "default", name))
        await make(name)
        issued = await send(there, "POST", path_of("ServiceAccount", "default", name, "token"), {"spec": {}})
        secret = manifests.secret("default", name, {"token": issued["status"]["token"]})
        await send(stage.session, "PUT", path_of("Secret", "default", name), secret)

    async with admin_session(workload) as there:
        await in_parallel(prepare, names)
        started = time.monotonic()
        await in_parallel(replace, names)
    return time.monotonic() - started + _TOKEN_CACHE


def rows(figures: Figures) -> Iterator[Row]:
    for fleet in FleetFigures.by_size(figures):
        yield from fleet.against("revoke_s", "revoke --all", "s", "bare loop", "bare_s", 3)
        yield from fleet.against(
            "gap_s", "A reader's median time with no token", "s", "longest", "longest_gap_s"
        )
        yield from fleet.against("access_s", "access -A", "s", "kubectl get", "kubectl_s")
        yield from fleet.against("by_cluster_s", "status --by-cluster -A", "s", "kubectl get", "kubectl_s")


PART = StandalonePart(measure, rows, tools=("kubectl",))
