"""The Deployments that are named as consumers, and their pods."""

from typing import NamedTuple

from credhealer.controller.settings import Settings
from credhealer.core import names
from credhealer.core.consumers import wiring
from credhealer.core.consumers.deployments import Consumer, capi_version, is_active, selects
from credhealer.kube.feed import Feed, Phase, key_of
from credhealer.kube.resources import DEPLOYMENTS, PODS, Manifest


class Standing(NamedTuple):
    """How one consumer is served. `problem` is a sentence with the remedy."""

    consumer: Consumer
    reason: str
    problem: str = ""
    pod_uids: frozenset[str] = frozenset()

    @property
    def is_wired(self) -> bool:
        return self.reason == "Wired"


class Consumers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._deployments: dict[str, Manifest] = {}
        self._pods: dict[str, Manifest] = {}
        self.wiring_problems: dict[Consumer, tuple[str, str]] = {}
        self._deployment_feeds = {
            consumer: Feed(
                DEPLOYMENTS,
                consumer.namespace,
                fields=f"metadata.name={consumer.name}",
                put=self.put_deployment,
                remove=lambda key: self._deployments.__delitem__(key),
            )
            for consumer in settings.consumers
        }
        self._pod_feeds = {
            consumer.namespace: Feed(
                PODS, consumer.namespace, put=self._put_pod, remove=self._pods.__delitem__, wanted=is_active
            )
            for consumer in settings.consumers
        }
        self.feeds = [*self._deployment_feeds.values(), *self._pod_feeds.values()]

    def is_current(self, consumer: Consumer) -> bool:
        return self._deployment_feeds[consumer].healthy and self._pod_feeds[consumer.namespace].healthy

    def deployment(self, consumer: Consumer) -> Manifest | None:
        return self._deployments.get(str(consumer))

    def pods(self, deployment: Manifest) -> list[Manifest]:
        prefix = deployment["metadata"]["namespace"] + "/"
        return [pod for key, pod in self._pods.items() if key.startswith(prefix) and selects(deployment, pod)]

    def put_deployment(self, manifest: Manifest) -> None:
        self._deployments[key_of(manifest)] = manifest

    def standings(self) -> tuple[Standing, ...]:
        return tuple(self.standing(consumer) for consumer in self._settings.consumers)

    def standing(self, consumer: Consumer) -> Standing:
        deployment = self.deployment(consumer)
        if Phase.FORBIDDEN in (
            self._deployment_feeds[consumer].phase,
            self._pod_feeds[consumer.namespace].phase,
        ):
            problem = f"The operator may not watch {consumer} and its pods: grant that, or run helm upgrade."
            return Standing(consumer, "Forbidden", problem)
        if deployment is None:
            return Standing(consumer, "Absent")
        pod_uids = frozenset(pod["metadata"]["uid"] for pod in self.pods(deployment))
        return Standing(consumer, *self._state(consumer, deployment), pod_uids)

    def _state(self, consumer: Consumer, deployment: Manifest) -> tuple[str, str]:
        container = wiring.consumer_container(deployment, consumer.container)
        version, ceiling = container and capi_version(deployment, container), self._settings.max_capi_version
        if version and version > ceiling:
            return "Unsupported", (
                f"{consumer} is Cluster API {version[0]}.{version[1]}, and a link is known to be safe only "
                f"up to {ceiling[0]}.{ceiling[1]}. Upgrade credhealer, or test it yourself and raise the "
                "chart's consumers.clusterAPI.maxVersion (--max-capi-version)."
            )
        if wiring.has_agent(deployment):
            return "Wired", ""
        if cause := wiring.annotation(deployment, names.WIRING_WITHDRAWN_ANNOTATION):
            return "Withdrawn", (
                f"The wiring of {consumer} was taken back, because {cause[:200]}. Mend that. It is tried "
                "again when the agent's settings change, or the annotation "
                f"{names.WIRING_WITHDRAWN_ANNOTATION} is removed."
            )
        if self._settings.agent is None:
            return (
                "NotWired",
                f"{consumer} has no agent. Set --agent-image, or add what `credhealer wiring` prints.",
            )
        return self.wiring_problems.get(consumer, ("NotWired", f"{consumer} is not wired yet."))

    def _put_pod(self, pod: Manifest) -> None:
        """Keeps only what is looked at: the namespace may hold many other pods."""
        metadata, status = pod["metadata"], pod.get("status", {})
        containers = [{"name": one["name"], "image": one["image"]} for one in pod["spec"]["containers"]]
        self._pods[key_of(pod)] = {
            "metadata": {"uid": metadata["uid"], "labels": metadata.get("labels")},
            "spec": {"containers": containers},
            "status": {key: status.get(key) for key in ("conditions", "containerStatuses")},
        }
