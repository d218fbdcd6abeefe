"""The Terraform example. Its provider has Helm 3 inside, where the other tests use Helm 4."""

import json
import os
import shutil

from e2e.cluster import EXAMPLES, pods
from e2e.cluster.release import Release
from e2e.cluster.scene import assert_plain
from e2e.tools import provider_mirror, provider_source


def test_opentofu_installs_the_chart_plans_no_drift_and_destroys_it(api, scene, tmp_path, monkeypatch):
    namespace = scene.namespace("fleet")
    provider, capi = scene.provider(namespace, "prod"), scene.consumer(namespace)
    release = Release(api, scene.namespace("credhealer"))
    values = {"replicas": 1, "namespaces": [namespace], "consumers": {"extra": [capi.reference]}}
    variables = {"registry": os.environ["E2E_REGISTRY"], "namespace": release.namespace, "values": values}
    mirrored = {"terraform": {"required_providers": {"helm": {"source": provider_source("helm")}}}}
    shutil.copy(EXAMPLES / "terraform" / "main.tf", tmp_path)
    (tmp_path / "terraform.tfvars.json").write_text(json.dumps(variables))
    (tmp_path / "override.tf.json").write_text(json.dumps(mirrored))
    monkeypatch.setenv("KUBE_CONFIG_PATH", os.environ["KUBECONFIG"])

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
