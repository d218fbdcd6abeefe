"""The examples fit their projects' real CRDs, and the chart takes their values."""

import re

import pytest

from credhealer import __version__
from e2e.cluster import EXAMPLES
from e2e.local.api import ApiError
from e2e.stack.upstream import crds, documents
from e2e.tools import module_folder

ISSUING = {"--issue-tokens", "--issue-selector=tokens=issued", "--webhook-listen=:9443"}


def example(name):
    return documents((EXAMPLES / name).read_text().replace("YOUR_REGISTRY", "registry.example.test/team"))


def assert_the_server_takes(api, namespace, manifest):
    manifest["metadata"]["namespace"] = namespace
    api.create(manifest, dryRun="All", fieldValidation="Strict")
    with pytest.raises(ApiError, match="unknown field"):
        api.create(
            manifest | {"spec": manifest["spec"] | {"typo": 1}}, dryRun="All", fieldValidation="Strict"
        )


def test_the_flux_example(api, namespace, render):
    sources = [crd for crd in crds("source-controller") if crd["spec"]["names"]["kind"] == "OCIRepository"]
    api.install_crds(sources)
    _, repository, release = example("flux.yaml")

    assert release["spec"]["chartRef"] == {"kind": repository["kind"], "name": repository["metadata"]["name"]}
    assert set(render(**release["spec"]["values"]).args()) >= ISSUING
    for manifest in (repository, release):
        assert_the_server_takes(api, namespace, manifest)


def test_fluxs_lockdown_gets_the_rights_of_its_plain_grant_through_the_account_that_it_impersonates(api):
    (plain,), (grant,) = example("grants/flux.yaml"), example("flux-lockdown/grant.yaml")
    home, role, binding = example("flux-lockdown/workload-cluster.yaml")
    (rule,), (account,) = grant["spec"]["access"]["rules"], binding["subjects"]

    assert {"rules": role["rules"], "namespaces": [role["metadata"]["namespace"]]} == plain["spec"]["access"]
    assert rule["resourceNames"] == [account["name"]]
    assert grant["spec"]["access"]["namespaces"] == [account["namespace"]] == [home["metadata"]["name"]]
    assert (grant["metadata"], grant["spec"]["secret"]) == (plain["metadata"], plain["spec"]["secret"])
    api.create(grant, dryRun="All", fieldValidation="Strict")


def test_the_argo_cd_example(api, namespace, render):
    argo_cd = module_folder("github.com/argoproj/argo-cd/v3", "argo-cd")
    api.install_crds(documents((argo_cd / "manifests/crds/application-crd.yaml").read_text()))
    (application,) = example("argo-cd.yaml")

    assert set(render(**application["spec"]["source"]["helm"]["valuesObject"]).args()) >= ISSUING
    assert_the_server_takes(api, namespace, application)


def test_to_uninstall_without_a_hook_runs_the_hooks_job_and_leaves_it_to_stop_the_operator(render):
    def without_advice(job):
        (container,) = job["spec"]["template"]["spec"]["containers"]
        advice = ("--advice=", "--unfinished-advice=")
        container["args"] = [arg for arg in container["args"] if not arg.startswith(advice)]
        return job["spec"]

    webhook = {"enabled": True}
    usual, ending = render(webhook=webhook), render(webhook=webhook, revert={"uninstall": True})

    assert ["replicas" in deployment["spec"] for deployment in ending.of("Deployment")] == [False]
    assert list(map(without_advice, ending.of("Job"))) == list(
        map(without_advice, usual.of("Job", hook="pre-delete"))
    )
    assert usual.rights("pre-delete") <= ending.rights()
    assert ending.of("MutatingWebhookConfiguration") == ending.of("Job", hook="pre-delete") == []


@pytest.mark.parametrize("name", ["flux.yaml", "argo-cd.yaml", "terraform/main.tf"])
def test_each_names_the_present_version(name):
    assert re.findall(r"\d+\.\d+\.\d+", (EXAMPLES / name).read_text()) == [__version__]
