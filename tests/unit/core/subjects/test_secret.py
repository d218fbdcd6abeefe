"""What is read from Secrets and Clusters as the API gives them."""

import pytest

from credhealer.agent.reading import read_secret
from credhealer.core.api.times import rfc3339
from credhealer.core.kubeconfig import parse
from credhealer.core.link import link
from credhealer.core.sources import cluster_api
from credhealer.core.subjects import secret
from credhealer.core.subjects.cluster import cluster_facts
from credhealer.core.subjects.inspection import inspect_secret
from e2e.local import manifests
from tests.samples import LINK, MARKER, certificate_user, kubeconfig

LABELLED = {"cluster.x-k8s.io/cluster-name": "prod"}
WATCHED = {"credhealer.io/watch": "true"}
KEY = "credhealer.io/kubeconfig-key"


@pytest.mark.parametrize(
    ("name", "labels", "in_scope"),
    [
        ("prod-kubeconfig", LABELLED, True),
        ("prod-user-kubeconfig", LABELLED, False),
        ("prod-ca", LABELLED, False),
        ("prod-kubeconfig", {}, False),
        ("anything", WATCHED, True),
        ("anything", {"credhealer.io/watch": "false"}, False),
    ],
)
def test_a_secret_is_in_scope_by_its_name_and_label_or_by_opting_in(name, labels, in_scope):
    manifest = manifests.secret("ns", name, {"value": kubeconfig()}, labels=labels)
    assert secret.is_labelled_kubeconfig(manifest) is in_scope
    assert secret.is_labelled_kubeconfig(manifest) is in_scope


@pytest.mark.parametrize(
    ("keys", "annotations", "of_cluster", "key"),
    [
        (["config", "kubeconfig", "value.yaml"], {}, False, "value.yaml"),
        (["config", "other"], {}, False, "config"),
        (["value", "other"], {KEY: "other"}, False, "other"),
        (["value"], {KEY: "other"}, False, None),
        (["value", "other"], {KEY: "other"}, True, "value"),
        (["kubeconfig"], {}, True, None),
    ],
)
def test_the_key_is_the_one_that_the_secrets_readers_use(keys, annotations, of_cluster, key):
    manifest = manifests.secret("ns", "s", dict.fromkeys(keys, "x"), annotations=annotations)
    assert secret.secret_facts(manifest, cluster_api.SOURCE if of_cluster else None).key == key


def test_the_agent_and_the_operator_name_the_same_file_whether_or_not_it_is_linked():
    plain = manifests.cluster_secret("ns", "prod", kubeconfig(), uid="1")
    linked = manifests.cluster_secret("ns", "prod", link(parse(kubeconfig()), LINK), uid="1")
    name = inspect_secret(plain)[0].credential.token_file_name
    assert read_secret(plain)[:2] == read_secret(linked)[:2] == (name, MARKER)


@pytest.mark.parametrize(
    "value",
    [
        lambda: b"",
        lambda: b"\xff",
        lambda: kubeconfig(certificate_user()),
        lambda: kubeconfig({"token": "t", "tokenFile": "/theirs"}),
    ],
)
def test_no_file_is_kept_for_a_secret_that_cannot_be_linked(value):
    assert read_secret(manifests.cluster_secret("ns", "prod", value()))[:2] == ("", "")


def writer(manager, operation, hour, *keys):
    fields = {"f:data": {f"f:{key}": {} for key in keys}}
    return {
        "manager": manager,
        "operation": operation,
        "time": f"2026-01-01T{hour}:00:00Z",
        "fieldsV1": fields,
    }


def test_our_own_write_is_neither_a_renewal_nor_an_apply():
    writers = [
        writer("capa", "Update", 10),
        writer("flux", "Apply", 11, "other"),
        writer("credhealer", "Update", 12, "value"),
    ]
    facts = secret.secret_facts(manifests.cluster_secret("ns", "prod", "x", managedFields=writers))
    assert (rfc3339(facts.written), facts.applied_by) == ("2026-01-01T11:00:00Z", None)


def test_the_manager_that_applied_the_key_and_the_controlling_owner_are_named():
    owners = [
        {"kind": "Cluster", "name": "prod"},
        {"kind": "TalosControlPlane", "name": "cp", "controller": True},
    ]
    metadata = {"managedFields": [writer("flux", "Apply", 11, "value")], "ownerReferences": owners}
    facts = secret.secret_facts(manifests.cluster_secret("ns", "prod", "x", **metadata))
    assert (facts.applied_by, facts.owner) == ("flux", "TalosControlPlane/cp")


@pytest.mark.parametrize(
    ("host", "port", "endpoint"),
    [
        ("api.example.test", 6443, "api.example.test:6443"),
        ("https://ABC.eks.example.test", 443, "abc.eks.example.test:443"),
        ("https://api.example.test", 6443, "api.example.test:6443"),
        ("https://api.example.test:8443/", 443, "api.example.test:8443"),
        ("api.example.test.", 0, "api.example.test:443"),
        ("fd00::1", 6443, "[fd00::1]:6443"),
        ("", 0, None),
    ],
)
def test_a_clusters_endpoint_is_read_however_its_provider_writes_it(host, port, endpoint):
    manifest = {"metadata": {"name": "prod"}, "spec": {"controlPlaneEndpoint": {"host": host, "port": port}}}
    assert cluster_facts(manifest).endpoint == endpoint


@pytest.mark.parametrize(
    ("status", "provisioned"),
    [
        (None, False),
        ({"phase": "Provisioned", "initialization": {"controlPlaneInitialized": True}}, True),
        ({"phase": "Provisioned", "controlPlaneReady": True}, True),
        (
            {
                "controlPlaneReady": False,
                "conditions": [{"type": "ControlPlaneInitialized", "status": "True"}],
            },
            True,
        ),
        (
            {"phase": "Provisioned", "conditions": [{"type": "ControlPlaneInitialized", "status": "False"}]},
            False,
        ),
        ({"phase": "Provisioned"}, True),
    ],
)
def test_a_secret_is_due_once_the_control_plane_is_up_and_not_just_the_infrastructure(status, provisioned):
    assert cluster_facts({"metadata": {"name": "prod"}, "status": status}).provisioned is provisioned


def test_a_cluster_is_paused_by_its_spec_or_by_the_annotation():
    annotated = manifests.cluster("ns", "prod", annotations={"cluster.x-k8s.io/paused": ""})
    clusters = [manifests.cluster("ns", "prod"), manifests.cluster("ns", "prod", paused=True), annotated]
    assert [cluster_facts(cluster).paused for cluster in clusters] == [False, True, True]
