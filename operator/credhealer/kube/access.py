"""Finds the cluster as kubectl does: a flag, $KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount."""

import logging
import os
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.config import incluster_config, kube_config
from kubernetes.aio.config.config_exception import ConfigException

from credhealer.kube.errors import AccessError

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")

# The loader logs a failing plugin's output, which may hold a token.
logging.getLogger(kube_config.__name__).disabled = True


class Access(NamedTuple):
    configuration: Any
    namespace: str

    @property
    def authorization(self) -> str | None:
        header: str | None = self.configuration.api_key.get("BearerToken")
        return header.strip() if header else None


async def load_access(kubeconfig: str | None, context: str | None) -> Access:
    named = kubeconfig or os.environ.get("KUBECONFIG")
    candidates = (named or "~/.kube/config").split(os.pathsep)
    files = [path for path in map(os.path.expanduser, candidates) if os.path.isfile(path)]
    if files:
        access = await _from_files(files, context)
    elif "KUBERNETES_SERVICE_HOST" in os.environ and not kubeconfig:
        access = _from_service_account()
    elif named:
        raise AccessError(f"The kubeconfig {named!r} does not exist: correct --kubeconfig or KUBECONFIG.")
    else:
        raise AccessError("No cluster is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod.")
    access.configuration.proxy = access.configuration.proxy or _ambient_proxy(access.configuration.host)
    return access


def discard_key_files() -> None:
    """The loader copies inline keys to temporary files until exit, and a kill would leave them there."""
    kube_config._cleanup_temp_files()


async def _from_files(files: list[str], context: str | None) -> Access:
    configuration = Configuration()
    where = os.pathsep.join(files)
    try:
        merged = kube_config.KubeConfigMerger(where)
        # In kubectl the first file that names a current context wins; in this library the last does.
        chosen = (merged.config_files[path].get("current-context") for path in files)
        context = context or next(filter(None, chosen), None)
        if context not in [entry["name"] for entry in merged.config.value["contexts"]]:
            wanted = f"context {context!r}" if context else "current context"
            raise AccessError(f"The kubeconfig {where!r} has no {wanted}: choose one with --context.")
        loader = kube_config.KubeConfigLoader(merged.config, context, config_base_path=None)
        await loader.load_and_set(configuration)
    except AccessError:
        raise
    except Exception:  # The loader raises many kinds, and their text may quote the file.
        raise AccessError(
            f"The kubeconfig {where!r} cannot be used: run `credhealer check` on it to see why."
        ) from None
    return Access(configuration, loader.current_context["context"].get("namespace") or "default")


def _from_service_account() -> Access:
    configuration = Configuration()
    try:
        incluster_config.load_incluster_config(client_configuration=configuration)
        return Access(configuration, _POD_NAMESPACE.read_text().strip())
    except (OSError, ConfigException):
        raise AccessError(
            "The pod's ServiceAccount token cannot be read: set automountServiceAccountToken to true."
        ) from None


def _ambient_proxy(server: str) -> str | None:
    """Looked up once, here: aiohttp would look for every request, on a thread."""
    address = urlsplit(server)
    host = address.hostname or ""
    if host in ("localhost", "::1") or host.startswith("127.") or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(address.scheme)
