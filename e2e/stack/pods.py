"""Deployments that become ready, on a control plane that has no node."""

import contextlib
import threading

from e2e.local.api import Api, ApiError
from e2e.local.plane import ControlPlane
from e2e.stack.site import Site
from e2e.tools import tool

_RUNNING = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


def roll_out_deployments(site: Site, plane: ControlPlane) -> None:
    """Has the real controllers make each Deployment's pods, and marks those ready in place of a kubelet."""
    flags = [
        f"--kubeconfig={plane.kubeconfig}",
        "--controllers=deployment-controller,replicaset-controller",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    site.run(f"{plane.folder.name}-controllers", [tool("kube-controller-manager"), *flags])
    stopping = threading.Event()
    kubelet = threading.Thread(target=_mark_pods_ready, args=(plane.api, stopping), daemon=True)
    kubelet.start()
    site.cleanup.callback(kubelet.join)
    site.cleanup.callback(stopping.set)


def _mark_pods_ready(api: Api, stopping: threading.Event) -> None:
    while not stopping.wait(0.3):
        for pod in api.items("Pod", fieldSelector="status.phase=Pending"):
            with contextlib.suppress(ApiError):  # a rollout may have deleted it
                api.patch("Pod", pod["metadata"]["namespace"], pod["metadata"]["name"], _RUNNING, "status")
