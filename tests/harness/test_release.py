"""The parts of a release that need no image. `make e2e` builds one, pushes it and installs it."""

import argparse
import subprocess

import pytest
import yaml

from credhealer import __version__
from e2e import ROOT
from e2e.cluster import kind
from e2e.packaging import Dist, artifacts, run
from e2e.packaging.__main__ import registry
from e2e.tools import MissingTool, tool

DIGEST = "sha256:" + "ab" * 32


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    dist = Dist(tmp_path_factory.mktemp("dist"))
    artifacts.package_chart(dist, "registry.example.test/credhealer", DIGEST)
    return dist.chart


def images(chart, *settings):
    only = ["--show-only=templates/deployment.yaml", "--set=consumers.clusterAPI.enabled=true"]
    deployment = yaml.safe_load(run(tool("helm"), "template", chart, *only, *settings))
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    (agent,) = [arg for arg in container["args"] if arg.startswith("--agent-image=")]
    return container["image"], agent.partition("=")[2]


def test_a_pushed_chart_pins_the_operator_and_the_agent(pinned):
    assert set(images(pinned)) == {f"registry.example.test/credhealer@{DIGEST}"}
    assert yaml.safe_load(run(tool("helm"), "show", "chart", pinned))["version"] == __version__


def test_a_tag_that_the_pin_would_override_is_refused(pinned):
    with pytest.raises(ChildProcessError, match=r"the tag 0\.1\.0 would have no effect\. Remove image\.tag"):
        images(pinned, "--set=image.tag=0.1.0")

    assert images(pinned, "--set=image.tag=0.1.0,image.digest=")[0].endswith("credhealer:0.1.0")
    operator, agent = images(pinned, "--set=agent.image.tag=0.1.0")
    assert (operator.endswith(DIGEST), agent.endswith("credhealer:0.1.0")) == (True, True)


@pytest.mark.parametrize("name", ["localhost:5000", "mirror:5000/a-team", "registry.example.test/a/b"])
def test_a_registry_may_be_written_as_helm_has_it(name):
    assert registry(name) == registry(f"oci://{name}/") == name


@pytest.mark.parametrize(
    "text", ["team", "https://registry.example.test", "a.test/Team", "a.test/b:1", "a.test b"]
)
def test_what_is_no_registry_is_refused_before_anything_is_built(text):
    with pytest.raises(argparse.ArgumentTypeError, match="HOST"):
        registry(text)


def test_the_workflows_pass_actionlint():
    workflows = sorted((ROOT / ".github" / "workflows").iterdir())
    linted = subprocess.run([tool("actionlint"), *workflows], cwd=ROOT, capture_output=True, text=True)
    assert (len(workflows), linted.stdout, linted.returncode) == (3, "", 0)


@pytest.mark.parametrize(
    ("engine", "info", "is_rootless"),
    [
        ("docker", '{"SecurityOptions": ["name=seccomp,profile=builtin"]}', False),
        ("docker", '{"SecurityOptions": ["name=seccomp,profile=builtin", "name=rootless"]}', True),
        ("podman", '{"host": {"security": {"rootless": false}}}', False),
        ("podman", '{"host": {"security": {"rootless": true}}}', True),
    ],
)
def test_a_rootless_engine_is_refused(engine, info, is_rootless, tmp_path, monkeypatch):
    (tmp_path / engine).write_text(f"#!/bin/sh\necho '{info}'\n")
    (tmp_path / engine).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    if is_rootless:
        with pytest.raises(MissingTool, match=f"{engine} is rootless"):
            kind.answering_engine()
    else:
        assert kind.answering_engine() == engine
