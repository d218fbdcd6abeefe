"""The Go program that runs Cluster API's ClusterCache, deployed as Cluster API deploys its controllers."""

import json
from collections.abc import Sequence

from e2e.cluster import CLIENTS_IMAGE, pods
from e2e.local.api import Api
from e2e.local.manifests import CLUSTER_GROUP, Manifest
from e2e.local.provider import Provider
from e2e.local.wait import wait_for

AGENT = "credhealer-agent"
ACCOUNT = "capi-manager"
PORT = 9440
PROVIDER_LABEL = f"{CLUSTER_GROUP}/provider"
_RBAC = "rbac.authorization.k8s.io"
_READ = ["get", "list", "watch"]
_WRITE = [*_READ, "create", "update", "patch", "delete"]


class Consumer:
    """It serves the Clusters of `namespaces`, but like Cluster API it may read every Secret."""

    def __init__(
        self, api: Api, namespace: str, name: str, namespaces: Sequence[str], elects_leader: bool = False
    ) -> None:
        self.api, self.namespace, self.name = api, namespace, name
        self._labels = {PROVIDER_LABEL: "cluster-api", "control-plane": name}
        self._args = [f"--listen=:{PORT}", *(f"--namespace={served}" for served in namespaces)]
        self._args += ["--leader-elect"] if elects_leader else []
        for manifest in _access(namespace):
            api.apply(manifest)
        self.create()

    @property
    def reference(self) -> Manifest:
        """As the chart's values name it."""
        return {"namespace": self.namespace, "name": self.name}

    def create(self) -> None:
        """Creates the Deployment. `written` is then its spec as its owner wrote it, with defaults."""
        manager = {
            "name": "manager",
            "image": CLIENTS_IMAGE,
            "command": ["/capiconsumer"],
            "args": self._args,
            "ports": [{"name": "healthz", "containerPort": PORT}],
            "readinessProbe": {
                "httpGet": {"path": "/readyz", "port": "healthz"},
                "periodSeconds": 2,
                "timeoutSeconds": 30,  # a busy machine must not look like an unready pod
            },
            "securityContext": pods.RESTRICTED_CONTAINER,
        }
        pod = {
            "serviceAccountName": ACCOUNT,
            "terminationGracePeriodSeconds": 10,
            "securityContext": pods.RESTRICTED_POD,
            "containers": [manager],
        }
        deployment = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": self.reference | {"labels": self._labels},
            "spec": {
                "replicas": 1,
                "selector": {"matchLabels": self._labels},
                "template": {"metadata": {"labels": self._labels}, "spec": pod},
            },
        }
        self.written: Manifest = self.api.create(deployment, fieldManager="clusterctl")["spec"]

    def deployment(self) -> Manifest:
        return self.api.get("Deployment", self.namespace, self.name)

    def annotation(self, name: str) -> str | None:
        annotations: dict[str, str] = self.deployment()["metadata"].get("annotations", {})
        return annotations.get(f"credhealer.io/{name}")

    def pods(self) -> list[Manifest]:
        return pods.selected(self.api, self.namespace, self._labels)

    def wait_for_pod(self, wired: bool) -> Manifest:
        """Returns the one pod, once a rollout with or without the agent is complete."""

        def settled() -> Manifest | None:
            found = self.pods() if pods.rolled_out(self.deployment()) else []
            if len(found) != 1 or not pods.is_ready(found[0]):
                return None
            names = [container["name"] for container in found[0]["spec"]["containers"]]
            return found[0] if (AGENT in names) == wired else None

        return wait_for(
            settled, f"{self.name} to run {'with' if wired else 'without'} the agent", pods.ROLLOUT
        )

    def counts(self, provider: Provider) -> Manifest:
        """What the pod says of that Cluster: connected, linked, connects, disconnects."""
        (pod,) = self.pods()
        clusters = json.loads(pods.fetch(self.api, pod, PORT, "/counts"))["clusters"]
        return dict(clusters.get(f"{provider.namespace}/{provider.name}", {}))

    def wait_for_connection(self, provider: Provider) -> Manifest:
        def listed() -> Manifest | None:
            counts = self.counts(provider)
            return counts if counts.get("connected") and counts["listings"] else None

        return wait_for(listed, f"{self.name} to connect to {provider.name}")

    def history(self, provider: Provider) -> list[str]:
        """Each "plain" or "linked" connection to that Cluster, and each "disconnected", in order."""
        (pod,) = self.pods()
        return [
            line["event"] if line["event"] == "disconnected" else "linked" if line["linked"] else "plain"
            for line in pods.json_lines(pods.log(self.api, pod, "manager"))
            if line["cluster"] == f"{provider.namespace}/{provider.name}" and line["event"] != "listed"
        ]

    def assert_untouched(self) -> None:
        deployment = self.deployment()
        assert deployment["spec"] == self.written
        assert "credhealer" not in json.dumps(deployment["metadata"])


def _access(namespace: str) -> list[Manifest]:
    """The part of Cluster API's rights that concerns its cache and the agent."""
    everywhere = [
        {"apiGroups": [""], "resources": ["secrets"], "verbs": _WRITE},
        {"apiGroups": [CLUSTER_GROUP], "resources": ["clusters"], "verbs": _READ},
    ]
    at_home = [{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": _WRITE}]
    account = {"namespace": namespace, "name": ACCOUNT}
    manifests: list[Manifest] = [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}]
    for kind, metadata, rules in (
        ("ClusterRole", {"name": f"{namespace}-manager-role"}, everywhere),
        ("Role", {"namespace": namespace, "name": "capi-leader-election-role"}, at_home),
    ):
        common = {"apiVersion": f"{_RBAC}/v1", "metadata": metadata}
        role = {"apiGroup": _RBAC, "kind": kind, "name": metadata["name"]}
        binding = {"roleRef": role, "subjects": [{"kind": "ServiceAccount", **account}]}
        manifests += [common | {"kind": kind, "rules": rules}, common | {"kind": f"{kind}Binding"} | binding]
    return manifests
