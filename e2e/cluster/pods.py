"""Looking at and into running pods."""

import json
import subprocess
from collections.abc import Mapping
from typing import Any

from e2e.local.api import Api, path_of
from e2e.local.manifests import Manifest
from e2e.tools import tool

# A rollout takes seconds. This is for a machine that runs several, and other suites besides.
ROLLOUT = 240.0
RESTRICTED_POD = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
RESTRICTED_CONTAINER = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsUser": 65532,
    "runAsGroup": 65532,
}


def run(program: str, *args: str) -> str:
    done = subprocess.run([tool(program), *args], capture_output=True, text=True)
    if done.returncode:
        raise ChildProcessError(
            f"{program} {' '.join(args)} gave {done.returncode}:\n{done.stdout}{done.stderr}"
        )
    return done.stdout


def name_of(manifest: Manifest) -> str:
    return str(manifest["metadata"]["name"])


def selected(api: Api, namespace: str, labels: Mapping[str, str]) -> list[Manifest]:
    """The pods with those labels that are not on their way out."""
    pods = api.items("Pod", namespace, labelSelector=",".join(map("=".join, labels.items())))
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def readiness(pod: Manifest) -> Manifest:
    return next((found for found in pod["status"].get("conditions", []) if found["type"] == "Ready"), {})


def is_ready(pod: Manifest) -> bool:
    return readiness(pod).get("status") == "True"


def restarts(pod: Manifest) -> int:
    return sum(container["restartCount"] for container in pod["status"].get("containerStatuses", []))


def rolled_out(deployment: Manifest) -> bool:
    status, wanted = deployment["status"], deployment["spec"]["replicas"]
    counts = [status.get(field, 0) for field in ("replicas", "updatedReplicas", "readyReplicas")]
    return status.get("observedGeneration") == deployment["metadata"]["generation"] and counts == [wanted] * 3


def fetch(api: Api, pod: Manifest, port: int, path: str) -> str:
    """A GET through the API server, since a pod's address cannot be reached from outside kind."""
    target = path_of("Pod", pod["metadata"]["namespace"], f"{name_of(pod)}:{port}", "proxy")
    answer = api.request("GET", target + path)
    return answer if isinstance(answer, str) else json.dumps(answer)


def log(api: Api, pod: Manifest, container: str, **query: Any) -> str:
    path = path_of("Pod", pod["metadata"]["namespace"], name_of(pod), "log")
    return str(api.request("GET", path, container=container, **query))


def json_lines(text: str) -> list[Manifest]:
    return [json.loads(line) for line in text.split("\n")[:-1] if line.startswith("{")]


def python(pod: Manifest, container: str, code: str) -> str:
    """Runs code in a container of credhealer's image, as that container's user."""
    where = [f"--namespace={pod['metadata']['namespace']}", name_of(pod), f"--container={container}"]
    return run("kubectl", "exec", *where, "--", "python", "-IS", "-c", code)
