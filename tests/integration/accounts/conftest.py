"""An operator with grants serves every namespace, so these tests have a management cluster of their own."""

import pytest

from e2e.local.api import path_of
from e2e.local.manifests import all_crds, aws_control_plane_crd
from e2e.local.plane import ControlPlane
from tests.integration.accounts.granting import KIND, Granting
from tests.integration.rig import Site


@pytest.fixture(scope="session")
def management():
    with ControlPlane(audit=True) as plane:
        plane.api.install_crds([*all_crds(), aws_control_plane_crd()])
        yield plane


@pytest.fixture
def fleet(management, workload, tmp_path, cleanup, tested_program):
    made = Granting(Site(management, tmp_path, cleanup), workload, tested_program)
    yield made
    try:
        made.assert_no_token_has_leaked()
    finally:
        cleanup.close()
        management.api.request("DELETE", path_of(KIND))
        # Commands such as `revoke --grant` look in every namespace, so the next test must find nothing here.
        has_clusters = management.api.find("CustomResourceDefinition", None, "clusters.cluster.x-k8s.io")
        for kind in (*["Cluster"] * bool(has_clusters), "Secret", "CredentialHealth"):
            for namespace in {one["metadata"]["namespace"] for one in management.api.items(kind)}:
                management.api.request("DELETE", path_of(kind, namespace))
        for left in management.api.items("ConfigMap", labelSelector="credhealer.io/remaining-accounts"):
            management.api.delete("ConfigMap", left["metadata"]["namespace"], left["metadata"]["name"])


@pytest.fixture
def site(fleet):
    return fleet.site
