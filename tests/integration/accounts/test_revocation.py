"""Taking rights away never waits for the provider, and never fails in silence."""

import time

import pytest

from e2e.local.api import path_of
from e2e.local.eks import eks_token
from e2e.local.hand_made import answer_to
from e2e.local.wait import holds_for, wait_for
from tests.integration.accounts.granting import ADMIN, KIND, READ_PODS
from tests.integration.rig import LINK

RECORD = "credhealer-remaining-accounts"


def with_only_the_issued_token(fleet):
    """Returns a cluster with an admin grant, under an operator that never saw the provider's token."""
    prod = fleet.cluster()
    fleet.grant(access=ADMIN)
    operator = fleet.start(issuing=True)
    fleet.issued(prod)
    fleet.status(matched=1, ready=1)
    assert operator.stop() == 0
    fleet.start(issuing=True)
    return prod, fleet.site.value(f"{prod.name}-tool")


def test_a_deleted_grant_is_revoked_while_the_provider_is_silent(fleet, site):
    prod, kubeconfig = with_only_the_issued_token(fleet)
    account = fleet.account_of(prod)
    site.api.delete(KIND, None, "tool")
    wait_for(lambda: fleet.objects(account) == [], "the account to go")
    wait_for(lambda: answer_to(kubeconfig) == 401, "its token to be refused")


def test_a_grant_is_narrowed_while_the_provider_is_silent_but_never_widened(fleet):
    prod, kubeconfig = with_only_the_issued_token(fleet)

    def answers():
        return [answer_to(kubeconfig, path_of(kind)) for kind in ("Secret", "Pod")]

    fleet.change(access={"clusterRole": None, "rules": [READ_PODS]})
    wait_for(lambda: answers() == [403, 200], "the rights to be narrowed")
    fleet.status(matched=1, ready=1)

    fleet.change(access={"rules": [READ_PODS | {"resources": ["pods", "secrets"]}]})
    wait_for(lambda: fleet.asked_at(prod), "a request for the provider's token")
    assert answers() == [403, 200]
    prod.rotate()
    wait_for(lambda: answers() == [200, 200], "the rights to be widened")


def test_a_grant_is_narrowed_even_if_its_secret_cannot_be_written(fleet, site):
    prod = fleet.cluster()
    fleet.grant(access=ADMIN)
    operator = fleet.start()
    fleet.status(matched=1, ready=1)
    kubeconfig = site.value(f"{prod.name}-tool")
    assert operator.stop() == 0
    site.annotate("Secret", f"{prod.name}-tool", "credhealer.io/grant", None)
    fleet.change(access={"clusterRole": None, "rules": [READ_PODS]})
    fleet.start()
    wait_for(lambda: answer_to(kubeconfig) == 403, "the rights to be narrowed")


def test_a_revert_searches_again_once_the_provider_has_replaced_a_refused_token(fleet, site):
    prod, _ = stopped_with_a_grant(fleet)
    site.delete("Secret", f"{prod.name}-tool")
    site.delete("CredentialHealth", prod.secret_name)
    prod.rotate(fleet.workload.tokens.allow(eks_token(), 0))
    fleet.answer_renewal_requests(prod)
    assert (fleet.revert().returncode, fleet.ours()) == (0, [])


def test_an_administrators_grant_revokes_itself_when_nothing_else_can(fleet, site):
    prod = fleet.cluster()
    fleet.grant(access=ADMIN)
    fleet.grant("reader")
    fleet.start()
    for name in ("tool", "reader"):
        fleet.status(matched=1, ready=1, name=name)
    prod.rotate(fleet.workload.tokens.allow(eks_token(), 0))
    site.counts(prod.secret_name, 1)

    site.api.delete(KIND, None, "reader")
    site.api.delete(KIND, None, "tool")
    fleet.wait_until_clean()


def test_its_binding_goes_too_when_the_api_server_is_about_to_forget_the_token(fleet, site):
    prod, proxy, _ = fleet.granted_behind_a_proxy()
    prod.rotate(fleet.workload.tokens.allow(eks_token(), 0))
    site.counts(prod.secret_name, 1)

    # The server remembers a token for 10 s from its first use. That ends between the two deletions.
    issued = next(request.time for request in proxy.requests if request.path.endswith("/token"))
    holds_for(fleet.ours, issued + 7.5 - time.monotonic(), "the account stays")
    with proxy.slowed(lambda request: request.method == "DELETE" and "bindings/" in request.path, 3):
        site.api.delete(KIND, None, "tool")
        fleet.wait_until_clean()


@pytest.mark.parametrize("cleaner", ["operator", "revert"])
@pytest.mark.parametrize("administrator", ["first", "third"])
def test_it_does_so_last_even_if_it_is_not_yet_known_to_be_an_administrators(
    fleet, site, cleaner, administrator
):
    prod, names = fleet.cluster(), (administrator, "second")
    fleet.grant(administrator, access=ADMIN)
    fleet.grant("second")
    operator = fleet.start()
    for name in names:
        fleet.status(matched=1, ready=1, name=name)
    assert operator.stop() == 0
    prod.rotate(fleet.workload.tokens.allow(eks_token(), 0))

    if cleaner == "revert":
        assert fleet.revert("--force").returncode == 0
    else:
        fleet.start(grants=False)
    fleet.wait_until_clean()


def stopped_with_a_grant(fleet):
    prod, proxy, operator = fleet.granted_behind_a_proxy()
    assert operator.stop() == 0
    return prod, proxy


def test_a_revert_tries_again_after_a_429_and_obeys_retry_after(fleet):
    _, proxy = stopped_with_a_grant(fleet)
    once = iter([True])
    with proxy.refusing(429, lambda request: request.method == "DELETE" and next(once, False), retry_after=3):
        done = fleet.revert("--force")
    assert (done.returncode, fleet.ours()) == (0, [])
    refused = next(place for place, request in enumerate(proxy.requests) if request.status == 429)
    assert proxy.requests[refused + 1].time - proxy.requests[refused].time >= 3


def test_a_forced_revert_fails_while_an_account_remains_and_its_record_outlives_the_reports(fleet, site):
    prod, proxy = stopped_with_a_grant(fleet)
    account = fleet.account_of(prod)
    with proxy.refusing(403, lambda request: request.method == "DELETE"):
        done = fleet.revert("--force")
    assert (done.returncode, "Reverted" in done.stdout, f"account={account}" in done.stdout) == (
        4,
        False,
        True,
    )
    assert f"account={account}" in site.get("ConfigMap", RECORD)["data"]["accounts"]

    site.delete("CredentialHealth", prod.secret_name)
    with proxy.refusing(403):
        assert fleet.revert("--force").returncode == 4
    assert prod.secret_name in site.get("ConfigMap", RECORD)["data"]["accounts"]

    assert (fleet.revert("--force").returncode, fleet.ours(), site.find("ConfigMap", RECORD)) == (0, [], None)


def test_an_opt_out_after_the_kubeconfig_gained_a_proxy_still_deletes_the_account(fleet, site):
    prod = fleet.cluster()
    fleet.start(issuing=True)
    fleet.issued(prod)
    prod.cluster_fields = {"proxy-url": "http://proxy.example.test:3128"}
    prod.rotate()
    site.annotate("Cluster", prod.name, LINK, "never")
    fleet.wait_until_clean()


def test_and_if_no_login_is_left_for_that_an_alerting_reason_says_so(fleet, site):
    prod, operator = fleet.cluster(), fleet.start(issuing=True)
    fleet.issued(prod)
    account = fleet.account(prod)
    assert operator.stop() == 0
    prod.cluster_fields = {"proxy-url": "http://proxy.example.test:3128"}
    prod.rotate()
    site.annotate("Cluster", prod.name, LINK, "never")

    fleet.start(issuing=True)
    failure = site.becomes(prod.secret_name, "Issued", "RevokeFailed")
    assert (failure["status"], "proxy" in failure["message"]) == ("False", True)
    assert f"account={account}" in failure["message"]
