"""A Secret is linked only where Cluster API is known to accept it, and only while it can connect."""

import pytest

from e2e.local import manifests, webhook
from e2e.local.invariants import condition
from e2e.local.process import free_port
from e2e.local.wait import wait_for
from tests.command import check, items_of
from tests.integration.rig import LINK, WATCHED, eks_kubeconfig, report_connection
from tests.integration.workloads import CORE, container, deployment, pod_of, provider_deployment, set_image

DIGEST = "capi@sha256:" + "0" * 64
HEALING_VALUES = "issuing.enabled=true and webhook.enabled=true"


def found(site, name, provider, image, may_read_secrets=True):
    """Creates a provider that serves only the test's namespace, from another. Returns that other."""
    home = site.api.new_namespace()
    if may_read_secrets:
        site.plane.account(home, "default")
    made = provider_deployment(home, name, provider)
    container(made, "manager").update(image=image, args=[f"--namespace={site.namespace}"])
    site.api.create(made)
    site.cleanup.callback(site.api.delete, "Deployment", home, name)
    return home


def named(site, image, *flags):
    site.lease()
    return site.start(site.name_cluster_api(image), *flags)


def loses_its_link(site, provider, reason):
    message = site.becomes(provider.secret_name, "Reloadable", reason)["message"]
    assert provider.link() is None
    return message


@pytest.mark.parametrize("ceiling", ["1.14", "1.99"])
def test_links_follow_the_image_in_the_template_and_no_ceiling_admits_a_refusing_one(site, ceiling):
    named(site, "capi:v1.13.7", f"--max-capi-version={ceiling}")
    prod = site.linked(annotations={LINK: "always"})
    assert "even to a patch release" in condition(prod.health(), "Reloadable")["message"]

    for image, words, accepting in (
        ("capi:v1.13.8", "is Cluster API 1.13.8", "capi:v1.14.3"),
        ("capi:v1.14.4", "is Cluster API 1.14.4", "capi:v1.12.11"),
        (DIGEST, "no full version in its image tag", "capi:v1.14.0"),
    ):
        set_image(site.api, site.namespace, CORE, image)
        message = loses_its_link(site, prod, "UnsupportedConsumer")
        assert (words in message, HEALING_VALUES in message) == (True, True)
        site.delete("Secret", prod.secret_name)  # a new Secret has a new budget of writes
        site.delete("Cluster", prod.name)
        set_image(site.api, site.namespace, CORE, accepting)
        prod = site.linked()


def test_the_webhook_stops_carrying_a_link_too(site):
    hook = webhook.register(site.api, site.namespace, port := free_port(), [site.namespace])
    site.cleanup.callback(site.api.delete, webhook.KIND, None, hook["metadata"]["name"])
    named(site, "capi:v1.14.3", f"--webhook-listen=127.0.0.1:{port}")
    prod = site.linked()
    wait_for(lambda: prod.rotate() and b"tokenFile" in prod.written, "the webhook to carry the link")

    set_image(site.api, site.namespace, CORE, "capi:v1.14.4")
    loses_its_link(site, prod, "UnsupportedConsumer")
    prod.rotate()
    assert b"tokenFile" not in prod.written


def test_a_cluster_api_that_is_only_found_holds_back_the_links_that_were_made_for_another_consumer(site):
    home = found(site, "renamed", "cluster-api", "capi:v1.14.3")
    site.lease()
    site.start()
    prod = site.provider()
    prod.wait_for_link()
    marks = {"labels": WATCHED, "annotations": {LINK: "always"}}
    site.api.create(manifests.secret(site.namespace, "no-clusters", {"value": eks_kubeconfig()}, **marks))
    wait_for(lambda: site.link("no-clusters"), "the other Secret's link")

    set_image(site.api, home, "renamed", "capi:v1.14.4")
    assert f"{home}/renamed is Cluster API 1.14.4" in loses_its_link(site, prod, "UnsupportedConsumer")
    site.settle()
    assert site.link("no-clusters")


def test_a_lookalike_that_may_not_read_the_secrets_holds_nothing_back_and_vouches_for_nothing(site):
    found(site, CORE, "cluster-api", "capi:v1.14.4", may_read_secrets=False)
    found(site, CORE, "cluster-api", "capi:v1.14.3", may_read_secrets=False)
    site.lease()
    site.start()
    prod = site.linked()
    assert check(f"--kubeconfig={site.plane.kubeconfig}", "-n", site.namespace).returncode == 0

    report_connection(prod, "True")
    assert "no Deployment of it was found" in loses_its_link(site, prod, "UnsupportedConsumer")


def test_where_it_may_not_look_it_links_only_while_cluster_api_is_named(site):
    site.lease()
    operator = site.start(account="earlier")
    prod = site.linked()
    assert operator.stop() == 0

    operator = site.start("--no-find-providers")
    assert "consumers.findProviders=always" in loses_its_link(site, prod, "UnsupportedConsumer")
    assert operator.stop() == 0

    named(site, "capi:v1.14.3", "--no-find-providers")
    prod.wait_for_link()


def test_links_go_when_clusterctl_deletes_the_deployment_and_stay_out_across_a_restart(site):
    operator = named(site, "capi:v1.14.2")
    prod = site.linked()
    report_connection(prod, "True")
    prod.wait_for_condition("Connected", "ProbeSucceeded")

    site.delete("Deployment", CORE)
    assert "clusterctl upgrade" in loses_its_link(site, prod, "UnsupportedConsumer")
    assert operator.stop() == 0
    site.start(f"--consumer={site.namespace}/{CORE}")
    site.settle()
    assert prod.link() is None

    site.api.create(deployment(site.namespace, CORE, "capi:v1.14.3"))
    prod.wait_for_link()


def test_a_rollback_links_nothing_until_the_last_refusing_pod_has_gone(site):
    named(site, "capi:v1.14.4")
    pod = site.api.create(pod_of(site.get("Deployment", CORE), "old"))
    site.lease(pod=pod)
    prod = site.provider()
    loses_its_link(site, prod, "UnsupportedConsumer")

    set_image(site.api, site.namespace, CORE, "capi:v1.14.3")
    wait_for(lambda: site.running.samples("credhealer_consumer_wired", reason="NotWired"), "the new template")
    site.settle()
    assert prod.link() is None
    site.delete("Pod", "old")
    prod.wait_for_link()


def test_the_azure_provider_holds_back_only_the_clusters_that_it_would_lose(site):
    home = found(site, "capz-controller-manager", "infrastructure-azure", "capz:v1.26.1")
    found(site, "azureserviceoperator-controller-manager", "infrastructure-azure", "aso:v2.16.0")
    site.lease()
    site.start()
    owner = manifests.control_plane_owner("aks", "AzureASOManagedControlPlane")
    aks, eks = site.linked("aks", ownerReferences=[owner]), site.linked("eks")

    set_image(site.api, home, "capz-controller-manager", "capz:v1.26.2")
    assert "is the Azure provider 1.26.2" in loses_its_link(site, aks, "UnsupportedConsumer")
    site.settle()
    assert eks.link()


def test_a_second_failure_with_the_link_keeps_it_out_across_restarts_until_the_image_changes(site):
    flags = ("--link-interval=0.1", f"--consumer={site.namespace}/{CORE}")
    operator = named(site, "capi:v1.14.2", flags[0])
    prod = site.linked(style="gcp")

    report_connection(prod, "False")
    loses_its_link(site, prod, "Disconnected")
    report_connection(prod, "True")
    prod.wait_for_condition("Reloadable", "Linked")
    assert operator.stop() == 0
    operator = site.start(*flags)
    report_connection(prod, "False")
    assert HEALING_VALUES in loses_its_link(site, prod, "LinkRefused")

    report_connection(prod, "True")
    prod.wait_for_condition("Connected", "ProbeSucceeded")
    assert operator.stop() == 0
    site.start(*flags)
    prod.rotate()
    site.counts(prod.secret_name, 1)
    loses_its_link(site, prod, "LinkRefused")

    set_image(site.api, site.namespace, CORE, "capi:v1.14.3")
    prod.wait_for_condition("Reloadable", "Linked")
    assert "linkFailure" not in site.status(prod.secret_name)


def test_check_reports_a_link_beside_a_refusing_cluster_api_as_an_error(site):
    def checked(access=site.plane.kubeconfig):
        done = check("-ojson", f"--kubeconfig={access}", "-n", site.namespace)
        errors = {one["metadata"]["name"]: condition(one, "Ready")["reason"] for one in items_of(done)}
        return done.returncode, errors, "may not list Deployments" in done.stderr

    site.lease()
    operator = site.start()
    linked = site.linked("linked")
    site.provider("plain", annotations={LINK: "never"})
    assert operator.stop() == 0
    report_connection(linked, "True")
    home = found(site, CORE, "cluster-api", "capi:v1.14.3")
    valid = {"linked-kubeconfig": "Valid", "plain-kubeconfig": "Valid"}
    assert checked() == (0, valid, False)
    (item,) = items_of(
        check("-ojson", f"--kubeconfig={site.plane.kubeconfig}", "-n", site.namespace, "linked")
    )
    assert condition(item, "Reloadable")["reason"] == "Linked"

    set_image(site.api, home, CORE, "capi:v1.14.4")
    assert checked() == (1, valid | {"linked-kubeconfig": "LinkRefused"}, False)
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    assert checked(site.plane.account(site.namespace, "tenant", rules).kubeconfig) == (0, valid, True)
