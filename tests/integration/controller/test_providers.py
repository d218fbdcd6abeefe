"""Providers that nobody named are found by their label, and reported."""

import json
import subprocess

import pytest
import yaml

from credhealer.core.consumers import reads
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for
from tests import samples
from tests.integration.workloads import AGENT, container, provider_deployment


def status(site, *flags):
    command = [*CREDHEALER, "status", f"--kubeconfig={site.plane.kubeconfig}", "-n", site.namespace, *flags]
    return subprocess.run(command, capture_output=True, text=True)


def install(site, cleanup, *identity):
    """In a namespace that the operator does not serve. Every operator on this server sees it, so it goes."""
    made = site.api.create(provider_deployment(site.api.new_namespace(), *identity))
    place = ("Deployment", made["metadata"]["namespace"], made["metadata"]["name"])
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


@pytest.mark.parametrize(("flag", "refusals"), [("--find-providers", 1), ("--no-find-providers", 0)])
def test_without_the_right_to_find_them_it_heals_is_ready_and_says_so(site, cleanup, flag, refusals):
    install(site, cleanup, "core", "cluster-api")
    site.lease()
    in_its_namespace = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    operator = site.start("--lease-duration=16", flag, rules=in_its_namespace)
    site.linked()
    shown = wait_for(lambda: "may go unnoticed" in (done := status(site)).stdout and done, "the note")
    assert (shown.returncode, operator.ready(), "cannot watch" in operator.log) == (0, True, False)
    assert {sample.value for sample in operator.samples("credhealer_watch_healthy")} == {1}
    assert (operator.metric("credhealer_api_requests_total", code="403") or 0) == refusals
