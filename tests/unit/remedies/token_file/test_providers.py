"""Which Deployments are taken for providers that need an agent."""

import pytest

from credhealer.core.summary import Summary
from credhealer.remedies.token_file.consumers.deployments import Consumer
from credhealer.remedies.token_file.consumers.providers import Provider, provider_of
from credhealer.remedies.token_file.consumers.state import coverage
from credhealer.remedies.token_file.sidecars.summary import add_consumers
from tests.integration.workloads import AGENT, container, provider_deployment


@pytest.mark.parametrize(
    ("name", "label", "is_core"),
    [
        ("renamed", "cluster-api", True),
        ("capi-controller-manager", "core-by-another-name", True),
        ("renamed", "control-plane-k0sproject-k0smotron", False),
        ("capz-controller-manager", "infrastructure-azure", False),
        ("azureserviceoperator-controller-manager", "infrastructure-azure", None),
        ("capa-controller-manager", "infrastructure-aws", None),
        ("rke2-bootstrap-controller-manager", "bootstrap-rke2", None),
    ],
)
def test_only_those_with_a_cluster_cache_count(name, label, is_core):
    found = provider_of(provider_deployment("ns", name, label))
    assert (found and found.is_core) is is_core


def test_one_that_has_an_agent_or_is_scaled_to_nothing_needs_none_but_its_version_still_counts():
    wired, idle = (provider_deployment("ns", "core", "cluster-api") for _ in range(2))
    wired["spec"]["template"]["spec"]["containers"].append({"name": AGENT})
    idle["spec"]["replicas"] = 0
    for provider in map(provider_of, (wired, idle)):
        assert (provider.needs_agent, provider.manager.version) == (False, (1, 14, 0))


@pytest.mark.parametrize(
    ("args", "gaps"),
    [
        ([], "ab"),
        (["--namespace=a", "--v=2"], "a"),
        (["--namespace", "b"], "b"),
        (["--namespace=", "--v=2"], "ab"),
        (["--namespace=$(WATCHED)"], "ab"),
        (["--leader-elect-namespace=a"], "ab"),
    ],
)
def test_core_leaves_a_gap_only_in_the_namespaces_that_it_serves(args, gaps):
    core = provider_deployment("ns", "core", "cluster-api")
    container(core, "manager")["args"] = args
    assert "".join(name for name in "ab" if coverage(name, (), (), (provider_of(core),)).gap) == gaps


def test_a_namespace_that_is_too_long_to_exist_is_not_kept():
    core = provider_deployment("ns", "core", "cluster-api")
    container(core, "manager")["args"] = ["--namespace=" + "n" * 1_000_000]
    assert provider_of(core) is None


def test_any_number_of_providers_fits_the_leaders_lease():
    many = tuple(Provider(Consumer("n" * 63, f"{n:0253}"), "l" * 63) for n in range(1000))
    said = Summary(holder="leader", consumers=[], agents=[], blind_spots=[])
    add_consumers(said, (), (), many, only_observes=False)
    assert len(said.model_dump_json()) < 64 * 1024
    assert said.notes == ["950 more providers have no agent."]
