"""Serves /metrics, /healthz and /readyz."""

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from credhealer import __version__
from credhealer.controller import metrics
from credhealer.controller.context import Context
from credhealer.controller.remedy import Remedy
from credhealer.controller.webhook.webhook import Webhook
from credhealer.core.api.metrics import OF_REPLICAS, OF_THE_LEADER, type_of
from credhealer.core.writes.webhook import WebhookState
from credhealer.errors import CannotRun
from credhealer.kube.resources import CREDENTIAL_HEALTHS

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def _family(name: str, values: Mapping[Any, float]) -> Metric:
    labels, description = (OF_REPLICAS | OF_THE_LEADER)[name]
    kind = CounterMetricFamily if type_of(name) == "counter" else GaugeMetricFamily
    family = kind(f"credhealer_{name}", description, labels=labels.split())
    for label_values, value in values.items():
        family.add_metric([str(text) for text in label_values], value)
    return family


class Server:
    def __init__(self, context: Context, remedies: Sequence[Remedy[Any]], webhook: Webhook | None) -> None:
        self._context, self._remedies, self._webhook = context, remedies, webhook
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
        """Yields the metrics of this replica. prometheus-client calls it."""
        context = self._context
        healthy: dict[tuple[str, str], bool] = {}
        for watch in context.watches.essential():
            labels = (watch.resource.plural, watch.namespace or "*")
            # Another project's CRD may be absent. Without our own, nothing can be reported.
            sees = watch.is_healthy and (watch.resource != CREDENTIAL_HEALTHS or context.watches.has_crd)
            healthy[labels] = healthy.get(labels, True) and sees
        yield _family("build_info", {(__version__, context.settings.mode): 1})
        yield _family("leader", {(): context.election.leading})
        yield _family("watch_healthy", healthy)
        yield _family("api_requests_total", context.api.requests)
        for name, results in context.counters.items():
            if name in OF_REPLICAS or context.election.leading:
                yield _family(name, {(result,): count for result, count in results.items()})
        if context.election.leading:
            yield from self._collect_as_leader()

    def _collect_as_leader(self) -> Iterator[Metric]:
        store = self._context.store
        gauges: dict[str, Counter[Any]] = defaultdict(Counter, queue_depth=Counter({(): len(store.queue)}))
        for remedy in self._remedies:
            for name, values in remedy.gauges().items():
                gauges[name].update(values)
        yield from (_family(name, values) for name, values in gauges.items())
        if store.webhook_state in (WebhookState.WORKING, WebhookState.FAILING):
            yield _family("webhook_working", {(): store.webhook_state is WebhookState.WORKING})

    async def _metrics(self, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": _TEXT_FORMAT})
        with contextlib.suppress(ConnectionError):  # the scraper gave up
            await response.prepare(request)
            await response.write(generate_latest(self._registry))
            for piece in metrics.series(self._context.store) if self._context.election.leading else ():
                await response.write(piece.encode())
                await asyncio.sleep(0)
        return response

    async def _healthz(self, _: web.Request) -> web.StreamResponse:
        # A restart would not mend a broken watch, so this says only that the event loop is running.
        return web.Response(text="ok\n")

    async def _readyz(self, _: web.Request) -> web.StreamResponse:
        problems = self._context.watches.problems()
        if not self._context.election.healthy:
            problems.append(f"cannot use {self._context.election}")
        if self._webhook and self._webhook.is_starting:
            problems.append("the webhook is starting")
        return web.Response(status=503 if problems else 200, text="\n".join(problems or ["ok"]) + "\n")
