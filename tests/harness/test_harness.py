"""The instruments of the other tests can tell good from bad."""

import copy
import signal
import subprocess
import sys

import psutil
import pytest

from e2e import ROOT
from e2e.local import manifests
from e2e.local.api import Api, ApiError
from e2e.local.consumers import CapiConsumer, client_go_parse
from e2e.local.eks import eks_token
from e2e.local.invariants import check_status
from e2e.local.wait import wait_for


def client(plane, token):
    return Api.from_kubeconfig(manifests.kubeconfig(plane.server, plane.ca, token))


def test_the_server_accepts_an_eks_token_until_its_date_and_remembers_seeing_it(plane):
    good, expired = eks_token(), eks_token(lifetime=-1)

    assert client(plane, good).get("Namespace", None, "default")
    with pytest.raises(ApiError, match="401"):
        client(plane, expired).get("Namespace", None, "default")
    assert {good, expired} <= plane.tokens.seen
    assert {good, expired} & plane.tokens.refused == {expired}


def test_an_account_has_only_its_rules_and_its_writes_are_counted(plane, namespace):
    account = plane.account(
        namespace, "a", [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]}]
    )
    limited = Api.from_kubeconfig(account.kubeconfig)

    def created():
        try:
            return limited.create(manifests.secret(namespace, "s", {}))
        except ApiError:
            return None  # the authorizer has not seen the Role yet

    wait_for(created)
    with pytest.raises(ApiError, match="403"):
        limited.items("Secret", namespace)
    done = wait_for(lambda: [write for write in plane.writes(account.user) if write.code == 201])
    assert done == [(account.user, "create", "secrets", namespace, "s", 201)]


@pytest.mark.parametrize(("style", "link_after"), [("aws", None), ("gcp", "/a/file")])
def test_a_rotation_erases_or_keeps_a_link_as_that_provider_does(api, provider, style, link_after):
    prod = provider(style=style)
    linked = manifests.kubeconfig(prod.server, prod.ca, {"token": prod.token, "tokenFile": "/a/file"}, "prod")
    api.patch("Secret", prod.namespace, prod.secret_name, {"data": {"value": manifests.encode(linked)}})

    token = prod.rotate()

    assert prod.link() == link_after
    assert manifests.user_of(prod.value())["token"] == token != prod.tokens[0]


@pytest.mark.parametrize(
    ("style", "group", "keys"),
    [("aws", "controlplane", {"value", "relative", "token-file"}), ("gcp", "infrastructure", {"value"})],
)
def test_a_provider_writes_two_secrets_that_the_clusters_control_plane_owns(
    api, namespace, provider, style, group, keys
):
    provider(style=style)
    cluster = api.get("Cluster", namespace, "prod")
    reference = cluster["spec"]["controlPlaneRef"]
    secrets = {secret["metadata"]["name"]: secret for secret in api.items("Secret", namespace)}

    assert reference["apiGroup"] == f"{group}.cluster.x-k8s.io"
    assert cluster["status"]["initialization"]["controlPlaneInitialized"]
    assert {name: (one["metadata"]["labels"], set(one["data"])) for name, one in secrets.items()} == {
        "prod-kubeconfig": ({manifests.CLUSTER_LABEL: "prod"}, keys),
        "prod-user-kubeconfig": ({manifests.CLUSTER_LABEL: "prod-user"}, {"value"}),
    }
    assert set(manifests.user_of(manifests.secret_value(secrets["prod-user-kubeconfig"]))) == {"exec"}
    for secret in secrets.values():
        (owner,) = secret["metadata"]["ownerReferences"]
        assert reference == {
            "apiGroup": owner["apiVersion"].split("/")[0],
            "kind": owner["kind"],
            "name": owner["name"],
        }


def test_the_crds_know_every_field_that_the_tests_write_and_refuse_an_invented_one(api, namespace):
    for manifest in (
        manifests.cluster(namespace, "a", "https://a.test"),
        manifests.cluster(namespace, "a", "https://a.test", "v1beta1"),
        manifests.aws_control_plane(namespace, "a"),
        *(manifests.flux_object(namespace, "a", "b", kind, "c") for kind in manifests.FLUX_VERSIONS),
    ):
        assert api.create(manifest, dryRun="All", fieldValidation="Strict")
        manifest["spec"]["invented"] = True
        with pytest.raises(ApiError, match="unknown field"):
            api.create(manifest, dryRun="All", fieldValidation="Strict")


def test_client_go_reports_the_current_context_or_a_refusal():
    good, bad = client_go_parse([manifests.kubeconfig("https://a.test", None, "t"), b"a:\n\tb"])

    assert (good["cluster"], good["user"]) == ({"server": "https://a.test"}, {"token": "t"})
    assert "refused" not in good
    assert "line 2" in bad["refused"]


def test_the_cluster_cache_reports_what_it_lists(plane, namespace, provider, tmp_path):
    provider()
    for name in "abc":
        metadata = {"namespace": namespace, "name": name}
        plane.api.create(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"k": "v" * 999}}
        )

    with CapiConsumer(plane.kubeconfig, tmp_path / "log", [namespace], namespace) as consumer:
        counts = consumer.wait_until_ready().wait_for_listing(namespace, "prod")

        assert (counts["connects"], counts["objectsListed"], counts["linked"]) == (1, 3, False)
        assert 3000 < counts["bytesListed"] < 6000
        assert consumer.totals()["requests"] >= 3
        assert consumer.metric("capi_cluster_cache_connection_up", cluster_name="prod") == 1


def test_a_child_ends_when_its_parent_is_killed(tmp_path):
    script = (
        "import os, pathlib, sys; from e2e.local.process import Process;"
        "print(Process(['sleep', '600'], pathlib.Path(sys.argv[1])).pid, flush=True);"
        "os.kill(os.getpid(), 9)"
    )
    parent = subprocess.run([sys.executable, "-c", script, tmp_path / "log"], cwd=ROOT, capture_output=True)

    def ended():
        try:
            return psutil.Process(int(parent.stdout)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert parent.returncode == -signal.SIGKILL
    wait_for(ended, "the child to end")


SOUND = {
    "metadata": {"name": "prod-kubeconfig"},
    "status": {
        "authType": "EKSToken",
        "conditions": [
            {"type": type_, "status": "True", "reason": reason, "lastTransitionTime": "2026-01-01T10:00:00Z"}
            for type_, reason in [("Ready", "Valid"), ("Fresh", "OnTime"), ("Reloadable", "Linked")]
        ],
    },
}
FAULTS = {
    "the conditions are": lambda status: status["conditions"].pop(),
    "does not say why": lambda status: status["conditions"][1].update(status="False", reason="Paused"),
    "is True for the reason": lambda status: status["conditions"][2].update(reason="NoAgent"),
    "beside the errors": lambda status: status.update(
        findings=[{"reason": "TokenExpired", "severity": "Error", "message": "m"}]
    ),
    "not in UTC": lambda status: status.update(expirationTime="tomorrow"),
    "holds a credential": lambda status: status.update(server=eks_token()),
}


@pytest.mark.parametrize("complaint", FAULTS)
def test_the_status_checker_names_each_broken_rule(complaint):
    health = copy.deepcopy(SOUND)
    check_status(health)

    FAULTS[complaint](health["status"])

    with pytest.raises(AssertionError, match=complaint):
        check_status(health)
