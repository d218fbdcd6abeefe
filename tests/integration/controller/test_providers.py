"""Providers that nobody named are found by their label, and reported."""

import json
import subprocess

import pytest
import yaml

from credhealer.remedies.token_file.usage import reads
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for
from tests import samples
from tests.integration.workloads import AGENT, IMAGE, container, provider_deployment

EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


def status(site, *flags):
    command = [*CREDHEALER, "status", f"--kubeconfig={site.plane.kubeconfig}", "-n", site.namespace, *flags]
    return subprocess.run(command, capture_output=True, text=True)


def install(site, cleanup, *identity, at=None):
    """By default a real provider, in a namespace that the operator does not serve.

    Every operator on this server sees it, so it goes when the test ends.
    """
    if at is None:
        at = site.api.new_namespace()
        site.plane.account(at, "default")
    made = site.api.create(provider_deployment(at, *identity))
    place = ("Deployment", at, made["metadata"]["name"])
    cleanup.callback(site.api.delete, *place)
    return made, place


def test_providers_with_no_agent_are_named_and_core_alone_keeps_reloadable_from_true(site, cleanup):
    def readers():
        return [(one["name"], one["via"], one["state"]) for one in site.status(name).get("readers", ())]

    site.lease(reads=reads.encode(200, []))
    site.start("--lease-duration=16")
    prod, certificate = site.linked(), site.secret(samples.kubeconfig(samples.certificate_user()))
    name, file = prod.secret_name, reads.digest(prod.link().rpartition("/")[2])
    site.lease(reads=reads.encode(200, [(file, 1, 50)]))
    site.becomes(name, "InUse", "Reloading")

    install(site, cleanup, "capa-controller-manager", "infrastructure-aws")
    _, (_, home, _) = install(site, cleanup, "azure", "infrastructure-azure")
    wait_for(lambda: readers() == [("azure", "Secret", "NoAgent")], "the Azure provider")
    prod.wait_for_condition("Reloadable", "Linked")
    shown = wait_for(lambda: "Provider" in (done := status(site)).stdout and done, "it to be shown")
    assert (shown.returncode, shown.stdout.count("Provider")) == (0, 1)
    values = yaml.safe_load(shown.stdout.partition("the chart's values:\n")[2])
    assert values == {"consumers": {"extra": [{"namespace": home, "name": "azure"}]}}
    assert json.loads(status(site, "-ojson").stdout)["installs"][0]["valuesToWire"] == values

    core, place = install(site, cleanup, "core", "cluster-api")
    said = site.becomes(name, "Reloadable", "NoAgent")
    assert json.loads(said["message"].partition("values: ")[2])["consumers"]["extra"][0]["name"] == "core"
    site.becomes(name, "InUse", "NotObserved")
    assert readers() == [("core", "Secret", "NoAgent"), ("azure", "Secret", "NoAgent")]
    assert (bool(prod.link()), status(site).returncode) == (True, 1)
    assert "readers" not in site.status(certificate)
    assert site.writes("core") + site.writes("azure") == []

    containers = [container(core, "manager"), {"name": AGENT, "image": "from-git"}]
    site.api.patch(*place, {"spec": {"template": {"spec": {"containers": containers}}}})
    prod.wait_for_condition("Reloadable", "Linked")
    assert readers() == [("azure", "Secret", "NoAgent")]


def unwired(site):
    installs = json.loads(status(site, "-ojson").stdout)["installs"]
    return [one["name"] for install in installs for one in install.get("unwiredProviders", ())]


def grant(site, account, rules):
    """Gives the ServiceAccount (namespace, name) those rights in every namespace."""
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "-".join(account)}}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", **rbac["metadata"]}
    subject = {"kind": "ServiceAccount", "namespace": account[0], "name": account[1]}
    site.api.create(rbac | {"kind": "ClusterRole", "rules": rules})
    site.api.create(rbac | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": [subject]})


def test_a_tenants_lookalikes_count_only_where_they_may_read_secrets(site, cleanup):
    # These names sort before any other test's, so they would crowd a real provider out of the status.
    tenants = [site.api.new_namespace(f"a{number}-{site.namespace}") for number in range(4)]
    for tenant in tenants:
        site.plane.account(tenant, "default", EVERYTHING)
        for number in range(20):
            install(site, cleanup, f"core-{number}", "cluster-api", at=tenant)
    powerless = site.api.new_namespace()
    install(site, cleanup, "core", "cluster-api", at=powerless)
    _, (_, home, _) = install(site, cleanup, "azure", "infrastructure-azure")
    site.lease()
    site.start("--lease-duration=16")

    prod = site.linked()
    wait_for(lambda: len(unwired(site)) == 50, "the providers to be shown")
    wait_for(lambda: unwired(site)[0] == f"{home}/azure", "the real provider to come first")
    assert [one["name"] for one in site.status(prod.secret_name)["readers"]] == ["azure"]
    assert f"may go unnoticed in {', '.join(tenants)}." in status(site).stdout
    assert sum(name.startswith(tenants[0]) for name in unwired(site)) == 16
    prod.wait_for_condition("Reloadable", "Linked")

    grant(site, (powerless, "default"), [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]}])
    assert f"{powerless}/core" in site.becomes(prod.secret_name, "Reloadable", "NoAgent")["message"]


def test_without_the_right_to_review_a_provider_counts_only_for_its_own_namespace(site, cleanup):
    install(site, cleanup, "core", "cluster-api")
    listing = [{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list", "watch"]}]
    grant(site, (site.namespace, "operator"), listing)
    site.lease()
    site.start("--lease-duration=16", rules=EVERYTHING)
    prod = site.linked()
    wait_for(lambda: "SubjectAccessReviews" in status(site).stdout, "the note")

    install(site, cleanup, "local", "cluster-api", at=site.namespace)
    assert f"{site.namespace}/local" in site.becomes(prod.secret_name, "Reloadable", "NoAgent")["message"]


@pytest.mark.parametrize(("flag", "refusals"), [("--find-providers", 1), ("--no-find-providers", 0)])
def test_without_the_right_to_find_them_it_heals_a_named_one_is_ready_and_says_so(
    site, cleanup, flag, refusals
):
    install(site, cleanup, "core", "cluster-api")
    site.lease()
    operator = site.start(
        "--lease-duration=16", f"--agent-image={IMAGE}", flag, site.name_cluster_api(), rules=EVERYTHING
    )
    site.linked()
    shown = wait_for(lambda: "may go unnoticed" in (done := status(site)).stdout and done, "the note")
    assert (shown.returncode, operator.ready(), "cannot watch" in operator.log) == (0, True, False)
    assert {sample.value for sample in operator.samples("credhealer_watch_healthy")} == {1}
    assert (operator.metric("credhealer_api_requests_total", code="403") or 0) == refusals
