"""The workloads that are named as consumers, their pods, and the providers that are not named."""

from collections.abc import Iterator
from typing import NamedTuple

from credhealer.controller.watches import Watches
from credhealer.core.api.pods import selects
from credhealer.kube.resources import DEPLOYMENTS, PODS, Manifest
from credhealer.kube.watch import Phase, Watch
from credhealer.remedies.token_file.consumers.deployments import (
    PROVIDER_LABEL,
    Consumer,
    is_running,
    restarts,
)
from credhealer.remedies.token_file.consumers.providers import Provider
from credhealer.remedies.token_file.consumers.state import ConsumerState, Wiring, evident_state
from credhealer.remedies.token_file.consumers.versions import Version, manager_of
from credhealer.remedies.token_file.consumers.wiring import port_clash
from credhealer.remedies.token_file.settings import TokenFileSettings
from credhealer.remedies.token_file.sidecars.patches import WORKLOADS
from credhealer.remedies.token_file.sidecars.providers import Providers

_CANNOT_FIND_PROVIDERS = (
    "The operator does not list Deployments in all namespaces, so providers with no agent may go unnoticed, "
    "and it links a Cluster's Secret only if Cluster API is named as a consumer. To have it find them, set "
    "the chart's consumers.findProviders=always."
)


class Search(NamedTuple):
    """What the search for providers has found."""

    providers: tuple[Provider, ...] = ()  # but for those that we watch as consumers
    is_possible: bool = False

    @property
    def unwired(self) -> tuple[Provider, ...]:
        return tuple(one for one in self.providers if one.needs_agent)


class Deployments:
    def __init__(self, settings: TokenFileSettings, watches: Watches, providers: Providers) -> None:
        self._settings, self._watches = settings, watches
        self._deployments: dict[str, Manifest | None] = {}
        self._pods: dict[str, Manifest] = {}
        self._setbacks: dict[Consumer, ConsumerState | None] = {}
        self._leaders: dict[str, str] = {}  # of Cluster API's core controller, by its namespace
        self._providers = providers

    @property
    def ceiling(self) -> Version:
        return self._settings.max_capi_version

    def put(self, key: str, deployment: Manifest | None) -> None:
        self._deployments[key] = deployment

    def put_leader(self, namespace: str, holder: str) -> None:
        self._leaders[namespace] = holder

    async def put_provider(self, key: str, provider: Provider | None) -> None:
        await self._providers.put(key, provider)

    def search(self) -> Search:
        watch = self._watch_of_providers()
        watched = {key for key, found in self._deployments.items() if found}
        return Search(
            tuple(one for one in self._providers.counted() if str(one.consumer) not in watched),
            watch is not None and watch.has_synced,
        )

    def notes(self) -> Iterator[str]:
        """Yields remarks for `credhealer status` that are worth knowing, but are no fault."""
        watch = self._watch_of_providers()
        if watch is None or (watch.was_attempted and (watch.has_failed or not watch.has_synced)):
            yield _CANNOT_FIND_PROVIDERS
        yield from self._providers.notes()
        wired = (one.manager for one in self.states() if one.wiring is Wiring.WIRED)
        yield from (manager.upgrade_warning for manager in wired if manager and manager.is_main)
        port = self._settings.agent.metrics_port if self._settings.agent else None
        for consumer in self._settings.consumers:
            if (found := self._deployments.get(str(consumer))) and (clash := port_clash(found, port)):
                yield f"The agent of {consumer} serves no metrics, because {clash}."

    def put_pod(self, key: str, pod: Manifest | None) -> None:
        """Stores only the fields that are used, since the namespace may hold many other pods."""
        if pod is None:
            self._pods.pop(key, None)
            return
        metadata, status = pod["metadata"], pod.get("status", {})
        containers = [{"name": one["name"], "image": one["image"]} for one in pod["spec"]["containers"]]
        self._pods[key] = {
            "metadata": {part: metadata.get(part) for part in ("name", "uid", "resourceVersion", "labels")},
            "spec": {"containers": containers},
            "status": {part: status.get(part) for part in ("conditions", "containerStatuses")},
        }

    def note_setback(self, consumer: Consumer, setback: ConsumerState | None) -> None:
        """Records why the last attempt did not wire the consumer, or None if it did."""
        self._setbacks[consumer] = setback

    def current(self, consumer: Consumer) -> Manifest | None:
        """Returns the consumer's workload, or None if it is absent or a watch on it is down."""
        return (
            self._deployments.get(str(consumer))
            if all(one.is_healthy for one in self._watches_of(consumer))
            else None
        )

    def pods(self, deployment: Manifest) -> list[Manifest]:
        prefix = deployment["metadata"]["namespace"] + "/"
        return [pod for key, pod in self._pods.items() if key.startswith(prefix) and selects(deployment, pod)]

    def states(self) -> tuple[ConsumerState, ...]:
        return tuple(map(self.state, self._settings.consumers))

    def state(self, consumer: Consumer) -> ConsumerState:
        if any(watch.phase is Phase.FORBIDDEN for watch in self._watches_of(consumer)):
            problem = f"The operator may not watch {consumer} and its pods: grant that, or run helm upgrade."
            return ConsumerState(consumer, Wiring.FORBIDDEN, problem)
        if (deployment := self._deployments.get(str(consumer))) is None:
            return ConsumerState(consumer, Wiring.ABSENT)
        no_image = f"{consumer} has no agent. Set --agent-image, or add what `credhealer wiring` prints."
        problem = f"{consumer} is not wired yet." if self._settings.agent else no_image
        state = (
            evident_state(consumer, deployment, self.ceiling)
            or self._setbacks.get(consumer)
            or ConsumerState(consumer, Wiring.NOT_WIRED, problem)
        )
        pods = {pod["metadata"]["uid"]: pod for pod in self.pods(deployment)}
        return state._replace(
            pod_uids=frozenset(pods),
            running_uids=frozenset(uid for uid, pod in pods.items() if is_running(pod)),
            restarts=sum(map(restarts, pods.values())),
            manager=manager_of(consumer, deployment, pods.values()),
            leader=self._leaders.get(consumer.namespace, ""),
        )

    def _watch_of_providers(self) -> Watch | None:
        return self._watches.get(DEPLOYMENTS, None, PROVIDER_LABEL) if self._settings.find_providers else None

    def _watches_of(self, consumer: Consumer) -> tuple[Watch, Watch]:
        own = self._watches.get(
            WORKLOADS[consumer.kind], consumer.namespace, f"metadata.name={consumer.name}"
        )
        return own, self._watches.get(PODS, consumer.namespace)
