"""Helm gives up no mirror while a Flux object reads it, and what the refusal says to do works."""

import json
import shlex
from itertools import takewhile

import pytest

from e2e.cluster import pods
from e2e.local import manifests
from e2e.local.invariants import condition
from e2e.local.wait import wait_for


class Fleet:
    """A release that serves two namespaces. In the second, a Kustomization reads a mirror."""

    def __init__(self, scene):
        self.api = scene.api
        self.other, self.namespace = scene.namespace("other"), scene.namespace("fleet")
        self.provider = scene.provider(self.namespace, "prod", annotations={"credhealer.io/mirror": "true"})
        self.mirror = f"{self.provider.secret_name}-mirror"
        self.api.create(manifests.flux_object(self.namespace, "apps", self.mirror))
        self.release = scene.install([self.other, self.namespace])
        self.provider.wait_for_condition("Mirrored", "Current")

    def refusal(self, action, job="uninstall"):
        """Returns the Job's log, having checked that Helm names the reader and that the operator works."""
        before = list(map(pods.name_of, self.release.pods()))
        with pytest.raises(ChildProcessError) as failure:
            action()
        assert f"Kustomization {self.namespace}/apps reads it" in str(failure.value)
        assert list(map(pods.name_of, self.release.pods())) == before
        self.assert_mirror_follows()
        return pods.run("kubectl", "logs", f"--namespace={self.release.namespace}", f"job/credhealer-{job}")

    def assert_mirror_follows(self):
        def token():
            return manifests.secret_value(self.api.get("Secret", self.namespace, self.mirror), "token-file")

        self.provider.rotate()
        wait_for(lambda: token().decode() == self.provider.token, "the mirror to get the new token")

    def helm_status(self):
        listed = json.loads(
            pods.run("helm", "list", f"--namespace={self.release.namespace}", "--output=json")
        )
        return [one["status"] for one in listed]

    def assert_uninstalled(self):
        assert self.helm_status() == []
        assert self.api.find("Deployment", self.release.namespace, self.release.name) is None
        assert self.provider.health() is None


def follow(refusal, heading):
    """Runs the commands that are printed under that heading."""
    lines = refusal.partition(heading)[2].splitlines()[1:]
    commands = list(takewhile(lambda line: line.startswith("    "), lines))
    assert commands, refusal
    for command in commands:
        pods.run(*shlex.split(command))


def test_a_release_can_be_kept_after_a_refusal_and_is_uninstalled_once_the_reader_has_moved(api, scene):
    fleet = Fleet(scene)
    refusal = fleet.refusal(fleet.release.uninstall)
    assert fleet.helm_status() == ["uninstalling"]

    follow(refusal, "To keep the release")
    assert fleet.helm_status() == ["deployed"]
    # Helm takes an upgrade again, and gets as far as the chart's own check.
    fleet.refusal(lambda: fleet.release.upgrade(namespaces=[fleet.other]), job="check")
    # Helm now runs the hook of that failed upgrade, whose values leave the mirror's namespace out.
    assert "helm history" in fleet.refusal(fleet.release.uninstall)
    pods.run("helm", "rollback", fleet.release.name, "1", f"--namespace={fleet.release.namespace}")

    refusal = fleet.refusal(fleet.release.uninstall)
    moved = {"spec": {"kubeConfig": {"secretRef": {"name": fleet.provider.secret_name}}}}
    api.patch("Kustomization", fleet.namespace, "apps", moved)
    follow(refusal, "To uninstall safely")
    fleet.assert_uninstalled()


def test_an_uninstall_can_be_forced_after_a_refusal(scene):
    fleet = Fleet(scene)
    follow(fleet.refusal(fleet.release.uninstall), "To force the uninstall")
    fleet.assert_uninstalled()


def test_the_uninstall_value_leaves_the_operator_running_until_it_is_forced(api, scene):
    fleet = Fleet(scene)
    release = fleet.release

    def wait_for_job(suffix, outcome):
        job = ("Job", release.namespace, f"{release.name}-{suffix}")
        wait_for(lambda: condition(api.get(*job), outcome), f"the Job to be {outcome}", pods.ROLLOUT)

    release.upgrade(revert={"uninstall": True})
    wait_for_job("uninstall", "Failed")
    fleet.assert_mirror_follows()

    where = (release.name, release.chart, f"--namespace={release.namespace}")
    pods.run("helm", "upgrade", *where, "--reuse-values", "--set=revert.force=true")
    wait_for_job("forced", "Complete")
    assert (release.pods(), fleet.provider.health()) == ([], None)
