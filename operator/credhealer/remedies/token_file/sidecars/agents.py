"""Which agents are alive and which are stuck, from their Leases and by our own monotonic clock."""

import asyncio
import contextlib
import logging
import time
from dataclasses import dataclass

from credhealer.controller.watches import Watches
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.api.pods import has_ended
from credhealer.core.api.times import seconds
from credhealer.kube.client import Api
from credhealer.kube.errors import Forbidden, KubeError
from credhealer.kube.resources import LEASES, PODS, Manifest
from credhealer.remedies.token_file.consumers import unserved
from credhealer.remedies.token_file.consumers.state import Agent, AgentState, ReadTracking
from credhealer.remedies.token_file.settings import TokenFileSettings
from credhealer.remedies.token_file.usage.read_reports import ReadReports
from credhealer.remedies.token_file.usage.reads import LONGEST_GAP, Reads, decode

log = logging.getLogger(__name__)

_TICK = 0.5
# A longer gap between two ticks means that we were frozen ourselves, and saw nothing.
_LONGEST_TICK = 3.0
# How often a silent agent's Pod is looked at.
_POD_CHECK_INTERVAL = 5.0
# How long the verdict on an overdue agent waits to hear whether its Pod has gone.
_POD_PATIENCE = 1.0


@dataclass
class _Watched:
    agent: Agent
    pod_name: str | None
    renewed: str | None
    new_since: float | None  # since when it has kept saying that it has only just begun to watch
    silence: float = 0
    unheard: float = 0  # the time for which our own watch has been down, since it last spoke
    pod_checked: float = 0
    pod_check: asyncio.Task[None] | None = None
    verdict: asyncio.Task[None] | None = None


def _is_running(task: asyncio.Task[None] | None) -> bool:
    return task is not None and not task.done()


def _read_tracking(reads: Reads | None, new_since: float | None) -> tuple[ReadTracking, float | None]:
    """Says whether the agent tracks reads. One that keeps restarting counts as not tracking them."""
    if reads is None or reads.watched_for >= LONGEST_GAP:
        return ReadTracking.ON if reads else ReadTracking.OFF, None
    new_since = new_since or time.monotonic()
    return (
        ReadTracking.STARTING if time.monotonic() - new_since < 2 * LONGEST_GAP else ReadTracking.OFF,
        new_since,
    )


class Agents:
    def __init__(
        self, api: Api, settings: TokenFileSettings, watches: Watches, read_reports: ReadReports
    ) -> None:
        self.read_reports = read_reports
        self._api, self._timeout, self._watches = api, settings.agent_timeout, watches
        self._watched: dict[str, _Watched] = {}

    def all(self) -> tuple[Agent, ...]:
        agents = (self._watched[key].agent for key in sorted(self._watched))
        return tuple(agent for agent in agents if agent.state is not AgentState.NONE)

    async def run(self) -> None:
        """Counts each agent's silence. Requests run in tasks of their own, so a slow one stops no clock."""
        last = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(_TICK)
                elapsed, last = time.monotonic() - last, time.monotonic()
                for key, watched in list(self._watched.items()):
                    watch = self._watches.get(LEASES, key.partition("/")[0], names.AGENT_SELECTOR)
                    if watch.is_healthy and elapsed < _LONGEST_TICK:
                        watched.silence += elapsed
                        self._examine(watched, tasks)
                    elif not watch.is_healthy:
                        watched.unheard += elapsed
                        if watched.unheard > LONGEST_GAP:
                            watched.agent = watched.agent._replace(read_tracking=ReadTracking.OFF)
                            self.read_reports.put(key, None)

    def put(self, lease: Manifest) -> None:
        key, metadata, renewed = key_of(lease), lease["metadata"], lease.get("spec", {}).get("renewTime")
        before = self._watched.get(key)
        if before and before.renewed == renewed:
            return
        # The agent's clock is believed only this far: a Lease that looks old must first be seen to move.
        looks_recent = abs(time.time() - (seconds(renewed) or 0)) < self._timeout
        state = AgentState.LIVE if before or looks_recent else AgentState.UNPROVEN
        owners: list[Manifest] = metadata.get("ownerReferences") or []
        pod = next((owner for owner in owners if owner["kind"] == "Pod"), {})
        served = metadata["annotations"].get(names.AGENT_NAMESPACES_ANNOTATION, "").split(",")
        reads = decode(metadata["annotations"].get(names.AGENT_READS_ANNOTATION))
        tracking, new_since = _read_tracking(reads, before.new_since if before else None)
        agent = Agent(key, state, frozenset(name.strip() for name in served), pod.get("uid"), tracking)
        agent = agent._replace(
            over_share=unserved.over_share(metadata["annotations"]),
            withheld=unserved.withheld(metadata["annotations"]),
        )
        self._watched[key] = _Watched(agent, pod.get("name"), renewed, new_since)
        self.read_reports.put(key, reads)
        if before is None or before.agent.state is not state:
            log.info("the agent of the Lease %s is %s", key, state.name.lower())

    def remove(self, key: str) -> None:
        if self._watched.pop(key, None):
            self.read_reports.put(key, None)
            log.info("the agent of the Lease %s is gone", key)

    def _examine(self, watched: _Watched, tasks: asyncio.TaskGroup) -> None:
        state, is_overdue = watched.agent.state, watched.silence >= self._timeout
        if state is AgentState.LIVE and not is_overdue:
            return
        is_turning = is_overdue and state in (AgentState.LIVE, AgentState.UNPROVEN)
        is_due = is_turning or time.monotonic() - watched.pod_checked >= _POD_CHECK_INTERVAL
        if is_due and not _is_running(watched.pod_check):
            watched.pod_checked = time.monotonic()
            watched.pod_check = tasks.create_task(self._check_pod(watched))
        if is_turning and not _is_running(watched.verdict):
            watched.verdict = tasks.create_task(self._judge(watched))

    async def _check_pod(self, watched: _Watched) -> None:
        """Stops counting an agent whose Pod has gone, and counts it again if the Pod turns out to run."""
        with contextlib.suppress(KubeError):
            if not await self._pod_runs(watched):
                watched.agent = watched.agent._replace(state=AgentState.NONE)
            elif watched.agent.state is AgentState.NONE and watched.silence >= self._timeout:
                await self._judge_by_lease(watched)

    async def _judge(self, watched: _Watched) -> None:
        """Judges an overdue agent. A Pod that cannot be looked up in time is taken to run."""
        if watched.pod_check:
            await asyncio.wait([watched.pod_check], timeout=_POD_PATIENCE)
        if watched.agent.state is not AgentState.NONE:
            with contextlib.suppress(KubeError):  # no verdict without an answer
                await self._judge_by_lease(watched)

    async def _judge_by_lease(self, watched: _Watched) -> None:
        before = watched.agent.state
        lease = await self._reread(watched)
        if self._watched.get(watched.agent.lease) is not watched or watched.agent.state is not before:
            return  # newer word of the Lease or the Pod has come meanwhile
        if lease is None:
            watched.agent = watched.agent._replace(state=AgentState.NONE)
        elif lease.get("spec", {}).get("renewTime") == watched.renewed:
            watched.agent = watched.agent._replace(state=AgentState.STUCK)
            log.warning("the agent of the Lease %s is stuck", watched.agent.lease)
            self._watches.changed.set()
        else:
            self.put(lease)

    async def _reread(self, watched: _Watched) -> Manifest | None:
        """Fetches the Lease. Unlinking a fleet is too grave to rest on a watch that may have died unseen."""
        namespace, _, name = watched.agent.lease.partition("/")
        try:
            return await self._api.get(LEASES, namespace, name)
        except Forbidden:
            return {"spec": {"renewTime": watched.renewed}}  # then the watch is all that we have

    async def _pod_runs(self, watched: _Watched) -> bool:
        if watched.pod_name is None:
            return True
        try:
            pod = await self._api.get(PODS, watched.agent.lease.partition("/")[0], watched.pod_name)
        except Forbidden:
            return True  # the safe guess: no link is better than a stale file
        if pod is None or pod["metadata"]["uid"] != watched.agent.pod_uid:
            return False
        # On a node that has died, a deleted pod says Running for ever.
        is_past_its_grace = (seconds(pod["metadata"].get("deletionTimestamp")) or float("inf")) < time.time()
        return not (has_ended(pod) or is_past_its_grace)
