"""The operator starts with no CRD at all, and follows each as it comes and goes."""

from e2e.local import manifests
from e2e.local.wait import wait_for
from tests.integration.rig import Site


def test_crds_are_picked_up_when_they_come_and_let_go_when_they_are_removed(new_plane, tmp_path, cleanup):
    site = Site(new_plane(), tmp_path, cleanup)
    api, namespace = site.api, site.namespace

    def remove(crds):
        for name in (crd["metadata"]["name"] for crd in crds):
            api.delete("CustomResourceDefinition", None, name)
            wait_for(lambda name=name: not api.find("CustomResourceDefinition", None, name), "its removal")

    site.lease()
    operator = site.start(wait=False, namespaces=[])
    prod = site.provider(cluster=False)
    prod.wait_for_link()
    wait_for(lambda: "credhealer crd" in operator.http("/readyz")[1], "it to say that its CRD is missing")
    assert (operator.http("/readyz")[0], operator.http("/healthz")[0]) == (503, 200)
    wait_for(lambda: operator.metric("credhealer_credential_changes_total") == 0, "its first verdict")
    prod.rotate()
    wait_for(lambda: operator.metric("credhealer_credential_changes_total") == 1, "the rotation to count")

    api.install_crds(manifests.credhealer_crds())
    assert prod.wait_for_condition("Reloadable", "Linked")["status"]["tokenRotations"] == 1
    operator.wait_until_ready()

    api.install_crds([manifests.cluster_crd(["v1beta1"]), *manifests.flux_crds()])
    api.create(manifests.cluster(namespace, "old", version="v1beta1"))
    api.create(manifests.flux_object(namespace, "apps", prod.secret_name))
    api.create(manifests.flux_object(namespace, "early", "early-kubeconfig"))
    early = site.provider("early", cluster=False)
    early.wait_for_condition("Reloadable", "StrictConsumer")
    assert [writer["manager"] for writer in early.secret()["metadata"]["managedFields"]] == ["provider"]
    site.becomes("old-kubeconfig", "Ready", "SecretMissing")
    prod.wait_for_condition("Reloadable", "StrictConsumer")

    # An upgrade of Cluster API that stops serving the version which is being watched.
    upgraded = manifests.cluster_crd(["v1beta2"])
    api.apply(upgraded, force=True)
    wait_for(lambda: "v1beta2" in str(api.request("GET", "/apis/cluster.x-k8s.io")), "the new version")
    api.create(manifests.cluster(namespace, "new", provisioned=False))
    site.becomes("new-kubeconfig", "Ready", "Provisioning")

    remove([upgraded, *manifests.flux_crds()])
    site.goes("CredentialHealth", "old-kubeconfig")
    site.goes("CredentialHealth", "new-kubeconfig")
    prod.wait_for_condition("Reloadable", "Linked")
    operator.wait_until_ready()

    remove(manifests.credhealer_crds())
    wait_for(lambda: "credhealer crd" in operator.http("/readyz")[1], "it to miss its CRD")
    prod.rotate()
    prod.wait_for_link()
    api.install_crds(manifests.credhealer_crds())
    site.counts(prod.secret_name, 2)
    assert operator.stop() == 0
