"""The recipes are safe to copy."""

import re

import yaml

from e2e import ROOT


def test_the_autoscaler_is_confined_to_the_cluster_whose_kubeconfig_it_mounts():
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/guides/pods.md").read_text(), flags=re.DOTALL)
    (pod,) = [yaml.safe_load(block) for block in blocks if "cluster-autoscaler" in block]
    (container,), (volume,) = pod["containers"], pod["volumes"]
    cluster = volume["secret"]["secretName"].removesuffix("-kubeconfig-mirror")

    assert [arg for arg in container["args"] if arg.startswith("--node-group-auto-discovery")] == [
        f"--node-group-auto-discovery=clusterapi:namespace=fleet,clusterName={cluster}"
    ]
    assert container["command"] == ["/cluster-autoscaler"]
