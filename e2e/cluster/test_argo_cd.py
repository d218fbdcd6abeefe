"""The example's values, deployed as Argo CD before 3.3 does: `helm template`, with no hook on deletion."""

import json

import yaml

from e2e.cluster import EXAMPLES, pods
from e2e.cluster.release import Release, pushed_chart
from e2e.cluster.scene import assert_plain
from e2e.local.invariants import condition
from e2e.local.wait import wait_for

KINDS = "all,leases,roles,rolebindings,poddisruptionbudgets"
CLUSTER_KINDS = "clusterroles,clusterrolebindings,mutatingwebhookconfigurations"


def test_an_uninstall_by_the_value_leaves_nothing_where_a_plain_deletion_does(api, scene, tmp_path):
    namespace = scene.namespace("fleet")
    provider, capi = scene.provider(namespace, "prod"), scene.consumer(namespace)
    release = Release(api, scene.namespace("credhealer"))
    application = yaml.safe_load((EXAMPLES / "argo-cd.yaml").read_text())
    values = application["spec"]["source"]["helm"]["valuesObject"] | {
        "replicas": 1,
        "namespaces": [namespace],
        "consumers": {"extra": [capi.reference]},
        "crds": {"install": False},  # the other tests share it
    }
    manifests = tmp_path / "manifests.yaml"

    def sync():
        settings = [f"--namespace={release.namespace}", f"--set-json={json.dumps(values)}", "--no-hooks"]
        rendered = pods.run("helm", "template", release.name, pushed_chart(), *settings)
        manifests.write_text(rendered[rendered.index("---") :])  # Helm first says what it has pulled
        pods.run("kubectl", "apply", f"--filename={manifests}")

    def delete():
        pods.run("kubectl", "delete", f"--filename={manifests}", "--cascade=foreground")

    sync()
    capi.wait_for_pod(wired=True)
    provider.wait_for_condition("Reloadable", "Linked")
    delete()
    assert provider.link()
    assert capi.annotation("install") == release.stamp

    sync()
    release.wait_until_running()
    installed = manifests.read_text()
    values["revert"]["uninstall"] = True
    sync()

    def job():
        return api.get("Job", release.namespace, f"{release.name}-uninstall")

    wait_for(lambda: condition(job(), "Complete"), "the Job to end", pods.ROLLOUT)
    delete()
    manifests.write_text(installed)  # what the sync would have pruned
    pods.run("kubectl", "delete", f"--filename={manifests}", "--ignore-not-found")

    assert_plain(provider)
    capi.assert_untouched()
    assert provider.health() is None
    assert pods.run("kubectl", "get", KINDS, f"--namespace={release.namespace}", "--output=name") == ""
    assert release.namespace not in pods.run("kubectl", "get", CLUSTER_KINDS, "--output=name")
