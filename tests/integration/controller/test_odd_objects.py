"""Objects that are not what they seem, have awkward names, or are on their way out."""

import json
import subprocess

import pytest

from e2e.local import manifests
from e2e.local.services import CREDHEALER
from e2e.local.wait import holds_for, wait_for
from tests import samples
from tests.integration.rig import LINK, MIRROR, Site, eks_kubeconfig

pytestmark = pytest.mark.xdist_group("operator-odd-objects")


def check(site, *files):
    where = files or (f"--kubeconfig={site.plane.kubeconfig}", f"--namespace={site.namespace}")
    done = subprocess.run([*CREDHEALER, "check", "-ojson", *where], capture_output=True, text=True)
    return done.returncode, {
        item["spec"].get("clusterName"): item for item in json.loads(done.stdout)["items"]
    }


def test_a_kubeconfig_for_people_gets_no_row_unless_its_cluster_exists(site, tmp_path):
    site.lease()
    site.start()
    for_people = samples.kubeconfig(samples.exec_user("aws", "eks", "get-token"))
    for cluster, value in {"x": eks_kubeconfig(), "x-user": for_people, "y-user": eks_kubeconfig()}.items():
        site.api.create(manifests.cluster_secret(site.namespace, cluster, value))
    site.becomes("y-user-kubeconfig", "Reloadable", "Linked")
    (tmp_path / "all").write_text(
        json.dumps({"kind": "List", "items": site.api.items("Secret", site.namespace)})
    )
    for status, rows in (check(site), check(site, tmp_path / "all")):
        assert (status, set(rows)) == (0, {"x", "y-user"})
    site.settle()
    assert site.writes("x-user-kubeconfig") == []

    site.api.create(manifests.cluster(site.namespace, "x-user"))
    site.becomes("x-user-kubeconfig", "Ready", "ExecPlugin")
    assert check(site)[0] == 1
    site.delete("Cluster", "x-user")
    site.goes("CredentialHealth", "x-user-kubeconfig")


def test_a_clusters_opt_out_outlives_it_and_a_restart(site):
    site.lease()
    operator = site.start()
    prod = site.linked()
    site.annotate("Cluster", prod.name, LINK, "never")
    site.delete("Cluster", prod.name)
    wait_for(lambda: "deleted" in site.becomes(prod.secret_name, "Reloadable", "OptedOut")["message"])
    assert operator.stop() == 0
    site.start()
    prod.rotate()
    site.counts(prod.secret_name, 1)
    assert prod.link() is None

    site.annotate("Secret", prod.secret_name, LINK, "auto")
    prod.wait_for_link()


def test_a_mirror_that_may_not_be_deleted_is_reported_and_freezes_nothing(site, proxy):
    site.lease()
    site.start(via=proxy)
    prod = site.linked(annotations={MIRROR: "true"})
    prod.wait_for_condition("Mirrored", "Current")
    with proxy.refusing(403, lambda request: request.method == "DELETE" and "/secrets/" in request.path):
        site.annotate("Secret", prod.secret_name, MIRROR, None)
        assert "403" in site.becomes(prod.secret_name, "Mirrored", "DeleteFailed")["message"]
        prod.rotate()
        site.counts(prod.secret_name, 1)
    prod.rotate()
    site.goes("Secret", f"{prod.secret_name}-mirror")


def test_a_terminating_namespace_is_not_taken_for_a_missing_right(site):
    site.lease()
    doomed = site.api.new_namespace()
    site.api.create(manifests.cluster_secret(doomed, "prod", eks_kubeconfig(), annotations={MIRROR: "true"}))
    site.api.delete("Namespace", None, doomed)
    operator = site.start(namespaces=[doomed])

    wait_for(lambda: "the namespace is being deleted" in operator.log, "the cause")
    holds_for(lambda: site.writes().count("create credentialhealths") <= 2, 4, "it is not tried again")
    assert "grant that right" not in operator.log


def test_a_crd_that_is_being_deleted_is_not_taken_for_a_missing_right(new_plane, tmp_path, cleanup):
    site = Site(new_plane(audit=True), tmp_path, cleanup)
    site.api.install_crds(manifests.credhealer_crds())
    operator = site.start()
    held = site.settle()
    site.patch("CredentialHealth", held, {"metadata": {"finalizers": ["example.test/hold"]}})
    site.api.delete("CustomResourceDefinition", None, "credentialhealths.credhealer.io")
    wait_for(lambda: "deletionTimestamp" in site.get("CredentialHealth", held)["metadata"], "the deletion")

    name = site.secret(eks_kubeconfig())
    wait_for(lambda: "the CRD is being deleted" in operator.log, "the cause")
    holds_for(lambda: len(site.writes(name)) <= 2, 4, "it is not tried again")
    assert "grant that right" not in operator.log


def test_an_owners_name_cannot_drive_a_terminal_or_a_label(healing):
    owner = {"apiVersion": "example.test/v1", "kind": "A\x1b[2J\u202eB", "name": "n\r\n\u2066", "uid": "1"}
    name = healing.secret(eks_kubeconfig(-60), ownerReferences=[owner])
    status = wait_for(lambda: healing.status(name))
    (info,) = healing.running.samples("credhealer_credential_info", secret=name)

    assert info.labels["owner_kind"] == r"A\x1b[2J\u202eB"
    assert all(one["message"].isprintable() for one in status["conditions"] + status["findings"])


@pytest.mark.parametrize(("length", "reason"), [(64, "MissingClusterLabel"), (250, "SecretMissing")])
def test_a_cluster_whose_name_is_too_long_is_told_so(healing, length, reason):
    cluster = "n" * length
    if reason == "MissingClusterLabel":
        healing.api.create(
            manifests.secret(healing.namespace, f"{cluster}-kubeconfig", {"value": eks_kubeconfig()})
        )
    manifest = manifests.cluster(healing.namespace, cluster)
    manifest["spec"]["controlPlaneRef"]["name"] = "plane"
    healing.api.create(manifest)

    name = check(healing)[1][cluster]["metadata"]["name"]
    message = healing.becomes(name, "Ready", reason)["message"]
    assert "shorter name" in message
    assert "kubectl label" not in message
    assert healing.get("CredentialHealth", name)["spec"]["clusterName"] == cluster
    healing.delete("Cluster", cluster)
    if reason == "MissingClusterLabel":  # or it would be discovered by its content
        healing.delete("Secret", name)
    healing.goes("CredentialHealth", name)
