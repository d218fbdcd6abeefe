"""The real AWS provider, with moto in the place of AWS."""

import json
import sys
from collections.abc import Sequence

from e2e import ROOT
from e2e.local.eks import SESSION_KEY
from e2e.local.manifests import encode
from e2e.local.plane import ControlPlane
from e2e.local.process import Process, free_port
from e2e.stack import upstream
from e2e.stack.fleet import CONTROL_PLANE, INFRASTRUCTURE, REGION, ROLE_IDENTITY, EksCluster, workload
from e2e.stack.site import Site
from e2e.tools import tool

_CNI = "aws-node"
_PROVISIONING_PATIENCE = 400


class Aws:
    def __init__(self, site: Site, clusters: Sequence[EksCluster]) -> None:
        self._site, self._clusters = site, clusters
        self._workloads = {cluster.workload for cluster in clusters}
        self._port = free_port()
        self._moto = self._start_moto()
        crds = upstream.crds("aws-provider")
        for crd in crds:
            crd["metadata"]["labels"] = {"cluster.x-k8s.io/v1beta1": "v1beta2"}  # its contract
            crd["spec"]["versions"] = [version for version in crd["spec"]["versions"] if version["storage"]]
        site.api.install_crds(crds)
        self.account = site.plane.account(site.api.new_namespace("capa-system"), "provider")

    def provision(self) -> None:
        """Has a provider make all the clusters, and stops it."""
        identity = {
            "apiVersion": f"{INFRASTRUCTURE}/v1beta2",
            "kind": "AWSClusterControllerIdentity",
            "metadata": {"name": "default"},
            "spec": {"allowedNamespaces": {}},
        }
        self._site.api.create(identity)
        for plane in self._workloads:
            plane.api.create(workload("DaemonSet", "kube-system", _CNI, _CNI))
        for cluster in self._clusters:
            self._site.api.new_namespace(cluster.namespace)
            for manifest in cluster.manifests():
                self._site.api.create(manifest)
        self._moto.wait_for(lambda: "Running on" in self._moto.log, "it listened")
        with self._start("first") as provider:
            provider.wait_for(
                lambda: all(map(self._is_ready, self._clusters)), "the clusters", _PROVISIONING_PATIENCE
            )

    def start_provider(self) -> Process:
        """For all clusters, and with its defaults."""
        return self._start("default")

    def start_quick_provider(self, namespace: str, sync_period: int, lifetime: int) -> Process:
        """For the clusters of one namespace. Its tokens are accepted for `lifetime` seconds."""
        for plane in self._workloads:
            plane.tokens.lifetimes[_access_key(namespace)] = lifetime
        return self._start(namespace, f"--namespace={namespace}", f"--sync-period={sync_period}s")

    def shorten_sessions(self, cluster: EksCluster, seconds: int) -> None:
        """For a cluster with `has_role`. It takes effect with the next provider that is started."""
        kind, patch = (
            f"{INFRASTRUCTURE}/v1beta2/{ROLE_IDENTITY}",
            {"spec": {"sessionName": f"lasts-{seconds}"}},
        )
        self._site.api.patch(kind, None, cluster.name, patch)

    def refused_updates(self, cluster: EksCluster) -> int:
        """How often the provider's update of the Secret met a conflict."""
        writes = self._site.plane.writes(self.account.user, cluster.namespace)
        return sum((write.name, write.code) == (cluster.secret_name, 409) for write in writes)

    def _start(self, name: str, *flags: str) -> Process:
        environment = {
            "KUBECONFIG": str(self.account.kubeconfig),
            "AWS_ACCESS_KEY_ID": _access_key(name),
            "AWS_SECRET_ACCESS_KEY": "made-up",
            "AWS_REGION": REGION,
            "AWS_ENDPOINT_URL": f"https://127.0.0.1:{self._port}",
            "AWS_CA_BUNDLE": str(self._site.tls / "ca.crt"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        }
        command = [
            str(tool("aws-provider")),
            "--feature-gates=EKSEnableIAM=true,MachinePool=false,ExternalResourceGC=false",
            "--wait-infra-period=3s",
            f"--webhook-port={free_port()}",
            f"--webhook-cert-dir={self._site.tls}",
            "--health-addr=0",
            "--diagnostics-address=0",
            *flags,
        ]
        return self._site.run_without_token_files(f"provider-{name}", command, environment)

    def _start_moto(self) -> Process:
        settings = {
            "port": self._port,
            "certificate": str(self._site.tls / "tls.crt"),
            "key": str(self._site.tls / "tls.key"),
            "ca_data": encode(self._site.authority.certificate),
            "session_key": SESSION_KEY,
            "endpoints": {cluster.name: cluster.workload.server for cluster in self._clusters},
        }
        # With -P, the modules beside it do not hide those of the standard library.
        command = [sys.executable, "-P", str(ROOT / "e2e/stack/moto_server.py"), json.dumps(settings)]
        environment = {"MOTO_IAM_LOAD_MANAGED_POLICIES": "true", "MOTO_EC2_LOAD_DEFAULT_AMIS": "false"}
        return self._site.run("moto", command, environment)

    def _is_ready(self, cluster: EksCluster) -> bool:
        kind = f"{CONTROL_PLANE}/v1beta2/AWSManagedControlPlane"
        status = self._site.api.get(kind, cluster.namespace, cluster.control_plane).get("status", {})
        met = {found["type"] for found in status.get("conditions", ()) if found["status"] == "True"}
        return "IAMAuthenticatorConfigured" in met  # the last step of a reconcile


def make_provider_fail(plane: ControlPlane) -> None:
    """From now on each reconcile of a cluster there writes a new token, fails, and is tried again."""
    plane.api.delete("apps/v1/DaemonSet", "kube-system", _CNI)


def _access_key(provider: str) -> str:
    return f"MADEUP{provider.upper()}"
