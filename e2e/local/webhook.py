"""The chart's webhook configuration, for an operator that runs on loopback."""

import functools
import subprocess
from collections.abc import Sequence

import yaml

from e2e import ROOT
from e2e.local.api import Api
from e2e.local.manifests import Manifest
from e2e.tools import tool

KIND = "admissionregistration.k8s.io/v1/MutatingWebhookConfiguration"


@functools.cache
def _rendered() -> str:
    chart, only = str(ROOT / "charts/credhealer"), "--show-only=templates/webhook.yaml"
    command = [str(tool("helm")), "template", "credhealer", chart, "--set=webhook.enabled=true", only]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def register(
    api: Api, own_namespace: str, port: int, namespaces: Sequence[str] = (), install_name: str = "credhealer"
) -> Manifest:
    """With no `namespaces`, it takes the Secrets of all."""
    configuration = next(one for one in yaml.safe_load_all(_rendered()) if KIND.endswith(one["kind"]))
    configuration["metadata"]["name"] = f"credhealer.{own_namespace}.{install_name}"
    (hook,) = configuration["webhooks"]
    hook["clientConfig"] = {"url": f"https://127.0.0.1:{port}/"}
    if namespaces:
        served = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(namespaces)}
        hook["namespaceSelector"] = {"matchExpressions": [served]}
    return api.apply(configuration)
