"""The operator restarts while Cluster API's conversion webhook is down, so that no Cluster can be listed."""

import pytest

from e2e import released
from e2e.local import manifests
from e2e.local.api import ApiError
from e2e.local.consumers import flux_load
from e2e.local.invariants import condition
from e2e.local.process import free_port
from e2e.local.wait import holds_for, wait_for
from tests.integration.issuing.fleet import Fleet, token_in
from tests.integration.rig import LINK, MIRROR, Site
from tests.integration.workloads import CORE, deployment, set_image

CRD = ("CustomResourceDefinition", None, "clusters.cluster.x-k8s.io")


@pytest.fixture
def site(new_plane, tmp_path, cleanup):
    plane = new_plane(audit=True)
    plane.api.install_crds([*manifests.all_crds(), manifests.aws_control_plane_crd()])
    return Site(plane, tmp_path, cleanup)


def set_conversion(site, works):
    """Clusters are stored as v1beta2. To serve only v1beta1 makes each read call the webhook."""
    address = {"url": f"https://127.0.0.1:{free_port()}/convert"}
    hook = {"strategy": "Webhook", "webhook": {"clientConfig": address, "conversionReviewVersions": ["v1"]}}
    versions = manifests.cluster_crd()["spec"]["versions"]
    versions[-1]["served"] = works
    conversion = {"strategy": "None", "webhook": None} if works else hook
    site.api.patch(*CRD, {"spec": {"conversion": conversion, "versions": versions}})

    def lists():
        try:
            return bool(site.api.request("GET", "/apis/cluster.x-k8s.io/v1beta1/clusters"))
        except ApiError:
            return False

    wait_for(lambda: lists() == works, "the API server to take up the change")


def flux_connects(site, provider):
    return flux_load([site.value(f"{provider.secret_name}-mirror")], connect=True)[0].get("connected", False)


def test_mirrors_follow_their_sources_and_nothing_that_the_clusters_decide_is_undone(site):
    fleet = Fleet(site, site.plane)
    flags = ("--issue-selector=tokens=issued", f"--consumer={site.namespace}/{CORE}")
    site.api.create(deployment(site.namespace, CORE, "capi:v1.14.3"))
    site.lease()
    prod, opted_out, gone = fleet.cluster(), fleet.cluster(), fleet.cluster()
    issued, linked = fleet.cluster(labels={"tokens": "issued"}), fleet.cluster(style="gcp")
    site.annotate("Cluster", prod.name, MIRROR, "true")
    site.annotate("Cluster", opted_out.name, LINK, "never")
    site.api.create(manifests.cluster(site.namespace, "new", provisioned=False))
    operator = fleet.start(*flags)
    token, account = fleet.issued(issued), fleet.account(issued)
    prod.wait_for_condition("Mirrored", "Current")
    opted_out.wait_for_condition("Reloadable", "OptedOut")
    linked.wait_for_link()
    site.becomes("new-kubeconfig", "Ready", "Provisioning")
    assert operator.stop() == 0
    site.delete("Cluster", gone.name)
    set_conversion(site, works=False)

    site.plane.tokens.allow(prod.token, 0)
    wait_for(lambda: not flux_connects(site, prod), "the API server to forget the token")
    prod.rotate()
    control = fleet.start(*flags, program=released.LATEST.program(), wait=False)
    wait_for(
        lambda: "cannot watch clusters" in control.log and "now leads" in control.log, "the control to lead"
    )
    holds_for(lambda: not flux_connects(site, prod), 8, "Flux is refused")
    assert control.stop() == 0

    fleet.start(*flags, wait=False)
    wait_for(lambda: flux_connects(site, prod), "Flux to connect")
    prod.rotate()
    wait_for(lambda: site.value(f"{prod.secret_name}-mirror", "token-file").decode() == prod.token)
    assert "cannot list Clusters" in site.becomes(prod.secret_name, "Connected", "NotReported")["message"]
    issued.wait_for_condition("Issued", "Issuing")
    assert (condition(prod.health(), "Mirrored")["status"], opted_out.link()) == ("True", None)
    assert linked.link()
    set_image(site.api, site.namespace, CORE, "capi:v1.14.4")
    wait_for(lambda: not linked.link(), "the link to go")
    assert site.status("new-kubeconfig")

    set_conversion(site, works=True)
    issued.wait_for_condition("Issued", "TokenIssued")
    assert (token_in(issued), fleet.token_requests(account)) == (token, 1)
    wait_for(lambda: not condition(gone.health(), "Connected"), "the deleted Cluster to be noticed")
    assert site.writes(f"{prod.secret_name}-mirror").count("delete secrets") == 0
    fleet.assert_no_token_has_leaked()
