"""EKS clusters, as the objects from which the AWS provider makes them."""

from dataclasses import dataclass

from e2e.local.manifests import Manifest
from e2e.local.plane import ControlPlane
from e2e.local.provider import Provider

REGION = "eu-west-1"
INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io"
CONTROL_PLANE = "controlplane.cluster.x-k8s.io"
ROLE_IDENTITY = "AWSClusterRoleIdentity"
_CONTROLLER_IDENTITY = {"kind": "AWSClusterControllerIdentity", "name": "default"}


@dataclass(frozen=True)
class EksCluster:
    namespace: str
    name: str  # unique in the stack, as it is also the name in EKS
    workload: ControlPlane
    link: str | None = None  # the annotation credhealer.io/link
    has_role: bool = False  # the provider assumes an IAM role for it
    has_agent: bool = True  # and so gets a link, unless it opts out

    @property
    def secret_name(self) -> str:
        return f"{self.name}-kubeconfig"

    @property
    def control_plane(self) -> str:
        return f"{self.name}-control-plane"

    def manifests(self) -> list[Manifest]:
        control_plane = {
            "eksClusterName": self.name,
            "region": REGION,
            "version": "v1.34",
            "identityRef": {"kind": ROLE_IDENTITY, "name": self.name}
            if self.has_role
            else _CONTROLLER_IDENTITY,
            "network": {"vpc": {"availabilityZoneUsageLimit": 2}},
        }
        spec = {
            "infrastructureRef": {"apiGroup": INFRASTRUCTURE, "kind": "AWSManagedCluster", "name": self.name},
            "controlPlaneRef": {
                "apiGroup": CONTROL_PLANE,
                "kind": "AWSManagedControlPlane",
                "name": self.control_plane,
            },
        }
        cluster = self._object("cluster.x-k8s.io", "Cluster", spec)
        if self.link:
            cluster["metadata"]["annotations"] = {"credhealer.io/link": self.link}
        # It has Cluster API watch the workload cluster's Nodes.
        health_check = {"clusterName": self.name, "selector": {"matchLabels": {"pool": "workers"}}}
        role = {
            "roleARN": f"arn:aws:iam::123456789012:role/{self.name}",
            "sessionName": "provisioning",
            "allowedNamespaces": {},
            "sourceIdentityRef": _CONTROLLER_IDENTITY,
        }
        identity = self._object(INFRASTRUCTURE, ROLE_IDENTITY, role) | {"metadata": {"name": self.name}}
        return [
            *[identity] * self.has_role,
            self._object(INFRASTRUCTURE, "AWSManagedCluster", {}),
            self._object(CONTROL_PLANE, "AWSManagedControlPlane", control_plane, self.control_plane),
            cluster,
            self._object("cluster.x-k8s.io", "MachineHealthCheck", health_check),
        ]

    def _object(self, group: str, kind: str, spec: Manifest, name: str = "") -> Manifest:
        metadata = {"namespace": self.namespace, "name": name or self.name}
        return {"apiVersion": f"{group}/v1beta2", "kind": kind, "metadata": metadata, "spec": spec}


# A Provider is a cluster whose Secret a stand-in keeps.
AnyCluster = EksCluster | Provider


def workload(kind: str, namespace: str, name: str, container: str, version: int | str = 1) -> Manifest:
    """A Deployment or a DaemonSet. Nothing here runs its pods."""
    pod = {"containers": [{"name": container, "image": f"registry.example.test/{name}:{version}"}]}
    labels = {"app": name}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }
