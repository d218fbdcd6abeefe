"""Reads a consumer and its pods, to find out whether the sidecar breaks it.

Here as elsewhere, a `deployment` may be a StatefulSet.
"""

import re
from typing import NamedTuple

from credhealer.core.api.metadata import label
from credhealer.remedies.token_file.consumers.wiring import AGENT_CONTAINER, Manifest, named, pod_spec

DEPLOYMENT, STATEFUL_SET = "Deployment", "StatefulSet"
STATEFUL_SET_PREFIX = "statefulset:"
PROVIDER_LABEL = "cluster.x-k8s.io/provider"

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_STARTING = ("ContainerCreating", "PodInitializing")
_SLOW_START = "the agent's container does not start"


class Consumer(NamedTuple):
    namespace: str
    name: str
    container: str | None = None
    kind: str = DEPLOYMENT

    @classmethod
    def parse(cls, text: str) -> "Consumer":
        kind = STATEFUL_SET if text.startswith(STATEFUL_SET_PREFIX) else DEPLOYMENT
        return cls(*text.removeprefix(STATEFUL_SET_PREFIX).split("/"))._replace(kind=kind)

    @property
    def prefix(self) -> str:
        return STATEFUL_SET_PREFIX if self.kind == STATEFUL_SET else ""

    def __str__(self) -> str:
        return f"{self.prefix}{self.namespace}/{self.name}"


def is_running(pod: Manifest) -> bool:
    """Returns whether the pod is scheduled, and no container other than the sidecar is down."""
    statuses = pod.get("status", {}).get("containerStatuses") or ()
    return _condition(pod, "PodScheduled").get("status") != "False" and all(
        "running" in status.get("state", {}) for status in statuses if status["name"] != AGENT_CONTAINER
    )


def restarts(pod: Manifest) -> int:
    statuses = pod.get("status", {}).get("containerStatuses") or ()
    return sum(status.get("restartCount", 0) for status in statuses if status["name"] != AGENT_CONTAINER)


def _condition(manifest: Manifest, type_: str) -> Manifest:
    conditions = manifest.get("status", {}).get("conditions") or ()
    return next((condition for condition in conditions if condition["type"] == type_), {})


def _waiting(status: Manifest) -> str | None:
    reason: str | None = status.get("state", {}).get("waiting", {}).get("reason")
    return reason


def _harm_to(pod: Manifest, adds_pull_secrets: bool, has_ready_plain_pod: bool) -> str | None:
    statuses = pod.get("status", {}).get("containerStatuses") or []
    agent = named(statuses, AGENT_CONTAINER)
    if agent is None:
        is_unschedulable = _condition(pod, "PodScheduled").get("reason") == "Unschedulable"
        return (
            "no node has room for a pod with the agent" if is_unschedulable and has_ready_plain_pod else None
        )
    others = [status for status in statuses if status is not agent]
    if _waiting(agent) in _PULL_FAILURES:
        return "the agent's image cannot be pulled"
    # A pod that names any pull secret no longer gets those of its ServiceAccount.
    if (
        adds_pull_secrets
        and has_ready_plain_pod
        and any(_waiting(other) in _PULL_FAILURES for other in others)
    ):
        return "with the agent's pull secrets its own image cannot be pulled"
    if agent.get("ready"):
        return None
    if _waiting(agent) not in (None, *_STARTING) or "terminated" in agent.get("state", {}):
        return "the agent's container does not stay up"
    return _SLOW_START if all(other.get("ready") for other in others) else None


def _is_ready(pod: Manifest) -> bool:
    return _condition(pod, "Ready").get("status") == "True"


def _is_replacing_pods(stateful_set: Manifest) -> bool:
    status = stateful_set.get("status", {})
    return bool(status.get("currentRevision") != status.get("updateRevision"))


def _cannot_make_pods(deployment: Manifest) -> bool:
    if _is_replacing_pods(deployment):  # it has no condition for this, and waits for no ready pod
        status = deployment["status"]
        return bool(status.get("readyReplicas", 0) == status["replicas"] < deployment["spec"]["replicas"])
    return _condition(deployment, "ReplicaFailure").get("status") == "True"


def stranded_pods(stateful_set: Manifest, pods: list[Manifest], is_withdrawn: bool) -> list[Manifest]:
    """Returns the pods of a StatefulSet that an earlier revision's sidecar keeps unready.

    Its rollout would wait for them forever.
    """
    status, strategy = stateful_set.get("status", {}), stateful_set["spec"].get("updateStrategy", {})
    is_current = status.get("observedGeneration") == stateful_set["metadata"]["generation"]
    if not is_current or strategy.get("type") != "RollingUpdate":
        return []
    first = stateful_set["spec"].get("ordinals", {}).get("start", 0)
    first += strategy.get("rollingUpdate", {}).get("partition", 0)  # those before it come back as they were
    own_name = re.compile(re.escape(stateful_set["metadata"]["name"]) + "-([0-9]+)")
    return [
        pod
        for pod in pods
        if (ordinal := own_name.fullmatch(pod["metadata"]["name"]))
        and int(ordinal[1]) >= first
        and label(pod, "controller-revision-hash") != status.get("updateRevision")
        and named(pod["spec"]["containers"], AGENT_CONTAINER)
        and not _is_ready(pod)
        and (is_withdrawn or _harm_to(pod, adds_pull_secrets=False, has_ready_plain_pod=False))
    ]


def is_outage(cause: str, pods: list[Manifest]) -> bool:
    """Returns whether that harm is an outright failure, and has left the consumer with no ready pod."""
    return cause != _SLOW_START and not any(map(_is_ready, pods))


def harm(deployment: Manifest, pods: list[Manifest], adds_pull_secrets: bool) -> str | None:
    """Returns how the current wiring keeps a pod from becoming ready, or None if it does not."""
    wanted = named(pod_spec(deployment)["containers"], AGENT_CONTAINER) or {}
    # Admission may rewrite an image's registry or add its digest, so neither is compared.
    image = wanted.get("image", "").rpartition("/")[2]
    agents = [(pod, named(pod["spec"]["containers"], AGENT_CONTAINER)) for pod in pods]
    wired = [pod for pod, agent in agents if agent and f"/{image}@" in f"/{agent['image']}@"]
    # A StatefulSet ends the old pod first, so there may be none left to compare with.
    has_ready_plain_pod = _is_replacing_pods(deployment) or any(
        _is_ready(pod) for pod, agent in agents if not agent
    )
    if not wired and _cannot_make_pods(deployment):
        return "a quota or a policy refuses a pod with the agent"
    return next(filter(None, (_harm_to(pod, adds_pull_secrets, has_ready_plain_pod) for pod in wired)), None)
