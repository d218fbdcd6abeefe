"""Puts together all that follows consumers and agents, which belongs to no single credential."""

import time
from collections.abc import Mapping
from typing import Any

from credhealer.controller.context import Context
from credhealer.core.summary import Summary
from credhealer.kube.tasks import until_one_ends
from credhealer.remedies.token_file.consumers.state import AgentState, Wiring
from credhealer.remedies.token_file.settings import TokenFileSettings
from credhealer.remedies.token_file.sidecars.agents import Agents
from credhealer.remedies.token_file.sidecars.coverages import Coverages
from credhealer.remedies.token_file.sidecars.deployments import Deployments
from credhealer.remedies.token_file.sidecars.providers import Providers
from credhealer.remedies.token_file.sidecars.summary import add_consumers
from credhealer.remedies.token_file.sidecars.watches import watch_consumers
from credhealer.remedies.token_file.sidecars.wirer import Wirer
from credhealer.remedies.token_file.usage.read_reports import ReadReports

# Seconds between times at which namespaces with no credential are forgotten.
_CLEAN_UP_INTERVAL = 600


class Sidecars:
    def __init__(self, context: Context, settings: TokenFileSettings) -> None:
        self._context, self._cleaned_at = context, time.monotonic()
        self.read_reports = ReadReports(context.store)
        self._agents = Agents(context.unfenced_api, settings, context.watches, self.read_reports)
        self._providers = Providers(context.unfenced_api.with_own_throttle())
        deployments = Deployments(settings, context.watches, self._providers)
        self._wirer = Wirer(context, settings, deployments)
        self.coverages = Coverages(self._agents, deployments)
        watch_consumers(context, settings, self._agents, deployments)

    async def run(self) -> None:
        await until_one_ends(self._agents.run(), self._providers.run(), self._wirer.run())

    def refresh(self) -> Mapping[str, int]:
        if time.monotonic() - self._cleaned_at > _CLEAN_UP_INTERVAL:
            self._cleaned_at = time.monotonic()
            self.coverages.forget_all_but({key.partition("/")[0] for key in self._context.store.records})
        changed = self.coverages.refresh()
        self.read_reports.publish()
        return changed

    def gauges(self) -> Mapping[str, Mapping[Any, float]]:
        states = [agent.state for agent in self.coverages.agents]
        return {
            "agents": {("live",): states.count(AgentState.LIVE), ("stuck",): states.count(AgentState.STUCK)},
            "consumer_wired": {
                (consumer.namespace, consumer.prefix + consumer.name, wiring): wiring is Wiring.WIRED
                for consumer, wiring in ((one.consumer, one.wiring) for one in self.coverages.consumers)
            },
        }

    def summarise(self, summary: Summary) -> None:
        known = self.coverages
        summary.notes += known.notes
        unwired = tuple(one for one in known.unwired if not one.refuses_links)  # an agent helps no other
        add_consumers(summary, known.consumers, known.agents, unwired, self._context.api.is_read_only)
