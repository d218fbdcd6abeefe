"""`credhealer revert` changes nothing while that would lock out a reader of a mirror."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.local import manifests
from e2e.local.wait import holds_for, wait_for
from tests import samples
from tests.integration.workloads import AGENT, deployment, mirror_of, pod, pod_of

REFUSED = 3
MIRROR = "prod-kubeconfig-mirror"
WIRED = {"credhealer.io/install": "ops/credhealer"}


@pytest.fixture
def linked(site):
    """A linked Secret, beside a mirror that nothing reads yet."""
    source = site.api.create(manifests.secret(site.namespace, "prod-kubeconfig", {}))
    site.api.create(mirror_of(source))
    return site.secret(samples.kubeconfig({"token": "t", "tokenFile": samples.LINK}))


def test_it_names_each_reader_and_stops_no_operator_until_they_have_moved(site, linked):
    site.api.create(deployment(site.namespace, "operator"))
    site.api.create(manifests.flux_object(site.namespace, "apps", MIRROR))
    volumes = [{"name": "v", "secret": {"secretName": MIRROR}}]
    setup = [{"name": "setup", "image": "a", "envFrom": [{"secretRef": {"name": MIRROR}}]}]
    site.api.create(pod(site.namespace, "mounts", volumes=volumes))
    site.api.create(pod(site.namespace, "starts", initContainers=setup))
    site.api.create(pod(site.namespace, "ended", volumes=volumes))
    site.patch("Pod", "ended", {"status": {"phase": "Succeeded"}}, "status")
    flags = ("--stop-operator=operator", f"--own-namespace={site.namespace}")

    for more in ((), ("--dry-run",), ("--check",)):
        refused = site.revert(*flags, *more)
        assert (refused.returncode, site.writes(account="revert")) == (REFUSED, []), refused.stdout
    assert [line.strip() for line in refused.stdout.splitlines()[1:]] == [
        f"{kind} {site.namespace}/{name} reads it. Change {place} to name the Secret prod-kubeconfig{end}."
        for kind, name, place, end in (
            ("Kustomization", "apps", "spec.kubeConfig.secretRef.name", ""),
            ("Pod", "mounts", "the volume v", ", in whatever creates this pod"),
            ("Pod", "starts", "the environment of the container setup", ", in whatever creates this pod"),
        )
    ]
    assert "--force" in refused.stderr
    assert site.revert("--check", f"--still-healed={site.namespace}").returncode == 0
    assert site.revert("--mode=observe").returncode == 0

    site.patch("Kustomization", "apps", {"spec": {"kubeConfig": {"secretRef": {"name": "prod-kubeconfig"}}}})
    for name in ("mounts", "starts"):
        site.delete("Pod", name)
    assert (site.revert(*flags, "--check").returncode, site.writes(account="revert")) == (0, [])
    assert (site.revert(*flags).returncode, site.link(linked)) == (0, None)
    assert site.get("Deployment", "operator")["spec"]["replicas"] == 0


def test_readers_that_cannot_be_listed_stop_it_too_unless_it_is_forced(site, linked):
    rules = [
        {
            "apiGroups": ["", "apps"],
            "resources": ["secrets", "deployments"],
            "verbs": ["get", "list", "patch"],
        },
        {"apiGroups": ["helm.toolkit.fluxcd.io"], "resources": ["helmreleases"], "verbs": ["list"]},
    ]
    refused = site.revert(rules=rules)
    assert (refused.returncode, site.link(linked)) == (REFUSED, samples.LINK)
    assert "kustomizations.kustomize.toolkit.fluxcd.io and " in refused.stdout
    assert ("pods, which could not" in refused.stdout, "helmreleases" in refused.stdout) == (True, False)

    assert (site.revert("--force", rules=rules).returncode, site.link(linked)) == (0, None)


def test_a_marker_that_withholds_a_token_goes_only_after_the_last_agent(site, linked, cleanup):
    owner = {"apiVersion": "v1", "kind": "Secret", "name": linked}
    owner["uid"] = site.get("Secret", linked)["metadata"]["uid"]
    marks = {"labels": {"credhealer.io/withhold": "00"}, "ownerReferences": [owner]}
    site.api.create(manifests.secret(site.namespace, "marker", {}, **marks))
    site.api.create(manifests.secret(site.namespace, "users-own", {"a": b"b"}, **marks))
    consumer = deployment(site.namespace, "capi")
    consumer["metadata"]["annotations"] = WIRED
    consumer["spec"]["template"]["spec"]["containers"].append({"name": AGENT, "image": "agent"})
    site.api.create(consumer)
    site.api.create(pod_of(consumer, "capi-1"))

    kept = site.revert("--keep-wiring")
    assert f"kubectl delete secret -n {site.namespace} marker" in kept.stdout

    reverting = cleanup.enter_context(ThreadPoolExecutor()).submit(site.revert)
    wait_for(lambda: "annotations" not in site.get("Deployment", "capi")["metadata"], "the wiring to go")
    holds_for(lambda: site.find("Secret", "marker"), 2, "the marker to outlast the agent's pod")
    site.delete("Pod", "capi-1")
    assert (reverting.result().returncode, site.find("Secret", "marker")) == (0, None)
    assert site.find("Secret", "users-own")
