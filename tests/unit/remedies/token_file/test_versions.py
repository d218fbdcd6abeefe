"""Which releases accept a link."""

import re

import pytest

from credhealer.remedies.token_file.consumers.deployments import Consumer
from credhealer.remedies.token_file.consumers.versions import AZURE, CLUSTER_API, PROJECTS, dotted, manager_of
from e2e import ROOT
from tests.integration.workloads import CORE, deployment

PROVIDER = "cluster.x-k8s.io/provider"
DIGEST = "@sha256:" + "1" * 64


def manager(image, name=CORE, provider=None):
    return manager_of(Consumer("ns", name), deployment("ns", name, image, provider and {PROVIDER: provider}))


@pytest.mark.parametrize(
    "image",
    [
        "capi:v1.9.0",
        "capi:v1.12.99",
        "capi:v1.12",
        "capi:v1.13.7",
        "r.test:5000/capi:1.14.3-eks-5",
        f"capi:v1.14.0{DIGEST}",
    ],
)
def test_these_accept_a_link(image):
    assert manager(image).refusal((1, 14)) == ""


@pytest.mark.parametrize(
    "image",
    [
        *(
            "capi:v1.13.8",
            "capi:v1.13.10",
            "capi:v1.14.4",
            "capi:v1.15.0-beta.0",
            "capi:v2.0.0",
            "capi:2026.01",
        ),
        *("capi:v1.13", "capi:v1.14", "capi:latest", "capi", f"capi{DIGEST}", "10.0.0.1:5000/capi"),
    ],
)
@pytest.mark.parametrize("ceiling", [(1, 14), (1, 14, 9), (9999, 0)])
def test_these_count_as_refusing_whatever_the_ceiling(image, ceiling):
    assert "issuing.enabled=true" in manager(image).refusal(ceiling)


@pytest.mark.parametrize(
    ("ceiling", "admitted"),
    [
        ((1, 14), ["1.12.3", "1.13.7", "1.14.2", "1.14.3"]),
        ((1, 14, 2), ["1.12.3", "1.13.7", "1.14.2"]),
        ((1, 12), ["1.12.3"]),
    ],
)
def test_the_ceiling_only_lowers_the_limit(ceiling, admitted):
    tags = ["1.12.3", "1.13.7", "1.13.8", "1.14.2", "1.14.3", "1.14.4"]
    assert [tag for tag in tags if not manager(f"capi:v{tag}").refusal(ceiling)] == admitted


def test_the_azure_provider_has_its_own_numbers_to_which_the_ceiling_does_not_apply():
    tags = ["1.25.2", "1.26.1", "1.26.2", "1.27.1", "1.27.2", "1.28.1", "1.29.0"]
    accepting = [
        tag for tag in tags if not manager(f"capz:v{tag}", "capz-controller-manager").refusal((1, 14))
    ]
    assert accepting == ["1.25.2", "1.26.1", "1.27.1", "1.28.1"]


@pytest.mark.parametrize(
    ("name", "provider", "project"),
    [
        ("renamed", "control-plane-kubeadm", CLUSTER_API),
        ("renamed", "infrastructure-azure", AZURE),
        ("azureserviceoperator-controller-manager", "infrastructure-azure", None),
        ("capa-controller-manager", "infrastructure-aws", None),
    ],
)
def test_a_controller_is_known_by_its_name_or_its_label(name, provider, project):
    found = manager("image:v2.9.0", name, provider)
    assert (found and found.project) is project


def test_the_manual_gives_the_table_and_the_chart_has_no_copy_of_it():
    guide = (ROOT / "docs/guides/token-file.md").read_text()
    chart = "".join(file.read_text() for file in (ROOT / "charts/credhealer/templates").iterdir())
    for version in (dotted(last) for project in PROJECTS for last in project.last_accepting):
        assert (version in guide, bool(re.search(re.escape(version), chart))) == (True, False)
