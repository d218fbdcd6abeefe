"""A workload cluster's refusal is met calmly and explained, and the settings that avoid it work."""

from types import SimpleNamespace

import pytest

from credhealer.core.expiry import read_token
from e2e.local.consumers import client_go_request
from e2e.local.hand_made import answer_to
from e2e.local.invariants import condition
from e2e.local.wait import holds_for, wait_for
from tests.integration.accounts.granting import READ_PODS


def creates(resource):
    return lambda request: request.method == "POST" and request.path.endswith(f"/{resource}")


@pytest.mark.parametrize(
    ("resource", "advice"), [("serviceaccounts", "accounts.namespace"), ("clusterrolebindings", "Kyverno")]
)
def test_it_backs_off_holds_still_names_the_remedy_and_deletes_nothing(fleet, site, resource, advice):
    proxy = fleet.proxy()
    prod = fleet.cluster(at=proxy)
    with proxy.refusing(403, creates(resource)):
        fleet.start(issuing=True)
        failure = site.becomes(prod.secret_name, "Issued", "IssueFailed")

        def tries():
            return [request.time for request in proxy.requests if request.status == 403]

        site.settle()
        writes = len(site.writes(prod.secret_name))
        wait_for(lambda: len(tries()) >= 3, "two more tries")
        first, second, third = tries()[:3]
        assert (second - first > 3.5, third - second > 7) == (True, True)
        assert (len(site.writes(prod.secret_name)), condition(prod.health(), "Issued")) == (writes, failure)
        assert [request.path for request in proxy.requests if request.method == "DELETE"] == []
        assert advice in failure["message"]


def test_an_account_that_cannot_be_deleted_loses_its_rights_and_the_message_names_rosa(fleet, site):
    prod, proxy, _ = fleet.granted_behind_a_proxy()
    account = fleet.account_of(prod)
    with proxy.refusing(
        403, lambda request: request.method == "DELETE" and "/serviceaccounts/" in request.path
    ):
        fleet.change(clusters={"selector": {"matchLabels": {"no": "match"}}})
        assert "ROSA" in site.becomes(prod.secret_name, "Granted", "RevokeFailed")["message"]
        assert fleet.objects(account) == ["ServiceAccount"]


def test_accounts_move_to_a_new_namespace_with_no_gap_and_a_revert_finds_them(fleet, site):
    prod, home = fleet.cluster(), f"accounts-{site.namespace}"
    fleet.grant()
    operator = fleet.start(issuing=True)
    first = fleet.issued(prod)
    fleet.status(matched=1, ready=1)
    assert operator.stop() == 0
    fleet.answer_renewal_requests(prod)
    operator = fleet.start(f"--account-namespace={home}", "--issued-token-drain=10", issuing=True)

    def have_moved():
        for kubeconfig in (prod.value(), site.value(f"{prod.name}-tool")):
            assert answer_to(kubeconfig, "/api/v1/secrets") == 200
        return [one["metadata"]["namespace"] for one in fleet.our_objects("ServiceAccount")] == [home, home]

    wait_for(have_moved, "the accounts to move")
    assert (read_token(fleet.issued(prod, other_than=first)).claims.namespace, have_moved()) == (home, True)
    fleet.status(matched=1, ready=1)
    assert operator.stop() == 0
    assert (fleet.revert("--force").returncode, fleet.ours()) == (0, [])


def test_while_a_move_is_refused_the_old_account_stays_and_follows_the_grant(fleet, site):
    prod, proxy, operator = fleet.granted_behind_a_proxy()
    kubeconfig = site.value(f"{prod.name}-tool")
    assert operator.stop() == 0
    with proxy.refusing(403, creates("serviceaccounts")):
        fleet.start("--account-namespace=default")
        fleet.change(access={"clusterRole": None, "rules": [READ_PODS]})
        paths = ("/api/v1/secrets", "/api/v1/pods")
        wait_for(lambda: [answer_to(kubeconfig, one) for one in paths] == [403, 200], "narrower rights")


def test_a_status_without_the_accounts_namespace_costs_no_account_its_rights(fleet, site):
    prod, flag = fleet.cluster(), "--account-namespace=default"
    fleet.grant()
    operator = fleet.start(flag)
    fleet.status(matched=1, ready=1)
    assert operator.stop() == 0
    site.patch(
        "CredentialHealth", prod.secret_name, {"status": {"accounts": None}}, "status"
    )  # as an old CRD does
    before = fleet.our_objects("ClusterRoleBinding")
    fleet.start(flag)

    def namespaces():
        return [one["namespace"] for one in site.status(prod.secret_name).get("accounts", ())]

    wait_for(lambda: namespaces() == ["default"], "the account to be on record again")
    holds_for(lambda: fleet.our_objects("ClusterRoleBinding") == before, 5, "the binding stays")
    assert namespaces() == ["default"]


def test_a_shorter_token_life_replaces_a_longer_token(fleet):
    prod, operator = fleet.cluster(), fleet.start(issuing=True)
    first = fleet.issued(prod)
    assert operator.stop() == 0
    fleet.answer_renewal_requests(prod)
    fleet.start("--issued-token-life=40m", issuing=True)
    start, end = read_token(fleet.issued(prod, other_than=first)).validity
    assert end - start == 40 * 60


def test_a_ca_bundle_with_one_bad_block_works_as_it_does_in_client_go(fleet, workload):
    bad = b"-----BEGIN CERTIFICATE-----\nbm90IGEgY2VydGlmaWNhdGU=\n-----END CERTIFICATE-----\n"
    prod = fleet.cluster(at=SimpleNamespace(server=workload.server, ca=bad + workload.ca))
    assert not client_go_request([prod.value()])[0].get("refused")
    fleet.start(issuing=True)
    assert fleet.answer_to_token(fleet.issued(prod)) == 200
