"""A grant starts from any Secret that holds one credential, and never writes it."""

import json

import pytest

from e2e.local import manifests
from e2e.local.api import ApiError
from e2e.local.eks import eks_token
from e2e.local.hand_made import answer_to
from e2e.local.wait import holds_for, wait_for
from tests.integration.accounts.granting import ADMIN, KIND, SOURCE

pytestmark = pytest.mark.xdist_group(__name__)

CROSSPLANE = "connection.crossplane.io/v1alpha1"
NAME = "credhealer.io/cluster-name"


def admin(fleet, at=None):
    return fleet.kubeconfig(fleet.workload.admin_token, at)


def failures(status):
    return {one["name"]: one["reason"] for one in (*status.get("failures", ()), *status.get("waiting", ()))}


@pytest.mark.parametrize("flags", [(), ("--no-discover",)], ids=["discovering", "not discovering"])
def test_each_layout_is_a_source_and_its_rotations_change_nothing(fleet, site, flags):
    certificate, viewer = (
        fleet.kubeconfig(fleet.workload.authority.client("a", groups)) for groups in (["system:masters"], [])
    )
    sources = [
        fleet.store(
            "eks", {"kubeconfig": fleet.kubeconfig(eks_token()), "endpoint": "x"}, SOURCE, CROSSPLANE
        ),
        fleet.store(
            "tenant-admin-kubeconfig",
            {"admin.conf": certificate, "admin.svc": viewer, "super-admin.conf": viewer},
            SOURCE | {"kamaji.clastix.io/component": "admin-kubeconfig"},
            annotations={NAME: "tenant"},
        ),
        fleet.store("vc-dev", {"config": certificate, "certificate-authority": "x"}, SOURCE),
        fleet.store(
            "ocp-kubeconfig",
            {"kubeconfig": certificate},
            SOURCE | {"hive.openshift.io/secret-type": "kubeconfig"},
        ),
        fleet.store("by-terraform", {"admin.yaml": admin(fleet)}, SOURCE),
    ]
    fleet.grant_from_secrets(secret={"copyClusterLabels": list(SOURCE)})
    fleet.start(*flags)
    fleet.status(matched=5, ready=5)
    granted = [f"{name}-tool" for name in ("eks", "tenant", "vc-dev", "ocp", "by-terraform")]
    assert [answer_to(site.value(name)) for name in granted] == [200] * 5
    assert answer_to(site.value("eks-tool"), "/api/v1/pods") == 403

    for rotations in range(1, 4):
        site.write("eks", fleet.kubeconfig(eks_token(900 + rotations)), "kubeconfig")
        site.counts("eks", rotations)
    written = [one for name in (*sources, *granted) for one in site.writes(name) if one.endswith(" secrets")]
    assert written == ["create secrets"] * 5
    fleet.status(matched=5, ready=5)  # the grant's own Secrets have the selected label too
    assert site.status("tenant-tool")["grantedBy"]["secretName"] == "tenant-admin-kubeconfig"


def test_a_source_that_cannot_be_used_says_why(fleet, site):
    fleet.store("a-kubeconfig", {"value": admin(fleet)}, SOURCE)
    fleet.grant_from_secrets()
    fleet.start()
    fleet.status(matched=1, ready=1)
    first = site.value("a-tool")
    elsewhere = manifests.kubeconfig("https://127.0.0.2:8443", fleet.workload.ca, fleet.workload.admin_token)
    fleet.store("a", {"value": admin(fleet)}, SOURCE)
    fleet.store("vc-local", {"config": elsewhere}, SOURCE)
    fleet.store("copy", {"value": first}, SOURCE)
    fleet.store("two", {"east": admin(fleet), "west": admin(fleet)}, SOURCE)
    fleet.store("misnamed", {"value": admin(fleet)}, SOURCE, annotations={NAME: "Prod EU"})
    fleet.store("empty", {}, SOURCE, CROSSPLANE)
    fleet.store("a-mirror", {"value": admin(fleet)}, SOURCE | {"credhealer.io/is-mirror": "true"})
    status = fleet.status(matched=7, ready=1, failed=5)
    assert failures(status) == {
        "a": "NameTaken",
        "vc-local": "LoopbackServer",
        "copy": "CannotIssue",
        "two": "CannotIssue",
        "misnamed": "CannotIssue",
        "empty": "KeyMissing",
    }
    assert f"already for the Secret {site.namespace}/a-kubeconfig" in status["failures"][0]["message"]
    assert (site.value("a-tool"), len(fleet.ours("ServiceAccount")), site.status("empty")) == (first, 1, {})

    site.annotate("Secret", "a", NAME, "b")
    site.annotate("Secret", "two", "credhealer.io/kubeconfig-key", "west")
    site.write("empty", admin(fleet), "kubeconfig")
    fleet.status(matched=7, ready=4, failed=3)
    site.annotate("Secret", "a", NAME, "B!")
    fleet.status(matched=7, ready=3, failed=4)
    assert answer_to(site.value("b-tool")) == 200


def test_a_source_that_is_made_again_keeps_its_token_and_one_that_goes_loses_it(fleet, site):
    for name in ("again", "unlabelled", "deleted", "while-down"):
        fleet.store(name, {"value": admin(fleet)}, SOURCE)
    fleet.grant_from_secrets(secret={"deletionPolicy": "Delete"})
    operator = fleet.start("--no-discover")
    fleet.status(matched=4, ready=4)
    kept, account = site.value("again-tool"), site.status("again")["accounts"][0]["name"]

    site.delete("Secret", "again")
    fleet.store("again", {"value": admin(fleet)}, SOURCE)
    site.patch("Secret", "unlabelled", {"metadata": {"labels": None}})
    site.delete("Secret", "deleted")
    for name in ("unlabelled", "deleted"):
        site.goes("Secret", f"{name}-tool")
        site.goes("CredentialHealth", name)
    assert operator.stop() == 0
    site.patch("Secret", "while-down", {"metadata": {"labels": None}})
    fleet.start("--no-discover")
    site.goes("CredentialHealth", "while-down")
    fleet.status(matched=1, ready=1)
    assert (fleet.ours("ServiceAccount"), site.value("again-tool")) == ([account], kept)


def test_access_revoke_and_revert_cover_it(fleet, site):
    fleet.store("connection", {"kubeconfig": admin(fleet)}, SOURCE, CROSSPLANE, annotations={NAME: "prod"})
    fleet.grant_from_secrets(access=ADMIN, tokenType="SecretBased", tokenLife="90d")
    operator = fleet.start()
    fleet.status(matched=1, ready=1)
    leaked = site.value("prod-tool")
    (listed,) = json.loads(fleet.run("access", "prod", "-o", "json").stdout)["accounts"]
    assert (listed["cluster"], listed["tokenType"], listed["state"]) == ("prod", "SecretBased", "Active")

    done = fleet.run("revoke", "prod", "--yes")
    assert (done.returncode, answer_to(leaked), answer_to(site.value("prod-tool"))) == (0, 401, 200)
    assert operator.stop() == 0
    written = len(site.writes())
    operator = fleet.start()
    wait_for(lambda: operator.metric("credhealer_leader") == 1, "a leader")
    holds_for(lambda: len(site.writes()) == written, 2, "a restart after a revocation to write nothing")

    assert operator.stop() == 0
    assert fleet.revert("--force").returncode == 0
    assert fleet.ours() == []


def test_the_api_server_refuses_a_grant_that_could_select_by_accident(fleet, site):
    def refusal(**spec):
        spec |= {"access": ADMIN, "secret": {"format": "Kubeconfig"}}
        with pytest.raises(ApiError) as refused:
            site.api.create(
                {
                    "apiVersion": "credhealer.io/v1alpha1",
                    "kind": KIND,
                    "metadata": {"name": "a"},
                    "spec": spec,
                }
            )
        return str(refused.value)

    here, absent = {"namespaces": ["a"]}, {"matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]}
    assert "either clusters or secrets" in refusal()
    assert "either clusters or secrets" in refusal(
        clusters=here, secrets=here | {"selector": {"matchLabels": SOURCE}}
    )
    assert "selector: Required" in refusal(secrets=here)
    for selector in ({}, {"matchLabels": {}}, absent):
        assert "must require a label" in refusal(secrets=here | {"selector": selector})
    assert "between 10m and" in refusal(clusters=here, tokenLife="366d")
