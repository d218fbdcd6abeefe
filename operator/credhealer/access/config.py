"""Finds the cluster: a flag, $KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount."""

import os

from credhealer.core.goyaml.tree import documents
from credhealer.core.kubeconfig import FILE_LIMITS, Fields, UnreadableKubeconfig
from credhealer.core.kubeconfig.schema import normalise
from credhealer.errors import CannotRun

_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class NoAccess(CannotRun):
    """There is no usable kubeconfig or ServiceAccount."""


def find(kubeconfig: str | None, context_name: str | None) -> tuple[Fields, Fields, str]:
    """Returns the cluster, the user and the namespace to connect with. Raises NoAccess.

    When several kubeconfig files define the same name, the first one wins, as in kubectl.
    """
    named = kubeconfig or os.environ.get("KUBECONFIG")
    listed = [named] if named and os.path.exists(named) else (named or "~/.kube/config").split(os.pathsep)
    paths = [p for p in map(os.path.expanduser, listed) if os.path.exists(p) and not os.path.isdir(p)]
    merged: Fields = {"clusters": {}, "users": {}, "contexts": {}}
    for config in map(_parse, paths):
        context_name = context_name or config.get("current-context")
        merged = {kind: config.get(kind, {}) | earlier for kind, earlier in merged.items()}
    if not (kubeconfig or merged["contexts"]) and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _in_cluster()
    if named and not paths:
        raise NoAccess(f"The kubeconfig {named!r} does not exist: correct --kubeconfig or KUBECONFIG.")
    if not paths:
        raise NoAccess("No cluster is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod.")
    context = merged["contexts"].get(context_name, {})
    cluster = merged["clusters"].get(context.get("cluster"), {})
    if "server" not in cluster:
        wanted = f"context {context_name!r}" if context_name else "current context"
        where = os.pathsep.join(paths)
        raise NoAccess(f"The kubeconfig {where!r} has no {wanted} with a server: choose one with --context.")
    return cluster, merged["users"].get(context.get("user"), {}), context.get("namespace", "default")


def _parse(path: str) -> Fields:
    try:
        document = next(documents(read(path), FILE_LIMITS), None)
        if document is None or document.root is None:
            return {}
        config = normalise(document.root)
    except UnreadableKubeconfig:
        raise NoAccess(
            f"The kubeconfig {path!r} is malformed: run `credhealer check` on it to see why."
        ) from None
    folder = os.path.dirname(os.path.abspath(path))
    for fields in (*config.get("clusters", {}).values(), *config.get("users", {}).values()):
        fields |= {key: os.path.join(folder, fields[key]) for key in _PATH_FIELDS if key in fields}
        if "exec" in fields and os.path.dirname(fields["exec"]["command"]):
            fields["exec"]["command"] = os.path.join(folder, fields["exec"]["command"])
    for entry in filter(None, document.root.get("clusters") or ()):
        if extensions := (entry.get("cluster") or {}).get("extensions"):  # one may be for an exec plugin
            config["clusters"][entry.get("name") or ""]["extensions"] = extensions
    return config


def _in_cluster() -> tuple[Fields, Fields, str]:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    if not os.path.exists(f"{_SERVICE_ACCOUNT}/token"):
        raise NoAccess("The pod has no ServiceAccount token: set automountServiceAccountToken to true.")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": f"{_SERVICE_ACCOUNT}/ca.crt"}
    namespace = read(f"{_SERVICE_ACCOUNT}/namespace").decode().strip()
    return cluster, {"tokenFile": f"{_SERVICE_ACCOUNT}/token"}, namespace


def read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise NoAccess(f"The file {path!r} cannot be read ({error.strerror}): check its path.") from None
