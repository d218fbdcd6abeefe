"""A small, synchronous Kubernetes client on plain dicts. Threads may share one."""

import base64
import json
import secrets
import ssl
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

import urllib3

from e2e.local.invariants import check_status
from e2e.local.manifests import AWS_CONTROL_PLANE_VERSION, FLUX_VERSIONS, Manifest, load
from e2e.local.wait import PATIENCE, wait_for

MERGE_PATCH = "application/merge-patch+json"
_RBAC = "rbac.authorization.k8s.io/v1"
# Any other kind is in "v1", unless it is given with its version, as in "policy/v1/PodDisruptionBudget".
_VERSIONS = FLUX_VERSIONS | {
    "AWSManagedControlPlane": AWS_CONTROL_PLANE_VERSION,
    "Cluster": "cluster.x-k8s.io/v1beta2",
    "CredentialGrant": "credhealer.io/v1alpha1",
    "CredentialHealth": "credhealer.io/v1alpha1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "Deployment": "apps/v1",
    "ReplicaSet": "apps/v1",
    "Job": "batch/v1",
    "Lease": "coordination.k8s.io/v1",
    **dict.fromkeys(("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"), _RBAC),
}


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


def path_of(kind: str, namespace: str | None = None, name: str = "", subresource: str = "") -> str:
    version, _, kind = kind.rpartition("/")
    version = version or _VERSIONS.get(kind, "v1")
    plural = kind.lower().removesuffix("y") + ("ies" if kind.endswith("y") else "s")
    root = "api" if version == "v1" else "apis"
    parts = (root, version, namespace and f"namespaces/{namespace}", plural, name, subresource)
    return "/" + "/".join(filter(None, parts))


def _path_to(manifest: Manifest, named: bool = True, subresource: str = "") -> str:
    kind, metadata = f"{manifest['apiVersion']}/{manifest['kind']}", manifest["metadata"]
    return path_of(kind, metadata.get("namespace"), metadata["name"] if named else "", subresource)


class Api:
    """Objects are named by (kind, namespace, name); the namespace is None for those that have none.

    `get`, `find` and `items` hold each CredentialHealth to the status invariants. To read one that
    was spoilt on purpose, use `request("GET", path_of(...))`.

    `create` and `apply` follow a Cluster that has a status with a write of that status, as Cluster API would.
    """

    def __init__(self, server: str, tls: ssl.SSLContext, token: str | None = None) -> None:
        self.server = server
        self._headers = {"User-Agent": "e2e"} | ({"Authorization": f"Bearer {token}"} if token else {})
        self._pool = urllib3.PoolManager(ssl_context=tls, maxsize=32, retries=False, timeout=PATIENCE)

    @classmethod
    def from_kubeconfig(cls, source: Path | bytes) -> Self:
        """For a kubeconfig whose current context has its CA and its token or certificate inline."""
        config = load(source if isinstance(source, bytes) else source.read_bytes())

        def entry(part: str, name: str) -> Any:
            return next(item[part] for item in config[f"{part}s"] if item["name"] == name)

        context = entry("context", config["current-context"])
        cluster, user = entry("cluster", context["cluster"]), entry("user", context["user"])
        tls = ssl.create_default_context(
            cadata=base64.b64decode(cluster["certificate-authority-data"]).decode()
        )
        if "client-key-data" in user:
            with tempfile.NamedTemporaryFile(buffering=0) as pair:
                for field in ("client-certificate-data", "client-key-data"):
                    pair.write(base64.b64decode(user[field]) + b"\n")
                tls.load_cert_chain(pair.name)
        return cls(cluster["server"], tls, user.get("token"))

    def request(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json", **query: Any
    ) -> Any:
        """Returns the answer: parsed if it is JSON, else as text."""
        response = self._pool.request(
            method,
            self.server + path + (f"?{urlencode(query)}" if query else ""),
            body=None if body is None else json.dumps(body).encode(),
            headers=self._headers | {"Content-Type": content_type},
        )
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        answer: Any = json.loads(response.data) if is_json else response.data.decode(errors="replace")
        if response.status >= 400:
            raise ApiError(response.status, f"{method} {path}: {answer['message'] if is_json else answer}")
        return answer

    def get(self, kind: str, namespace: str | None, name: str) -> Manifest:
        return _checked(self.request("GET", path_of(kind, namespace, name)))

    def find(self, kind: str, namespace: str | None, name: str) -> Manifest | None:
        try:
            return self.get(kind, namespace, name)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def items(self, kind: str, namespace: str | None = None, **query: Any) -> list[Manifest]:
        listed = self.request("GET", path_of(kind, namespace), **query)
        type_ = {"apiVersion": listed["apiVersion"], "kind": listed["kind"].removesuffix("List")}
        return [_checked(type_ | item) for item in listed["items"]]

    def create(self, manifest: Manifest, **query: Any) -> Manifest:
        created = dict(self.request("POST", _path_to(manifest, named=False), manifest, **query))
        return created if "dryRun" in query else self._with_cluster_status(manifest, created)

    def update(self, manifest: Manifest, subresource: str = "", **query: Any) -> Manifest:
        return dict(self.request("PUT", _path_to(manifest, subresource=subresource), manifest, **query))

    def patch(
        self,
        kind: str,
        namespace: str | None,
        name: str,
        patch: Any,
        subresource: str = "",
        content_type: str = MERGE_PATCH,
    ) -> Manifest:
        return dict(self.request("PATCH", path_of(kind, namespace, name, subresource), patch, content_type))

    def apply(self, manifest: Manifest, manager: str = "e2e", force: bool = False, **query: Any) -> Manifest:
        """Server-side apply."""
        path, content_type = _path_to(manifest), "application/apply-patch+yaml"
        applied = dict(
            self.request("PATCH", path, manifest, content_type, fieldManager=manager, force=force, **query)
        )
        return self._with_cluster_status(manifest, applied)

    def delete(self, kind: str, namespace: str | None, name: str, **query: Any) -> None:
        self.request("DELETE", path_of(kind, namespace, name), **query)

    def new_namespace(self, name: str | None = None) -> str:
        name = name or f"test-{secrets.token_hex(4)}"
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        return name

    def install_crds(self, crds: Iterable[Manifest]) -> None:
        """Returns when discovery lists them and they are served."""
        specs = [self.apply(crd, force=True)["spec"] for crd in crds]
        wait_for(lambda: all(map(self._serves, specs)), "the CRDs to be served")

    def _with_cluster_status(self, wanted: Manifest, written: Manifest) -> Manifest:
        if wanted["kind"] != "Cluster" or "status" not in wanted:
            return written
        path = _path_to(wanted, subresource="status")
        return dict(self.request("PATCH", path, {"status": wanted["status"]}, MERGE_PATCH))

    def _serves(self, spec: Manifest) -> bool:
        plural = spec["names"]["plural"]
        try:
            for version in (each for each in spec["versions"] if each["served"]):
                path = f"/apis/{spec['group']}/{version['name']}"
                if all(found["name"] != plural for found in self.request("GET", path)["resources"]):
                    return False
                self.request("GET", f"{path}/{plural}")
        except ApiError:
            return False
        return any(group["name"] == spec["group"] for group in self.request("GET", "/apis")["groups"])


def _checked(manifest: Manifest) -> Manifest:
    if manifest["kind"] == "CredentialHealth":
        check_status(manifest)
    return manifest
