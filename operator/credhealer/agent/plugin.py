"""Runs the login plugin of the agent's own kubeconfig, in a process that then gives its memory back.

It reads `[cluster, user]` as JSON, and prints the user's fields for the credential that it got.
"""

import base64
import json
import resource
import sys
from pathlib import Path
from typing import Any


def log_in(cluster: dict[str, Any], user: dict[str, Any]) -> dict[str, str]:
    from kubernetes.config import kube_config

    document = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
    }
    make_loader: Any = kube_config.KubeConfigLoader
    loader = make_loader(document, config_base_path=".")
    loader._load_authentication()  # the public method would also write the CA to a temporary file
    if token := getattr(loader, "token", None):
        return {"token": token.removeprefix("Bearer ")}
    return {
        "client-certificate-data": base64.b64encode(Path(loader.cert_file).read_bytes()).decode(),
        "client-key-data": base64.b64encode(Path(loader.key_file).read_bytes()).decode(),
    }


if __name__ == "__main__":
    _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (ceiling, ceiling))  # the watcher's share suits no plugin
    print(json.dumps(log_in(*json.load(sys.stdin))))
