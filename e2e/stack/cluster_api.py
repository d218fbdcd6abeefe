"""Cluster API's whole manager, with its CRDs and webhooks."""

import json
from collections import Counter

import urllib3

from e2e.local.manifests import CLUSTER_GROUP, Manifest, encode
from e2e.local.process import Process, free_port
from e2e.stack import upstream
from e2e.stack.fleet import AnyCluster, workload
from e2e.stack.site import Site


class Manager:
    """With a `namespace`, a further one for its Clusters, which alone sees the private token folders."""

    def __init__(self, site: Site, namespace: str = "") -> None:
        self._site, self._namespace, self._starts = site, namespace, 0
        self._webhook_port, self._health = free_port(), f"127.0.0.1:{free_port()}"
        self._account = site.plane.account(site.api.new_namespace("capi-system"), f"manager{namespace}")

    def start(self) -> None:
        """Each start has a new log, so the counts begin again."""
        self._starts += 1
        site, name = self._site, f"cluster-api-{self._namespace or 'all'}-{self._starts}"
        command = [
            str(site.release.manager),
            f"--kubeconfig={self._account.kubeconfig}",
            f"--namespace={self._namespace}",
            f"--webhook-port={self._webhook_port}",
            f"--webhook-cert-dir={site.tls}",
            f"--health-addr={self._health}",
            "--diagnostics-address=0",
            "--logging-format=json",
        ]
        self.process: Process = (
            site.run(name, command)
            if self._namespace
            else site.run_without_token_files(name, command, {}, site.private_token_root)
        )
        self.process.wait_for(self._is_ready, "it was ready")

    def connects(self, cluster: AnyCluster) -> int:
        return self.logged("Connected")[cluster.name]

    def disconnects(self, cluster: AnyCluster) -> int:
        return self.logged("Disconnected")[cluster.name]

    def logged(self, message: str) -> Counter[str]:
        """How often, by the cluster's name."""
        return Counter(entry["Cluster"]["name"] for entry in self._entries(message))

    def times_of(self, message: str, cluster: AnyCluster) -> list[float]:
        return [one["ts"] / 1000 for one in self._entries(message) if one["Cluster"]["name"] == cluster.name]

    def _entries(self, message: str) -> list[Manifest]:
        return [
            json.loads(line) for line in self.process.log.split("\n")[:-1] if f'"msg":"{message}"' in line
        ]

    def _is_ready(self) -> bool:
        try:
            return urllib3.request("GET", f"http://{self._health}/readyz", retries=False).status == 200
        except urllib3.exceptions.HTTPError:
            return False


class ClusterApi(Manager):
    """The first manager, which serves every namespace and the webhooks."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        manifests = upstream.documents(site.plane.kubectl("kustomize", str(site.release.config)))
        crds = [found for found in manifests if found["kind"] == "CustomResourceDefinition"]
        for crd in crds:
            if webhook := crd["spec"].get("conversion", {}).get("webhook"):
                self._point_at_loopback(webhook)
        site.api.install_crds(crds)
        for configuration in (found for found in manifests if found["kind"].endswith("WebhookConfiguration")):
            for webhook in configuration["webhooks"]:
                self._point_at_loopback(webhook)
            site.api.apply(configuration)
        self._declare("capi-controller-manager", "cluster-api", site.release.version)
        self._declare("capz-controller-manager", "infrastructure-azure", "v1.28.1")  # which `Applier` plays

    def _declare(self, name: str, provider: str, version: str) -> None:
        """Creates the Deployment from which credhealer reads a version. Its agent is a process too."""
        deployment = workload("Deployment", "capi-system", name, "manager", version)
        deployment["metadata"]["labels"] = {f"{CLUSTER_GROUP}/provider": provider}
        pod = deployment["spec"]["template"]["spec"]
        pod["containers"].append({"name": "credhealer-agent", "image": "credhealer"})
        pod["serviceAccountName"] = self._account.user.rpartition(":")[2]
        self._site.api.create(deployment)

    def _point_at_loopback(self, webhook: Manifest) -> None:
        url = f"https://127.0.0.1:{self._webhook_port}{webhook['clientConfig']['service']['path']}"
        webhook["clientConfig"] = {"url": url, "caBundle": encode(self._site.authority.certificate)}
