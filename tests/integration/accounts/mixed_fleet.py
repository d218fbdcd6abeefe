"""A fleet with a cluster in each state of healing, and two grants that cover two of them."""

import json
import subprocess

from credhealer.remedies.token_file.usage.reads import digest, encode
from e2e.local import manifests
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for
from tests import samples
from tests.integration.rig import LINK
from tests.integration.workloads import CORE, IMAGE, pod_of

ISSUED = {"tokens": "issued"}


class MixedFleet:
    """Call `settle` once an operator runs with `flags`.

    prod and silent have issued tokens and the grants, but Cluster API has never reported on silent.
    """

    def __init__(self, fleet):
        self.fleet, self.site, self.argocd = fleet, fleet.site, fleet.new_namespace()
        site = self.site
        self.prod = fleet.cluster(name="prod", labels=ISSUED)
        # Argo CD takes only one Secret for each server.
        self.silent = fleet.cluster(name="silent", labels=ISSUED, at=fleet.proxy())
        self.filed, self.opted_out = fleet.cluster(name="filed"), fleet.cluster(name="opted-out")
        site.annotate("Cluster", self.opted_out.name, LINK, "never")
        for provider in (self.prod, self.silent):  # a Secret that Flux reads gets no token file
            site.api.create(manifests.flux_object(site.namespace, provider.name, provider.secret_name))
            site.cleanup.callback(site.delete, "Kustomization", provider.name)
        for provider in (self.prod, self.filed, self.opted_out):
            provider.report_connection("True")
        self.filed.style = "gcp"  # which keeps the link through a rotation
        certificate = samples.kubeconfig(samples.certificate_user(), server=self.prod.server)
        site.api.create(manifests.cluster_secret(site.namespace, "kubeadm", certificate))
        site.api.create(manifests.cluster(site.namespace, "kubeadm", self.prod.server))
        site.api.create(manifests.cluster(site.namespace, "new", provisioned=False))
        self.flags = ("--issue-selector=tokens=issued", site.name_cluster_api(), f"--agent-image={IMAGE}")
        self._pod = site.api.create(pod_of(site.get("Deployment", CORE), "capi"))
        site.lease(pod=self._pod, reads=encode(200, []))
        for kind, name in (("Deployment", CORE), ("Pod", "capi"), ("Lease", "agent")):
            site.cleanup.callback(site.delete, kind, name)
        fleet.grant("flux", ISSUED)
        fleet.grant("argo", ISSUED, format="ArgoCD", namespace=self.argocd, secret_name="cluster-{cluster}")

    def settle(self):
        site, file = self.site, digest(self.filed.wait_for_link().rpartition("/")[2])
        site.lease(pod=self._pod, reads=encode(200, [(file, 1, 100)]))
        self.filed.wait_for_condition("InUse", "Reloading")
        self.opted_out.wait_for_condition("Reloadable", "OptedOut")
        site.becomes("kubeadm-kubeconfig", "Ready", "Valid")
        site.becomes("new-kubeconfig", "Ready", "Provisioning")
        for provider in (self.prod, self.silent):
            self.fleet.issued(provider)
            provider.wait_for_condition("Granted", "Granted")
        self.wait_for_reports(10)

    def wait_for_reports(self, count):
        def filled_in():
            return sum("status" in one for one in self.site.api.items("CredentialHealth"))

        wait_for(lambda: filled_in() >= count, f"{count} reports")

    def add_failing_grants(self, *names):
        """Somebody else's Secrets have the names that they want."""
        for name in names:
            for cluster in ("prod", "silent"):
                self.site.api.create(manifests.secret(self.site.namespace, f"{cluster}-{name}", {"a": "b"}))
            self.fleet.grant(name, ISSUED)

    def wait_for_failures(self, *names):
        def have_failed(provider):
            grants = self.site.status(provider.secret_name)["grants"]
            return {one["name"] for one in grants if one["reason"] == "NameTaken"} == set(names)

        wait_for(lambda: have_failed(self.prod) and have_failed(self.silent), "those grants to fail")

    def status(self, *args, kubeconfig=None, program=CREDHEALER):
        command = [*program, "status", f"--kubeconfig={kubeconfig or self.site.plane.kubeconfig}", *args]
        return subprocess.run(command, capture_output=True, text=True)

    def status_json(self, *args, **how):
        return json.loads(self.status("-ojson", *args, **how).stdout)
