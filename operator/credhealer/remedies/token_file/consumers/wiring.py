"""Wiring: the agent and its volume, added to a consumer's Deployment or StatefulSet."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from credhealer.core import names
from credhealer.core.api.metadata import annotation

Manifest = dict[str, Any]

AGENT_CONTAINER = "credhealer-agent"
TOKEN_VOLUME = "credhealer-tokens"
METRICS_PORT_NAME = "credhealer"
DEFAULT_RESOURCES = {"requests": {"cpu": "10m", "memory": "48Mi"}, "limits": {"memory": "128Mi"}}
# The user of Cluster API's controllers, and of our image.
_USER = 65532

# The liveness probe. A container that keeps failing one takes the consumer's webhooks out of service, so it
# fails only if token files are in place and the agent has missed the deadline that it set itself in its
# heartbeat. An agent from before the heartbeat has none, and passes. So does a folder that cannot be written,
# which no restart would empty. It imports nothing of ours, so it is cheap and runs in any release's image.
_PROBE = f"""\
import os, sys, time
folder, now = sys.argv[1], time.monotonic()
try:
    late = now > os.stat(folder + '/{names.HEARTBEAT_FILE}').st_mtime and os.access(folder, os.W_OK)
    stale = late and any(file.name.startswith('credhealer-') for file in os.scandir(folder))
except OSError:
    stale = False
sys.exit('the agent is frozen, and its token files may be stale' if stale else 0)
"""


class AgentSettings(NamedTuple):
    image: str
    token_dir: str
    pull_policy: str = "IfNotPresent"
    pull_secrets: tuple[str, ...] = ()
    resources: Mapping[str, Any] = DEFAULT_RESOURCES
    namespaces: tuple[str, ...] = ()
    metrics_port: int | None = None


def liveness_probe(token_dir: str) -> Manifest:
    """Returns the probe by which the kubelet restarts a frozen agent, which then empties its folder."""
    return {
        "exec": {"command": ["python", "-I", "-S", "-c", _PROBE, token_dir]},
        "periodSeconds": 10,
        "failureThreshold": 2,
        # A timeout counts as a failure, and a throttled container on a busy node must not cause one.
        "timeoutSeconds": 60,
        # A frozen agent does not answer SIGTERM.
        "terminationGracePeriodSeconds": 1,
    }


def _agent(settings: AgentSettings) -> Manifest:
    pod_fields = {"OWN_NAMESPACE": "namespace", "POD_NAME": "name", "POD_UID": "uid"}
    env: list[Manifest] = [
        {"name": f"CREDHEALER_{name}", "valueFrom": {"fieldRef": {"fieldPath": f"metadata.{field}"}}}
        for name, field in pod_fields.items()
    ]
    if "memory" in settings.resources.get("limits", {}):
        limit = {"resourceFieldRef": {"resource": "limits.memory"}}
        env.append({"name": "CREDHEALER_MEMORY_LIMIT", "valueFrom": limit})
    flags = [f"--namespace={namespace}" for namespace in settings.namespaces]
    ports: Manifest = {}
    if port := settings.metrics_port:
        # The pod's own address, since that may be of either family.
        env.append({"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
        flags.append(f"--listen=[$(POD_IP)]:{port}")
        ports = {"ports": [{"name": METRICS_PORT_NAME, "containerPort": port, "protocol": "TCP"}]}
    # No readiness probe: an unready container takes the consumer's webhooks out of service.
    return {
        "name": AGENT_CONTAINER,
        "image": settings.image,
        "imagePullPolicy": settings.pull_policy,
        "command": ["credhealer"],
        "args": ["agent", f"--token-dir={settings.token_dir}", *flags],
        "env": env,
        **ports,
        "livenessProbe": liveness_probe(settings.token_dir),
        "resources": dict(settings.resources),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumeMounts": [{"name": TOKEN_VOLUME, "mountPath": settings.token_dir}],
    }


def pod_additions(settings: AgentSettings, container: str) -> Manifest:
    """Returns what wiring adds to a pod spec. `container` names the consumer's own container."""
    mount = {"name": TOKEN_VOLUME, "mountPath": settings.token_dir, "readOnly": True}
    pull_secrets = [{"name": name} for name in settings.pull_secrets]
    return {
        "containers": [{"name": container, "volumeMounts": [mount]}, _agent(settings)],
        "volumes": [{"name": TOKEN_VOLUME, "emptyDir": {"medium": "Memory"}}],
        **({"imagePullSecrets": pull_secrets} if pull_secrets else {}),
    }


def port_clash(deployment: Manifest, port: int | None) -> str | None:
    """Returns why the agent must not listen on this port, or None if it may.

    If the agent bound the consumer's port first, the consumer might not start.
    """
    if not port:
        return None
    spec = pod_spec(deployment)
    if spec.get("hostNetwork"):
        return "its pods are on the host's network"
    for container in (*spec["containers"], *spec.get("initContainers", ())):
        if container["name"] == AGENT_CONTAINER:
            continue
        # A port need not be declared, so an argument, a variable or a probe counts too.
        if re.search(rf"\b{port}\b", json.dumps(container)):
            return f"its container {container['name']} uses the port {port}. Choose another"
        if named(container.get("ports"), METRICS_PORT_NAME):
            return f"its container {container['name']} has a port named {METRICS_PORT_NAME}"
    return None


def worth_a_rollout(additions: Manifest) -> Manifest:
    """Returns the part of the wiring for which a consumer is restarted, which is all but the probe.

    The probe depends on the agent's heartbeat, so it arrives with the agent's next image. A consumer whose
    agent is pinned is left running, and operators of different releases agree on its wiring.
    """
    containers = [
        {key: value for key, value in container.items() if key != "livenessProbe"}
        for container in additions["containers"]
    ]
    return additions | {"containers": containers}


def wiring_hash(additions: Manifest) -> str:
    return hashlib.sha256(json.dumps(worth_a_rollout(additions), sort_keys=True).encode()).hexdigest()[:16]


def applied(deployment: Manifest, annotations: Mapping[str, str], additions: Manifest | None) -> Manifest:
    """Returns the body for a server-side apply of the wiring.

    It includes the UID, so that the apply can neither create a Deployment nor change a recreated one.
    """
    metadata = {key: deployment["metadata"][key] for key in ("namespace", "name", "uid")}
    return {
        "apiVersion": "apps/v1",
        "kind": deployment["kind"],
        "metadata": {**metadata, **({"annotations": dict(annotations)} if annotations else {})},
        **({"spec": {"template": {"spec": additions}}} if additions else {}),
    }


def pod_spec(deployment: Manifest) -> Manifest:
    spec: Manifest = deployment["spec"]["template"]["spec"]
    return spec


def named(items: list[Manifest] | None, name: str) -> Manifest | None:
    return next((item for item in items or () if item.get("name") == name), None)


def has_agent(deployment: Manifest) -> bool:
    return named(pod_spec(deployment)["containers"], AGENT_CONTAINER) is not None


def has_our_marks(deployment: Manifest) -> bool:
    managers = [entry.get("manager") for entry in deployment["metadata"].get("managedFields") or ()]
    return (
        names.WIRING_FIELD_MANAGER in managers or annotation(deployment, names.INSTALL_ANNOTATION) is not None
    )


def consumer_container(deployment: Manifest, wanted: str | None) -> Manifest | None:
    own = [
        container for container in pod_spec(deployment)["containers"] if container["name"] != AGENT_CONTAINER
    ]
    return named(own, wanted) if wanted else named(own, "manager") or next(iter(own), None)


def is_in_place(wanted: Any, actual: Any) -> bool:
    """Returns whether `actual` contains all of `wanted`.

    Extra fields and `resources` are ignored, because the server adds defaults and normalises quantities.
    """
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(
            key == "resources" or is_in_place(value, actual.get(key)) for key, value in wanted.items()
        )
    if isinstance(wanted, list) and wanted and isinstance(wanted[0], dict):
        return all(any(is_in_place(item, other) for other in actual or ()) for item in wanted)
    return bool(wanted == actual)


def leftovers(deployment: Manifest) -> Manifest | None:
    """Returns a strategic merge patch that removes the wiring left after an empty apply, or None.

    Wiring is left behind when an edit or a restore has taken over its fields. Wiring that another manager
    applies, as from Git, is not removed.
    """
    spec, managed = pod_spec(deployment), deployment["metadata"].get("managedFields") or ()
    if any(entry["operation"] == "Apply" and AGENT_CONTAINER in json.dumps(entry) for entry in managed):
        return None
    containers: list[Manifest] = []
    for container in spec["containers"]:
        mounts = [mount for mount in container.get("volumeMounts") or () if mount["name"] == TOKEN_VOLUME]
        if container["name"] == AGENT_CONTAINER:
            containers.append({"name": AGENT_CONTAINER, "$patch": "delete"})
        elif mounts:
            removals = [{"mountPath": mount["mountPath"], "$patch": "delete"} for mount in mounts]
            containers.append({"name": container["name"], "volumeMounts": removals})
    if not containers and not named(spec.get("volumes"), TOKEN_VOLUME):
        return None
    removal = {"containers": containers, "volumes": [{"name": TOKEN_VOLUME, "$patch": "delete"}]}
    return {"spec": {"template": {"spec": removal}}}
