"""A Helm release of the chart, and what its operator says of itself."""

import json
import os
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from e2e.cluster import CHART, DIST, IMAGE_REPOSITORY, IMAGE_TAG, pods
from e2e.local.api import Api
from e2e.local.manifests import Manifest
from e2e.local.wait import wait_for

IMAGE = {"repository": IMAGE_REPOSITORY, "tag": IMAGE_TAG}
PORT = 8080
REQUESTS = "credhealer_api_requests_total"
READS = ("discover", "get", "list", "watch")
# The tests rotate tokens every few seconds, which the default write budget would take for a fight.
QUICK_LINKS = [{"name": "CREDHEALER_LINK_INTERVAL", "value": "1"}]


def pushed_chart() -> str:
    return f"oci://{os.environ['E2E_REGISTRY']}/charts/credhealer"


def pushed_image() -> str:
    return DIST.pushed.read_text().split()[0]


@dataclass
class Release:
    api: Api
    namespace: str
    name: str = "credhealer"
    chart: str = str(CHART)

    @property
    def stamp(self) -> str:
        return f"{self.namespace}/{self.name}"

    def install(self, *flags: str, **values: object) -> str:
        """Returns the chart's notes, once the operator is ready and has a leader."""
        return self.deploy("install", *flags, **{"image": IMAGE, "extraEnv": QUICK_LINKS} | values)

    def upgrade(self, **values: object) -> str:
        return self.deploy("upgrade", "--reuse-values", **values)

    def uninstall(self) -> None:
        pods.run("helm", "uninstall", self.name, f"--namespace={self.namespace}")

    def pods(self) -> list[Manifest]:
        labels = {"app.kubernetes.io/instance": self.name, "app.kubernetes.io/component": "operator"}
        return pods.selected(self.api, self.namespace, labels)

    def leader(self) -> Manifest | None:
        """The pod that the Lease names."""
        lease = self.api.find("Lease", self.namespace, f"{self.name}-leader")
        holder = lease["spec"].get("holderIdentity", "") if lease else ""
        return next((pod for pod in self.pods() if holder.startswith(pods.name_of(pod))), None)

    def wait_until_running(self) -> None:
        def running() -> bool:
            deployment = self.api.get("Deployment", self.namespace, self.name)
            return pods.rolled_out(deployment) and self.leader() is not None

        wait_for(running, f"{self.stamp} to be ready and have a leader", pods.ROLLOUT)

    def samples(self, pod: Manifest, name: str, **labels: str) -> list[Sample]:
        """The series that have that name and at least those labels."""
        families = text_string_to_metric_families(pods.fetch(self.api, pod, PORT, "/metrics"))
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return [sample for sample in samples if labels.items() <= sample.labels.items()]

    def metric(self, pod: Manifest, name: str, **labels: str) -> float:
        return sum(sample.value for sample in self.samples(pod, name, **labels))

    def requests(self, **labels: str) -> float:
        return sum(self.metric(pod, REQUESTS, **labels) for pod in self.pods())

    def resources_written(self) -> set[str]:
        made = [sample.labels for pod in self.pods() for sample in self.samples(pod, REQUESTS)]
        written = {labels["resource"] for labels in made if labels["verb"] not in READS}
        return written - {"subjectaccessreviews"}  # a review stores nothing

    def assert_rights_suffice(self) -> None:
        assert self.requests(code="200") > 0
        refused = [sample.labels for pod in self.pods() for sample in self.samples(pod, REQUESTS, code="403")]
        assert not refused, f"The chart's RBAC refused {refused}"

    def deploy(self, verb: str, *flags: str, **values: object) -> str:
        arguments = [
            self.name,
            self.chart,
            f"--namespace={self.namespace}",
            f"--set-json={json.dumps(values)}",
        ]
        notes = pods.run("helm", verb, *arguments, *flags)
        self.wait_until_running()
        return notes
