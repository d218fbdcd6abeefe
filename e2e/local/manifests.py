"""Builders of kubeconfigs, Secrets, Clusters and Flux objects, and their projects' own CRDs."""

import base64
import uuid
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import yaml

from e2e import ROOT
from e2e.tools import module_folder

Manifest = dict[str, Any]

CLUSTER_GROUP = "cluster.x-k8s.io"
CLUSTER_LABEL = f"{CLUSTER_GROUP}/cluster-name"
AWS_CONTROL_PLANE_VERSION = f"controlplane.{CLUSTER_GROUP}/v1beta2"
CONTROL_PLANE_VERSIONS = {
    "AzureASOManagedControlPlane": "infrastructure.cluster.x-k8s.io/v1beta1",
    "AWSManagedControlPlane": AWS_CONTROL_PLANE_VERSION,
    "GCPManagedControlPlane": f"infrastructure.{CLUSTER_GROUP}/v1beta1",
}
FLUX_VERSIONS = {
    "Kustomization": "kustomize.toolkit.fluxcd.io/v1",
    "HelmRelease": "helm.toolkit.fluxcd.io/v2",
}


def encode(value: bytes | str) -> str:
    return base64.b64encode(value.encode() if isinstance(value, str) else value).decode()


def dump(document: Manifest) -> bytes:
    """YAML as client-go writes it: sorted keys, block style and no folded lines."""
    return yaml.dump(document, Dumper=yaml.CSafeDumper, width=2**30).encode()


def load(text: bytes | str) -> Manifest:
    document: Manifest = yaml.load(text, Loader=yaml.CSafeLoader)
    return document


def kubeconfig(
    server: str,
    ca: bytes | None,
    user: Manifest | str,
    name: str = "test",
    namespace: str | None = None,
    cluster: Manifest | None = None,
) -> bytes:
    """`user` is a token or the user's fields; `cluster` holds further fields, such as proxy-url."""
    context, user_name = f"{name}-admin@{name}", f"{name}-admin"
    endpoint = {"server": server} | ({"certificate-authority-data": encode(ca)} if ca else {})
    pair = {"cluster": name, "user": user_name} | ({"namespace": namespace} if namespace else {})
    return dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": endpoint | (cluster or {})}],
            "contexts": [{"name": context, "context": pair}],
            "current-context": context,
            "preferences": {},
            "users": [{"name": user_name, "user": {"token": user} if isinstance(user, str) else user}],
        }
    )


def certificate_user(pair: tuple[bytes, bytes]) -> Manifest:
    return {"client-certificate-data": encode(pair[0]), "client-key-data": encode(pair[1])}


def secret(namespace: str, name: str, data: Mapping[str, bytes | str], **metadata: Any) -> Manifest:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": namespace, "name": name, **metadata},
        "data": {key: encode(value) for key, value in data.items()},
    }


def cluster_secret(
    namespace: str, cluster_name: str, value: bytes | str | Mapping[str, bytes | str], **metadata: Any
) -> Manifest:
    """`<cluster_name>-kubeconfig` with its label. `value` is the kubeconfig, or all the data."""
    metadata["labels"] = {CLUSTER_LABEL: cluster_name, **metadata.get("labels", {})}
    data = value if isinstance(value, Mapping) else {"value": value}
    manifest = secret(namespace, f"{cluster_name}-kubeconfig", data, **metadata)
    return manifest | {"type": f"{CLUSTER_GROUP}/secret"}


def secret_value(manifest: Manifest, key: str = "value") -> bytes:
    return base64.b64decode(manifest["data"][key])


def user_of(raw: bytes) -> Manifest:
    """The fields of the first user of a kubeconfig."""
    user: Manifest = load(raw)["users"][0]["user"]
    return user


def control_plane_owner(cluster_name: str, kind: str = "AWSManagedControlPlane", uid: str = "") -> Manifest:
    """The ownerReference that a provider puts on a Cluster's Secrets."""
    return {
        "apiVersion": CONTROL_PLANE_VERSIONS[kind],
        "kind": kind,
        "name": f"{cluster_name}-control-plane",
        "uid": uid or str(uuid.uuid4()),
        "controller": True,
        "blockOwnerDeletion": True,
    }


def cluster(
    namespace: str,
    name: str,
    server: str | None = None,
    version: str = "v1beta2",
    provisioned: bool = True,
    paused: bool = False,
    control_plane: Manifest | None = None,
    **metadata: Any,
) -> Manifest:
    """`control_plane` is an ownerReference to it, as the Cluster's Secret has."""
    owner = control_plane or control_plane_owner(name)
    reference = {"kind": owner["kind"], "name": owner["name"]}
    if version == "v1beta1":
        reference["apiVersion"] = owner["apiVersion"]
    else:
        reference["apiGroup"] = owner["apiVersion"].rpartition("/")[0]
    spec: Manifest = {"paused": paused, "controlPlaneRef": reference}
    if server:
        address = urlsplit(server)
        spec["controlPlaneEndpoint"] = {"host": address.hostname, "port": address.port or 443}
    status: Manifest = {"phase": "Provisioned" if provisioned else "Provisioning"}
    if version == "v1beta1":
        status |= {"infrastructureReady": provisioned, "controlPlaneReady": provisioned}
    else:
        steps = ("infrastructureProvisioned", "controlPlaneInitialized")
        status["initialization"] = dict.fromkeys(steps, provisioned)
    return {
        "apiVersion": f"{CLUSTER_GROUP}/{version}",
        "kind": "Cluster",
        "metadata": {"namespace": namespace, "name": name, **metadata},
        "spec": spec,
        "status": status,
    }


def aws_control_plane(namespace: str, name: str, **metadata: Any) -> Manifest:
    return {
        "apiVersion": AWS_CONTROL_PLANE_VERSION,
        "kind": "AWSManagedControlPlane",
        "metadata": {"namespace": namespace, "name": name, **metadata},
        "spec": {"region": "eu-west-1"},
    }


def flux_object(
    namespace: str, name: str, secret_name: str, kind: str = "Kustomization", key: str | None = None
) -> Manifest:
    reference = {"name": secret_name} | ({"key": key} if key else {})
    source = {"kind": "OCIRepository", "name": name}
    required = {"prune": True, "sourceRef": source} if kind == "Kustomization" else {"chartRef": source}
    return {
        "apiVersion": FLUX_VERSIONS[kind],
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"interval": "10m", "kubeConfig": {"secretRef": reference}, **required},
    }


def _published_crd(module: str, required_by: str, path: str) -> Manifest:
    return load((module_folder(module, required_by) / path).read_bytes())


def cluster_crd(versions: Sequence[str] = ("v1beta1", "v1beta2")) -> Manifest:
    """Serves those versions and stores the last.

    No webhook converts here, so an object keeps all its fields only in the version that is stored.
    """
    path = "core/config/crd/bases/cluster.x-k8s.io_clusters.yaml"
    crd = _published_crd("sigs.k8s.io/cluster-api", "cluster-api", path)
    for version in crd["spec"]["versions"]:
        version |= {"served": version["name"] in versions, "storage": version["name"] == versions[-1]}
    return crd


def flux_crds() -> list[Manifest]:
    files = {
        "kustomize-controller": "kustomize.toolkit.fluxcd.io_kustomizations.yaml",
        "helm-controller": "helm.toolkit.fluxcd.io_helmreleases.yaml",
    }
    return [
        _published_crd(f"github.com/fluxcd/{controller}", controller, f"config/crd/bases/{file}")
        for controller, file in files.items()
    ]


def aws_control_plane_crd() -> Manifest:
    path = "config/crd/bases/controlplane.cluster.x-k8s.io_awsmanagedcontrolplanes.yaml"
    return _published_crd("sigs.k8s.io/cluster-api-provider-aws/v2", "aws-provider", path)


def credhealer_crds() -> list[Manifest]:
    return [load(path.read_bytes()) for path in sorted((ROOT / "crds").glob("*.yaml"))]


def all_crds() -> list[Manifest]:
    return [*credhealer_crds(), cluster_crd(), *flux_crds()]
