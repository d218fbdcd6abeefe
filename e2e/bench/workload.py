"""One API server that stands in for all of a fleet's workload clusters."""

import asyncio
import itertools
import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime

from e2e import ROOT
from e2e.bench.stage import PATIENCE, Stage
from e2e.local.manifests import Manifest, dump
from e2e.local.plane import ControlPlane

ALLOW = "--probe-allow=127.0.0.1"
_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "users": ["system:apiserver", "admin"]}, {"level": "Metadata"}],
}


async def new_workload(stage: Stage) -> ControlPlane:
    (policy := stage.folder / "workload-audit.yaml").write_bytes(dump(_POLICY))
    args = [f"--audit-policy-file={policy}", "--audit-log-path=requests.log", "--audit-log-maxsize=100000"]
    plane = await asyncio.to_thread(ControlPlane, stage.folder / "workload", args=args)
    return stage.cleanup.enter_context(plane)


def own_url(workload: ControlPlane) -> str:
    """Returns a Fleet's `server`. It gives each Cluster a URL of its own, and all lead to this server."""
    return f"{workload.server}/$name/.."


async def account_floor(stage: Stage, step: str) -> tuple[float, float]:
    """Runs that step of account_floor.py over the whole fleet, and returns its seconds and CPU seconds."""
    command = [
        sys.executable,
        "-m",
        "e2e.bench.account_floor",
        stage.install.account("floor").kubeconfig,
        step,
    ]
    said = await asyncio.to_thread(lambda: subprocess.check_output(list(map(str, command)), cwd=ROOT))
    seconds, cpu_seconds = json.loads(said)
    return seconds, cpu_seconds


def requests_made(workload: ControlPlane) -> int:
    """Returns how many requests credhealer has made there, by the audit log."""
    return (workload.folder / "requests.log").read_text().count('"userAgent":"credhealer/')


def writes_made(workload: ControlPlane) -> int:
    """Returns how many writes credhealer has tried there. A TokenRequest is one, and a review is not."""
    return sum(
        event["verb"] not in ("get", "list", "watch")
        and event["objectRef"].get("apiGroup") != "authorization.k8s.io"
        for event in _events(workload)
        if event.get("userAgent", "").startswith("credhealer/")
    )


def tokens_checked(workload: ControlPlane) -> int:
    """Returns how often /api has been read there, which is how self-renewal sees that a token works."""
    return (workload.folder / "requests.log").read_text().count('"requestURI":"/api",')


def longest_time_unchecked(workload: ControlPlane) -> float:
    """Returns the most seconds that any token of credhealer's has gone without a request, until now."""
    now, uses = time.time(), defaultdict[str, list[float]](list)
    for event in _events(workload):
        if ":credhealer-" in (user := event["user"].get("username", "")):
            uses[user].append(datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp())
    return max(end - start for times in uses.values() for start, end in itertools.pairwise([*times, now]))


async def until(condition: Callable[[], object], interval: float = 4) -> None:
    """Looks every few seconds, since each look is a scrape of the operator that is being measured."""
    async with asyncio.timeout(2 * PATIENCE):
        while not await asyncio.to_thread(condition):
            await asyncio.sleep(interval)


def _events(workload: ControlPlane) -> Iterator[Manifest]:
    *lines, _unfinished = (workload.folder / "requests.log").read_text().split("\n")
    return map(json.loads, lines)
