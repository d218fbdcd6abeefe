"""Renders the chart with the real Helm."""

import json
import subprocess

import pytest
import yaml

from e2e.cluster import CHART
from e2e.tools import tool


class Objects(list):
    """Rendered manifests, hooks included."""

    def of(self, *kinds, hook=None):
        """Those of these kinds that belong to that hook or, by default, to none."""
        return [
            manifest
            for manifest in self
            if manifest["kind"] in kinds
            and manifest["metadata"].get("annotations", {}).get("helm.sh/hook") == hook
        ]

    def pod(self, hook=None):
        """The template of the operator's pod, or of that hook's."""
        (workload,) = self.of("Deployment", "Job", hook=hook)
        return workload["spec"]["template"]

    def args(self, hook=None):
        return self.pod(hook)["spec"]["containers"][0]["args"]

    def rights(self, hook=None):
        """Each (namespace or None, verb, resource, name or None) that a role grants."""
        return {
            (role["metadata"].get("namespace"), verb, resource, name)
            for role in self.of("Role", "ClusterRole", hook=hook)
            for rule in role["rules"]
            for verb in rule["verbs"]
            for resource in rule["resources"]
            for name in rule.get("resourceNames") or [None]
        }


@pytest.fixture
def helm(tmp_path):
    """Runs Helm with those values, and with no cluster unless a kubeconfig is given."""

    def run(*args, values=None, kubeconfig=tmp_path / "none", program="helm"):
        if values is not None:
            (tmp_path / "values.json").write_text(json.dumps(values))
            args = (*args, f"--values={tmp_path / 'values.json'}")
        environment = {"HOME": str(tmp_path), "KUBECONFIG": str(kubeconfig)}
        done = subprocess.run([tool(program), *args], env=environment, capture_output=True, text=True)
        if done.returncode:
            raise ChildProcessError(done.stdout + done.stderr)
        return done.stdout

    return run


@pytest.fixture
def parse():
    return lambda text: Objects(filter(None, yaml.load_all(text, Loader=yaml.CSafeLoader)))


@pytest.fixture
def render(helm, parse):
    def run(release="credhealer", namespace="ops", /, **values):
        return parse(helm("template", release, CHART, f"--namespace={namespace}", values=values))

    return run


@pytest.fixture
def deploy(plane, helm, parse, namespace):
    """Installs or upgrades, and returns the release's objects with its `notes`."""

    def run(*flags, name="credhealer", at=namespace, chart=CHART, kubeconfig=plane.kubeconfig, **values):
        def call(*args, **more):
            return helm(*args, f"--namespace={at}", kubeconfig=kubeconfig, **more)

        notes = call("upgrade", "--install", "--no-hooks", name, chart, *flags, values=values)
        objects = parse(call("get", "manifest", name) + call("get", "hooks", name))
        objects.notes, objects.uninstall = notes, lambda: call("uninstall", "--no-hooks", name)
        return objects

    return run
