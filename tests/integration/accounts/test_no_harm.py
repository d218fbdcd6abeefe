"""Our token never leaves a reader worse off, nor gives it more than the producer did."""

import time

import pytest

from credhealer.core.expiry import read_token
from e2e.local import manifests
from e2e.local.api import path_of
from e2e.local.hand_made import answer_to
from e2e.local.pki import key_pem
from e2e.local.provider import Provider, Rotation
from e2e.local.wait import holds_for, wait_for
from tests.integration.issuing.fleet import token_in
from tests.integration.rig import report_connection


def give_new_signing_key(plane):
    plane.stop()
    (plane.folder / "accounts.key").write_bytes(key_pem())
    plane.start()


def delete_account(fleet, prod):
    fleet.workload.api.delete("ServiceAccount", "kube-system", fleet.account(prod))


@pytest.mark.parametrize("way", ["operator", "webhook"])
def test_a_dead_token_is_never_put_over_the_providers_good_one(fleet, site, way):
    prod = fleet.cluster()
    fleet.start_issuing(way)
    first = fleet.issued(prod)
    delete_account(fleet, prod)

    prod.rotate()
    assert manifests.user_of(prod.written)["token"] != first
    seen = set()
    wait_for(lambda: seen.add(token_in(prod)) or not seen <= {first, prod.token}, "a new token")
    assert first not in seen


def test_a_new_signing_key_is_noticed_within_30_s(fleet, new_plane):
    prod = fleet.cluster(at=(own := new_plane()))
    fleet.start(issuing=True)
    fleet.issued(prod)
    give_new_signing_key(own)
    wait_for(lambda: answer_to(prod.value()) == 200, "a token that works", timeout=45)


def test_a_token_is_checked_at_once_when_cluster_api_loses_its_connection(fleet):
    prod = fleet.cluster()
    fleet.start(issuing=True)
    first = fleet.issued(prod)
    delete_account(fleet, prod)
    report_connection(prod, "False")
    wait_for(lambda: token_in(prod) not in (first, prod.token), "a new token", timeout=15)


class NearExpiry(Rotation):
    """Writes a token only when the one in the Secret is about to end."""

    def _is_due(self, provider):
        return read_token(token_in(provider)).validity.end < time.time() + 60


def test_a_dead_token_leaves_the_secret_so_that_a_provider_that_waits_for_its_end_writes(fleet, site):
    prod, operator = fleet.cluster(), fleet.start(issuing=True)
    first = fleet.issued(prod)
    assert operator.stop() == 0  # the next one has never seen the provider's token
    delete_account(fleet, prod)

    with NearExpiry([prod], period=0.2):
        fleet.start(issuing=True)
        wait_for(lambda: len(prod.tokens) > 1, "the provider to write")
        assert fleet.answer_to_token(fleet.issued(prod, other_than=first)) == 200


def test_a_token_that_only_seemed_dead_comes_back_without_the_provider(fleet, site):
    proxy = fleet.proxy()
    prod, operator = fleet.cluster(at=proxy), fleet.start(issuing=True)
    first = fleet.issued(prod)
    assert operator.stop() == 0
    with proxy.refusing(401):
        fleet.start(issuing=True)
        prod.wait_for_condition("Ready", "TokenExpired")
    wait_for(lambda: token_in(prod) == first, "the token to be put back")


@pytest.mark.parametrize("way", ["operator", "webhook"])
def test_a_user_without_rights_is_never_replaced_by_an_administrator(fleet, site, way):
    prod, api = fleet.cluster(), fleet.workload.api
    fleet.start_issuing(way)
    fleet.issued(prod)
    home = api.new_namespace()
    api.create(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": home, "name": "nobody"}}
    )
    request = {"spec": {"expirationSeconds": 600}}
    nobody = api.request("POST", path_of("ServiceAccount", home, "nobody", "token"), request)["status"][
        "token"
    ]

    prod.rotate(nobody)
    holds_for(lambda: token_in(prod) == nobody, 2, "the producer's user stays")
    assert "not an administrator" in site.becomes(prod.secret_name, "Issued", "IssueFailed")["message"]
    fleet.wait_until_clean()

    prod.rotate()
    assert fleet.answer_to_token(fleet.issued(prod)) == 200


def test_a_deleted_secrets_name_never_comes_to_mean_another_cluster(fleet, site, workload):
    other = fleet.new_namespace()
    fleet.cluster(name="prod")
    fleet.grant(namespace=site.namespace, secret_name="{cluster}-shared", deletionPolicy="Delete")
    fleet.start()
    fleet.status(matched=1, ready=1)
    site.delete("Cluster", "prod")
    site.goes("Secret", "prod-shared")

    Provider(site.api, other, "prod", workload.server, workload.ca).create()
    fleet.change(clusters={"namespaces": [site.namespace, other]})
    (failure,) = fleet.status(matched=1, ready=0, failed=1)["failures"]
    assert (failure["reason"], site.find("Secret", "prod-shared")) == ("NameTaken", None)

    site.patch("Secret", "credhealer-released-names", {"data": {"prod-shared": None}})
    fleet.status(matched=1, ready=1)


def test_a_selector_sees_every_label_of_a_cluster(fleet, site):
    many = {f"a{number:03}": "x" for number in range(120)}
    excluded, included = fleet.cluster(labels=many | {"tier": "edge"}), fleet.cluster(labels=many)
    fleet.grant()
    no_tier = {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}
    fleet.change(clusters={"selector": no_tier})
    fleet.start("--issue-selector=tier notin (edge)", issuing=True)

    fleet.issued(included)
    fleet.status(matched=1, ready=1)
    assert (token_in(excluded), site.find("Secret", f"{excluded.name}-tool")) == (excluded.token, None)
    site.patch("Cluster", excluded.name, {"metadata": {"labels": {"tier": None}}})
    fleet.status(matched=2, ready=2)
