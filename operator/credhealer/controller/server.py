"""Serves /metrics, /healthz and /readyz."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from credhealer import __version__
from credhealer.controller.credentials.services import Services
from credhealer.controller.namespaces import Namespaces
from credhealer.controller.watches import Watches
from credhealer.controller.webhook.webhook import Webhook
from credhealer.core.api.metrics import OF_REPLICAS, OF_THE_LEADER, type_of
from credhealer.core.consumers.state import AgentState, Wiring
from credhealer.core.health.link_rules import Admission
from credhealer.errors import CannotRun
from credhealer.kube.client import Api
from credhealer.kube.leader import Election
from credhealer.kube.resources import CREDENTIAL_HEALTHS

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def _family(name: str, values: Mapping[Any, float]) -> Metric:
    labels, description = (OF_REPLICAS | OF_THE_LEADER)[name]
    kind = CounterMetricFamily if type_of(name) == "counter" else GaugeMetricFamily
    family = kind(f"credhealer_{name}", description, labels=labels.split())
    for label_values, value in values.items():
        family.add_metric([str(text) for text in label_values], value)
    return family


@dataclass(eq=False)
class Server:
    mode: str
    api: Api
    election: Election
    watches: Watches
    namespaces: Namespaces
    services: Services
    webhook: Webhook | None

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
        except OSError as error:
            raise CannotRun(f"Cannot listen on that address ({error.strerror}): change --listen.") from None
        else:
            yield
        finally:
            await runner.cleanup()

    def collect(self) -> Iterator[Metric]:
        healthy: dict[tuple[str, str], bool] = {}
        for feed in self.watches.essential():
            labels = (feed.resource.plural, feed.namespace or "*")
            # Another project's CRD may be absent. Without our own, nothing can be reported.
            sees = feed.healthy and (feed.resource != CREDENTIAL_HEALTHS or self.watches.has_crd)
            healthy[labels] = healthy.get(labels, True) and sees
        yield _family("build_info", {(__version__, self.mode): 1})
        yield _family("leader", {(): self.election.leading})
        yield _family("watch_healthy", healthy)
        requests = self.api.requests
        yield _family("api_requests_total", requests)
        if self.webhook:
            reviews = {(result,): count for result, count in self.services.admissions.results.items()}
            yield _family("webhook_reviews_total", reviews)
        if self.election.leading:
            yield from self._collect_as_leader()

    def _collect_as_leader(self) -> Iterator[Metric]:
        states = [agent.state for agent in self.namespaces.agents]
        agents = {("live",): states.count(AgentState.LIVE), ("stuck",): states.count(AgentState.STUCK)}
        yield _family("agents", agents)
        wired = {
            (consumer.namespace, consumer.prefix + consumer.name, wiring): wiring is Wiring.WIRED
            for consumer, wiring in ((one.consumer, one.wiring) for one in self.namespaces.consumers)
        }
        yield _family("consumer_wired", wired)
        yield _family("queue_depth", {(): len(self.services.queue)})
        asked = {(result,): count for result, count in self.services.renewer.results.items()}
        yield _family("renewal_requests_total", asked)
        if (admission := self.services.admissions.state) in (Admission.WORKING, Admission.FAILING):
            works = {(): admission is Admission.WORKING}
            yield _family("webhook_working", works)

    async def _metrics(self, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": _TEXT_FORMAT})
        with contextlib.suppress(ConnectionError):  # the scraper gave up
            await response.prepare(request)
            await response.write(generate_latest(self._registry))
            for piece in self.services.metrics.series() if self.election.leading else ():
                await response.write(piece.encode())
                await asyncio.sleep(0)
        return response

    async def _healthz(self, _: web.Request) -> web.StreamResponse:
        # A restart cures no blindness, so this says only that the loop turns.
        return web.Response(text="ok\n")

    async def _readyz(self, _: web.Request) -> web.StreamResponse:
        problems = self.watches.blind_spots()
        if not self.election.healthy:
            problems.append(f"cannot use {self.election}")
        if self.webhook and self.webhook.is_starting:
            problems.append("the webhook is starting")
        return web.Response(status=503 if problems else 200, text="\n".join(problems or ["ok"]) + "\n")
