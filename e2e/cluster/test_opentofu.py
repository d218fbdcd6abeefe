"""The chart as a helm_release resource. The provider has Helm 3 inside, where the other tests use Helm 4."""

import json
import os

from e2e.cluster import CHART, pods
from e2e.cluster.release import IMAGE, Release
from e2e.cluster.scene import assert_plain
from e2e.tools import provider_mirror, provider_source


def test_opentofu_installs_the_chart_plans_no_drift_and_destroys_it(api, scene, tmp_path):
    namespace = scene.namespace("fleet")
    provider, capi = scene.provider(namespace, "prod"), scene.consumer(namespace)
    release = Release(api, scene.namespace("credhealer"))
    values = {
        "image": IMAGE,
        "replicas": 1,
        "namespaces": [namespace],
        "consumers": {"extra": [capi.reference]},
    }
    resource = {"name": release.name, "namespace": release.namespace, "chart": str(CHART)}
    module = {
        "terraform": {"required_providers": {"helm": {"source": provider_source("helm")}}},
        "provider": {"helm": {"kubernetes": {"config_path": os.environ["KUBECONFIG"]}}},
        "resource": {"helm_release": {"credhealer": resource | {"values": [json.dumps(values)]}}},
    }
    (tmp_path / "main.tf.json").write_text(json.dumps(module))

    def tofu(*args):
        return pods.run("tofu", f"-chdir={tmp_path}", *args, "-no-color", "-input=false")

    tofu("init", f"-plugin-dir={provider_mirror('helm')}")
    tofu("apply", "-auto-approve")
    capi.wait_for_pod(wired=True)
    provider.wait_for_condition("Reloadable", "Linked")
    assert "No changes" in tofu("plan")

    tofu("destroy", "-auto-approve")
    assert_plain(provider)
    capi.assert_untouched()
    assert api.find("Deployment", release.namespace, release.name) is None
