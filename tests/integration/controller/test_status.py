"""A CredentialHealth stays true: for missing and bad Secrets, as time passes, and after edits by hand."""

import re
import time

import pytest

from e2e.local import manifests
from e2e.local.api import path_of
from e2e.local.invariants import condition
from e2e.local.wait import wait_for
from tests import samples
from tests.integration.rig import INSTALL, MIRROR, Site, eks_kubeconfig
from tests.kubectl import rows_of

pytestmark = pytest.mark.xdist_group("operator-status")

ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 30))
BAD = {
    b"": "Malformed",
    bytes(range(256)): "Malformed",
    b"users: [{": "Malformed",
    b"- a list": "Malformed",
    b"users: 7": "Malformed",
    ALIASES.encode(): "TooLarge",
    b"[" * 100_000: "TooLarge",
    b"#" * 900_000: "TooLarge",
}


@pytest.fixture
def v1beta1_site(new_plane, tmp_path, cleanup):
    """As with Cluster API 1.10 or older. Nothing here could convert such a Cluster to v1beta2."""
    site = Site(new_plane(), tmp_path, cleanup)
    site.api.install_crds([*manifests.credhealer_crds(), manifests.cluster_crd(["v1beta1"])])
    site.lease()
    operator = site.start()
    yield site
    assert '"level": "ERROR", "logger": "credhealer' not in operator.log


@pytest.mark.parametrize(("version", "fixture"), [("v1beta1", "v1beta1_site"), ("v1beta2", "healing")])
def test_a_missing_secret_is_a_fault_only_for_a_cluster_that_should_have_one(request, version, fixture):
    healing = request.getfixturevalue(fixture)
    cluster, kind = healing.new_name(), f"cluster.x-k8s.io/{version}/Cluster"
    name = f"{cluster}-kubeconfig"
    metadata = {"finalizers": ["example.test/hold"], "annotations": {MIRROR: "true"}}
    healing.api.create(manifests.cluster(healing.namespace, cluster, None, version, False, **metadata))
    healing.becomes(name, "Ready", "Provisioning")
    assert {found["status"] for found in healing.status(name)["conditions"]} == {"Unknown"}
    assert healing.events(name) == []

    status = manifests.cluster(healing.namespace, cluster, None, version)["status"]
    healing.patch(kind, cluster, {"status": status}, "status")
    assert healing.becomes(name, "Ready", "SecretMissing")["status"] == "False"
    healing.patch(kind, cluster, {"spec": {"paused": True}})
    assert healing.becomes(name, "Ready", "Paused")["status"] == "Unknown"
    healing.delete(kind, cluster)
    assert healing.becomes(name, "Ready", "Deleting")["status"] == "Unknown"
    healing.patch(kind, cluster, {"metadata": {"finalizers": None}})
    healing.goes("CredentialHealth", name)


def test_bad_secrets_get_a_finding_and_no_write_and_a_good_one_behind_them_is_linked(healing):
    bad = {healing.secret(value): value for value in BAD}
    healing.linked()
    for name, value in bad.items():
        healing.becomes(name, "Ready", BAD[value])
        assert healing.value(name) == value
        assert "patch secrets" not in healing.writes(name)
    mended = next(iter(bad))
    healing.write(mended, eks_kubeconfig())
    healing.becomes(mended, "Reloadable", "Linked")
    assert healing.status(mended)["findings"] == []


def test_a_secret_without_its_label_is_found_and_is_linked_once_it_has_it(healing):
    prod = healing.linked()
    healing.patch("Secret", prod.secret_name, {"metadata": {"labels": None}})
    prod.wait_for_condition("Ready", "MissingClusterLabel")
    assert prod.value() == prod.written  # no agent sees it, so its file is gone
    healing.patch("Secret", prod.secret_name, {"metadata": {"labels": {manifests.CLUSTER_LABEL: prod.name}}})
    prod.wait_for_condition("Reloadable", "Linked")


def test_the_clock_alone_turns_fresh_and_then_ready_false_and_takes_the_link_out(healing):
    """A machine too slow to see the token alive is given one that lives longer."""
    for life in (5, 20, 80):
        now = int(time.time())
        name = healing.secret(value := samples.kubeconfig(samples.jwt(iat=now - life, exp=now + life)))
        first = wait_for(lambda: healing.find("CredentialHealth", name) and healing.status(name))  # noqa: B023
        if condition({"status": first}, "Fresh")["reason"] == "OnTime":
            break
    assert [found["reason"] for found in first["conditions"]] == ["Valid", "OnTime", "Linked", "NotObserved"]
    healing.becomes(name, "Ready", "TokenExpired")
    assert condition(healing.get("CredentialHealth", name), "Fresh")["reason"] == "RotationOverdue"
    assert healing.value(name) == value
    expected = {("Warning", "RotationOverdue"), ("Warning", "TokenExpired")}
    wait_for(lambda: set(healing.events(name)) == expected, "an Event for each")
    assert len(healing.events(name)) == 2


EDITS = {
    "its status is changed": ({"status": {"tokenRotations": 99, "server": "https://wrong.test"}}, "status"),
    "its status is erased": ({"status": None}, "status"),
    "its spec is changed": ({"spec": {"secretName": "other", "clusterName": "other"}}, ""),
    "its annotations are erased": ({"metadata": {"annotations": None}}, ""),
    "it is stamped for an install that does not exist": ({"metadata": {"annotations": {INSTALL: "a/b"}}}, ""),
    "it is stamped with nonsense": ({"metadata": {"annotations": {INSTALL: "default/../%2F?"}}}, ""),
    "it is deleted": None,
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_credential_health_is_put_right_with_its_history_when(healing, edit):
    prod = healing.linked()
    prod.rotate()
    healing.counts(prod.secret_name, 1)

    def content():
        found = healing.api.request("GET", path_of("CredentialHealth", healing.namespace))["items"]
        return [
            (one["metadata"].get("annotations"), one["spec"], one.get("status"))
            for one in found
            if one["metadata"]["name"] == prod.secret_name
        ]

    before = content()
    if EDITS[edit]:
        healing.patch("CredentialHealth", prod.secret_name, *EDITS[edit])
    else:
        healing.delete("CredentialHealth", prod.secret_name)
    wait_for(lambda: content() == before, "it to be as it was")


def test_a_credential_health_that_describes_nothing_is_removed(healing):
    metadata = {"namespace": healing.namespace, "name": "invented"}
    kind = {"apiVersion": "credhealer.io/v1alpha1", "kind": "CredentialHealth"}
    healing.api.create(kind | {"metadata": metadata, "spec": {"secretName": "invented"}})
    healing.goes("CredentialHealth", "invented")


def test_series_follow_the_status_and_go_with_the_last_of_secret_and_cluster(healing):
    prod, operator = healing.linked(), healing.running
    labels = {"cluster_namespace": healing.namespace, "cluster_name": prod.name, "secret": prod.secret_name}

    def metric(name, **more):
        return operator.metric(f"credhealer_credential_{name}", **labels, **more)

    prod.rotate()
    healing.counts(prod.secret_name, 1)
    expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(metric("expiry_timestamp_seconds")))
    assert expiry == healing.status(prod.secret_name)["expirationTime"]
    assert metric("changes_total", type="TokenOnly") == 1
    assert metric("condition", status="True") == 3

    healing.delete("Secret", prod.secret_name)
    prod.wait_for_condition("Ready", "SecretMissing")
    assert metric("expiry_timestamp_seconds") is None
    assert (metric("condition", type="Ready"), metric("condition", status="True")) == (1, None)
    healing.delete("Cluster", prod.name)
    healing.goes("CredentialHealth", prod.secret_name)
    assert operator.samples(**labels) == []


def test_kubectl_shows_the_columns_and_explains_the_fields(healing):
    prod = healing.linked()
    prod.rotate()
    healing.counts(prod.secret_name, 1)

    def row(*flags):
        selector = f"--field-selector=metadata.namespace={healing.namespace},metadata.name={prod.secret_name}"
        [only] = rows_of(healing.plane.kubectl("get", *flags, "-A", selector))
        return only

    narrow = row("credentialhealth")
    assert re.fullmatch(r"\d+[sm]\w*", narrow.pop("ROTATED"))
    assert narrow == {
        "NAMESPACE": healing.namespace,
        "NAME": prod.secret_name,
        "CLUSTER": prod.name,
        "READY": "True",
        "REASON": "Valid",
        "AUTH": "EKSToken",
        "RELOADABLE": "Linked",
        "EXPIRES": healing.status(prod.secret_name)["expirationTime"],
        "FRESH": "OnTime",
        "IN USE": "NotObserved",
        "SOURCE": "ClusterAPI",
        "CONNECTED": "Unknown",
        "ISSUED": "",
        "GRANTED": "",
        "RENEWED": "",
    }
    wide = row("credh", "-o", "wide")
    assert (wide["FRESH"], wide["SERVER"]) == ("OnTime", samples.SERVER)
    assert wide["MESSAGE"] == condition(prod.health(), "Ready")["message"]
    explained = healing.plane.kubectl("explain", "credentialhealth.status")
    assert "When the credential expires" in explained
    assert "<no description>" not in explained
