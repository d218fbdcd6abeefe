"""The Deployments that are named as consumers, and their pods."""

from credhealer.controller.settings import Settings
from credhealer.controller.watches import Watches
from credhealer.core.consumers.deployments import Consumer, is_cluster_api, is_running, restarts, selects
from credhealer.core.consumers.state import ConsumerState, Wiring, evident_state
from credhealer.kube.resources import DEPLOYMENTS, PODS, Manifest
from credhealer.kube.watching.feed import Feed, Phase


class Deployments:
    def __init__(self, settings: Settings, watches: Watches) -> None:
        self._settings, self._watches = settings, watches
        self._deployments: dict[str, Manifest | None] = {}
        self._pods: dict[str, Manifest] = {}
        self._setbacks: dict[Consumer, ConsumerState | None] = {}

    def put(self, key: str, deployment: Manifest | None) -> None:
        self._deployments[key] = deployment

    def put_pod(self, key: str, pod: Manifest | None) -> None:
        """Keeps only what is looked at: the namespace may hold many other pods."""
        if pod is None:
            self._pods.pop(key, None)
            return
        metadata, status = pod["metadata"], pod.get("status", {})
        containers = [{"name": one["name"], "image": one["image"]} for one in pod["spec"]["containers"]]
        self._pods[key] = {
            "metadata": {"uid": metadata["uid"], "labels": metadata.get("labels")},
            "spec": {"containers": containers},
            "status": {part: status.get(part) for part in ("conditions", "containerStatuses")},
        }

    def note_setback(self, consumer: Consumer, setback: ConsumerState | None) -> None:
        """Why the last attempt did not wire it, if it did not."""
        self._setbacks[consumer] = setback

    def current(self, consumer: Consumer) -> Manifest | None:
        """None if it is absent, or if it or its pods may have changed unseen."""
        return self._deployments.get(str(consumer)) if all(f.healthy for f in self._feeds(consumer)) else None

    def pods(self, deployment: Manifest) -> list[Manifest]:
        prefix = deployment["metadata"]["namespace"] + "/"
        return [pod for key, pod in self._pods.items() if key.startswith(prefix) and selects(deployment, pod)]

    def states(self) -> tuple[ConsumerState, ...]:
        return tuple(map(self.state, self._settings.consumers))

    def state(self, consumer: Consumer) -> ConsumerState:
        if any(feed.phase is Phase.FORBIDDEN for feed in self._feeds(consumer)):
            problem = f"The operator may not watch {consumer} and its pods: grant that, or run helm upgrade."
            return ConsumerState(consumer, Wiring.FORBIDDEN, problem)
        if (deployment := self._deployments.get(str(consumer))) is None:
            return ConsumerState(consumer, Wiring.ABSENT)
        no_image = f"{consumer} has no agent. Set --agent-image, or add what `credhealer wiring` prints."
        problem = f"{consumer} is not wired yet." if self._settings.agent else no_image
        state = (
            evident_state(consumer, deployment, self._settings.max_capi_version)
            or self._setbacks.get(consumer)
            or ConsumerState(consumer, Wiring.NOT_WIRED, problem)
        )
        pods = {pod["metadata"]["uid"]: pod for pod in self.pods(deployment)}
        return state._replace(
            pod_uids=frozenset(pods),
            running_uids=frozenset(uid for uid, pod in pods.items() if is_running(pod)),
            restarts=sum(map(restarts, pods.values())),
            is_cluster_api=is_cluster_api(deployment),
        )

    def _feeds(self, consumer: Consumer) -> tuple[Feed, Feed]:
        own = self._watches.feed(DEPLOYMENTS, consumer.namespace, f"metadata.name={consumer.name}")
        return own, self._watches.feed(PODS, consumer.namespace)
