"""Serves /metrics, /healthz and /readyz."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from credhealer import __version__
from credhealer.controller.credentials.cache import Fleet
from credhealer.controller.credentials.metrics import credential_series
from credhealer.controller.credentials.queue import WorkQueue
from credhealer.controller.credentials.renewer import Renewer
from credhealer.controller.namespaces import Surroundings
from credhealer.controller.watches import Sources
from credhealer.core.health.link_rules import AgentState
from credhealer.kube.client import Api
from credhealer.kube.leader import Election

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def _gauge(name: str, description: str, labels: list[str], values: dict[tuple[str, ...], float]) -> Metric:
    family = GaugeMetricFamily(f"credhealer_{name}", description, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family


@dataclass(eq=False)
class Server:
    mode: str
    api: Api
    election: Election
    sources: Sources
    surroundings: Surroundings
    fleet: Fleet
    queue: WorkQueue
    renewer: Renewer

    def __post_init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    @contextlib.asynccontextmanager
    async def listening(self, host: str, port: int) -> AsyncIterator[None]:
        app = web.Application()
        routes = {"/metrics": self._metrics, "/healthz": self._healthz, "/readyz": self._readyz}
        app.add_routes(web.get(path, handler) for path, handler in routes.items())
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, host or None, port).start()
            yield
        finally:
            await runner.cleanup()

    def collect(self) -> Iterator[Metric]:
        yield _gauge(
            "build_info", "The version and mode.", ["version", "mode"], {(__version__, self.mode): 1}
        )
        yield _gauge("leader", "Whether this replica leads.", [], {(): self.election.leading})
        healthy: dict[tuple[str, ...], float] = {}
        for feed in self.sources.essential():
            labels = (feed.resource.plural, feed.namespace or "*")
            healthy[labels] = healthy.get(labels, True) and self.sources.sees(feed)
        yield _gauge(
            "watch_healthy", "Whether a watch is listed and current.", ["resource", "scope"], healthy
        )
        requests = CounterMetricFamily(
            "credhealer_api_requests", "Answers from the API server.", labels=["verb", "resource", "code"]
        )
        for (verb, resource, code), count in self.api.requests.items():
            requests.add_metric((verb, resource, str(code)), count)
        yield requests
        renewals = CounterMetricFamily(
            "credhealer_renewal_requests", "Requests to providers for a new token.", labels=["result"]
        )
        for result, count in self.renewer.results.items():
            renewals.add_metric((result,), count)
        yield renewals
        if self.election.leading:
            yield from self._collect_as_leader()

    def _collect_as_leader(self) -> Iterator[Metric]:
        states = [agent.state for agent in self.surroundings.agents]
        agents = {("live",): states.count(AgentState.LIVE), ("stuck",): states.count(AgentState.STUCK)}
        yield _gauge("agents", "Agents, by the state of their Lease.", ["state"], dict(agents.items()))
        yield _gauge(
            "consumer_wired",
            "Whether a consumer's Deployment has the agent.",
            ["consumer_namespace", "deployment", "reason"],
            {(*one.consumer[:2], one.reason): one.is_wired for one in self.surroundings.standings},
        )
        yield _gauge("queue_depth", "Credentials that wait to be reconciled.", [], {(): len(self.queue)})

    async def _metrics(self, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": _TEXT_FORMAT})
        entries = list(self.fleet.entries.values()) if self.election.leading else None
        with contextlib.suppress(ConnectionError):  # the scraper gave up
            await response.prepare(request)
            await response.write(generate_latest(self._registry))
            for piece in credential_series(entries) if entries is not None else ():
                await response.write(piece.encode())
                await asyncio.sleep(0)
        return response

    async def _healthz(self, _: web.Request) -> web.StreamResponse:
        # A restart cures no blindness, so this says only that the loop turns.
        return web.Response(text="ok\n")

    async def _readyz(self, _: web.Request) -> web.StreamResponse:
        problems = self.sources.blind_spots() + (
            [] if self.election.healthy else [f"cannot use {self.election}"]
        )
        return web.Response(status=503 if problems else 200, text="\n".join(problems or ["ok"]) + "\n")
