"""A grant is Ready only while its tool can do its work."""

import json

import pytest

from e2e.chaos.clock import Clock
from e2e.local import manifests
from e2e.local.api import path_of
from e2e.local.hand_made import answer_to
from e2e.local.wait import wait_for
from tests.integration.accounts.granting import ARGO, READ_PODS


def test_a_misspelt_role_is_reported_until_it_exists(fleet, site):
    fleet.cluster()
    fleet.grant(access={"clusterRole": (role := f"veiw-{site.namespace}")})
    fleet.start("--probe-interval=2")
    assert f"no ClusterRole {role}" in fleet.status(1, 0, 1)["failures"][0]["message"]
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    fleet.workload.api.create(rbac | {"metadata": {"name": role}, "rules": [READ_PODS]})
    fleet.status(matched=1, ready=1)


def test_a_restart_does_not_make_a_broken_grant_ready(fleet, site):
    prod = fleet.cluster(at=(proxy := fleet.proxy()))
    fleet.grant(access={"clusterRole": "veiw"})
    operator = fleet.start()
    fleet.status(1, 0, 1)
    assert operator.stop() == 0

    with proxy.refusing(503):
        fleet.start("--probe-interval=2")
        wait_for(
            lambda: "check its rights" in site.becomes(prod.secret_name, "Granted", "Issuing")["message"],
            "the condition to say what is not known",
        )
    assert "no ClusterRole veiw" in fleet.status(1, 0, 1)["failures"][0]["message"]


@pytest.mark.parametrize(
    ("secret", "key"), [({"tokenFileKeys": True}, "token-file"), ({"format": "ArgoCD"}, "namespaces")]
)
def test_an_edited_key_is_put_back_with_the_same_token(fleet, site, secret, key):
    prod = fleet.cluster()
    fleet.grant(
        access={"rules": [READ_PODS], "namespaces": ["default"]}, secret_name="{cluster}-tool", **secret
    )
    fleet.start()
    fleet.status(matched=1, ready=1)
    name = f"{prod.name}-tool"
    before = site.get("Secret", name)["data"]
    site.write(name, "edited", key)
    wait_for(lambda: site.get("Secret", name)["data"] == before, "the key to be put back")


def test_a_deleted_role_binding_is_noticed_and_repaired_beside_the_webhook(fleet, site):
    prod = fleet.cluster()
    fleet.grant(access={"rules": [READ_PODS], "namespaces": ["default"]})
    operator = fleet.start(issuing=True)
    fleet.issued(prod)
    fleet.status(matched=1, ready=1)
    assert operator.stop() == 0  # the next one has never seen the provider's token
    fleet.start_issuing("webhook", "--probe-interval=2")

    fleet.workload.api.delete("RoleBinding", "default", fleet.account_of(prod))
    assert "lacks some" in fleet.status(1, 0, 1)["failures"][0]["message"]
    prod.rotate()
    fleet.status(matched=1, ready=1)
    assert answer_to(site.value(f"{prod.name}-tool"), path_of("Pod", "default")) == 200


def test_a_token_that_expires_while_we_wait_for_the_provider_is_not_ready(fleet, site, tmp_path):
    clock, prod = Clock(tmp_path / "skew"), fleet.cluster()
    fleet.grant()
    fleet.change(tokenLife="10m")
    operator = fleet.start(issuing=True)
    fleet.issued(prod)
    fleet.status(matched=1, ready=1)
    assert operator.stop() == 0
    fleet.start(issuing=True, env=clock.environment)

    clock.skew(11 * 60)
    assert "has expired" in fleet.status(1, 0, 1)["failures"][0]["message"]


def test_one_refused_role_binding_costs_the_other_namespaces_neither_rights_nor_renewals(fleet, site):
    proxy, (closed, there) = fleet.proxy(), sorted(fleet.workload.api.new_namespace() for _ in range(2))
    prod = fleet.cluster(at=proxy)
    fleet.grant(access={"rules": [READ_PODS], "namespaces": [closed, there]})
    name = f"{prod.name}-tool"
    with proxy.refusing(403, lambda request: request.method == "POST" and f"/{closed}/" in request.path):
        fleet.start("--probe-interval=2")
        wait_for(lambda: site.find("Secret", name), "the Secret")
        assert f"namespace {closed}" in fleet.status(1, 0, 1)["failures"][0]["message"]
        first = site.value(name)
        fleet.change(tokenLife="30m")
        wait_for(lambda: site.value(name) != first, "a new token")
        assert answer_to(site.value(name), path_of("Pod", there)) == 200
    fleet.status(matched=1, ready=1)


def test_adoption_keeps_argo_cds_proxy_and_corrects_cluster_resources(fleet, site):
    prod, proxy_url = fleet.cluster(name="prod"), "http://proxy.example.test:3128"
    config = json.dumps({"bearerToken": prod.token, "proxyUrl": proxy_url})
    data = {"name": "prod", "server": prod.server, "config": config, "clusterResources": "true"}
    adopt = {"credhealer.io/adopt-by-grant": "tool"}
    site.api.create(manifests.secret(site.namespace, "cluster-prod", data, labels=ARGO, annotations=adopt))
    access = {"rules": [READ_PODS], "namespaces": ["default"]}
    fleet.grant(access=access, format="ArgoCD", secret_name="cluster-{cluster}")
    fleet.start()

    fleet.status(matched=1, ready=1)
    adopted = json.loads(site.value("cluster-prod", "config"))
    assert (adopted.get("proxyUrl"), adopted["bearerToken"] == prod.token) == (proxy_url, False)
    assert site.value("cluster-prod", "clusterResources") == b"false"


def test_argo_cd_is_never_given_a_missing_namespace(fleet, site):
    prod, missing = fleet.cluster(), f"a-{site.namespace}"
    access = {"rules": [READ_PODS], "namespaces": [missing, "default"]}
    fleet.grant(access=access, format="ArgoCD", secret_name="{cluster}-tool")
    operator, name = fleet.start("--probe-interval=2"), f"{prod.name}-tool"
    fleet.status(1, 0, 1)
    assert site.value(name, "namespaces") == b"default"
    assert operator.stop() == 0
    fleet.start("--probe-interval=2")
    site.settle()
    assert site.writes(name).count("patch secrets") == 0

    fleet.workload.api.new_namespace(missing)
    fleet.status(matched=1, ready=1)
    assert site.value(name, "namespaces").decode() == f"{missing},default"


@pytest.mark.parametrize("cause", ["refused", "no provider"])
def test_argo_cd_gets_a_new_namespace_only_once_it_is_bound_there(fleet, site, cause):
    proxy, added = fleet.proxy(), fleet.workload.api.new_namespace()
    prod = fleet.cluster(at=proxy, name="prod")
    fleet.grant(
        access={"rules": [READ_PODS], "namespaces": ["default"]}, format="ArgoCD", secret_name="{cluster}"
    )
    operator = fleet.start("--probe-interval=2", issuing=True)
    fleet.issued(prod)
    fleet.status(matched=1, ready=1)
    if cause == "no provider":
        assert operator.stop() == 0  # the next one has never seen the provider's token
        fleet.start("--probe-interval=2", issuing=True)

    with proxy.refusing(403, lambda request: request.method == "POST" and f"/{added}/" in request.path):
        fleet.change(access={"namespaces": ["default", added]})
        fleet.status(1, 0, 1)
        assert site.value("prod", "namespaces") == b"default"
    prod.rotate()
    fleet.status(matched=1, ready=1)
    wait_for(lambda: site.value("prod", "namespaces").decode() == f"default,{added}", "both to be listed")
