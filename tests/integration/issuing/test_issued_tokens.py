"""Issued tokens, with the management and workload clusters on separate API servers."""

import time
from types import SimpleNamespace

import pytest

from credhealer.core.api.times import seconds
from e2e.chaos.clock import Clock
from e2e.chaos.proxy import Proxy
from e2e.local import manifests
from e2e.local.consumers import flux_load
from e2e.local.eks import eks_token
from e2e.local.hand_made import answer_to
from e2e.local.invariants import condition
from e2e.local.pki import Authority
from e2e.local.producers import Applier
from e2e.local.wait import holds_for, wait_for
from tests import samples
from tests.command import check, items_of
from tests.integration.issuing.fleet import ALLOW, LONGEST_LIFE, token_in
from tests.integration.rig import LINK, MIRROR

EVERYTHING = ["ServiceAccount", "ClusterRoleBinding"]


def rotate_and_wait(fleet, provider, token):
    provider.rotate()
    wait_for(lambda: token_in(provider) == token, "the issued token to be put back")


def test_one_token_outlasts_the_providers_beside_flux_and_costs_one_write_for_each_rotation(fleet, site):
    prod = fleet.cluster()
    site.api.create(manifests.flux_object(site.namespace, "apps", prod.secret_name))
    site.lease()
    operator = fleet.start()
    token, account = fleet.issued(prod), fleet.account(prod)

    # The server has shortened the 24 hours that were asked for, and renewal goes by what it granted.
    issued = site.status(prod.secret_name)["issuedToken"]
    assert LONGEST_LIFE - 120 < seconds(issued["expirationTime"]) - time.time() <= LONGEST_LIFE
    assert 0.49 < (seconds(issued["expirationTime"]) - seconds(issued["renewalTime"])) / LONGEST_LIFE < 0.53
    assert prod.value() == prod.written.replace(prod.token.encode(), token.encode())
    fleet.workload.tokens.allow(prod.token, 0)
    assert [one["connected"] for one in flux_load([prod.value()], connect=True)] == [True]

    before = site.writes(prod.secret_name).count("patch secrets")
    for number in (1, 2, 3):
        rotate_and_wait(fleet, prod, token)
        site.counts(prod.secret_name, number)
    assert site.writes(prod.secret_name).count("patch secrets") == before + 3
    assert (fleet.token_requests(account), fleet.objects(account)) == (1, EVERYTHING)
    assert condition(prod.health(), "Reloadable")["reason"] == "NotNeeded"
    assert operator.metric("credhealer_token_requests_total", result="issued") == 1
    (checked,) = items_of(check("-ojson", f"--kubeconfig={site.plane.kubeconfig}", "-n", site.namespace))
    assert [condition(checked, one)["reason"] for one in ("Issued", "Fresh")] == ["TokenIssued", "OnTime"]
    assert manifests.secret_value(prod.secret(), "token-file").decode() == prod.token
    assert "`token-file` keeps the provider's token" in condition(checked, "Issued")["message"]


def test_the_link_travels_in_the_same_write_and_a_restart_reuses_the_token(fleet, site):
    site.lease()
    prod, operator = fleet.cluster(), fleet.start()
    token = fleet.issued(prod)
    link = prod.wait_for_link()
    assert operator.stop() == 0
    prod.rotate()
    assert answer_to(prod.value()) == 200  # with no operator, the provider's token is back
    operator = fleet.start()
    second = fleet.issued(prod, other_than=token)
    assert operator.stop() == 0

    fleet.start()
    site.lease()
    site.settle()
    prod.wait_for_condition("Reloadable", "Linked")
    before = site.writes(prod.secret_name).count("patch secrets")
    rotate_and_wait(fleet, prod, second)
    assert (prod.link(), site.writes(prod.secret_name).count("patch secrets")) == (link, before + 1)
    assert fleet.token_requests(fleet.account(prod)) == 2


def test_a_leftover_trial_annotation_does_not_opt_a_cluster_out(fleet, site):
    prod = fleet.cluster()
    site.annotate("Cluster", prod.name, LINK, "trial")
    fleet.start()
    assert fleet.answer_to_token(fleet.issued(prod)) == 200


def test_a_link_that_no_agent_serves_is_removed_once_an_issued_token_has_taken_over(fleet, site):
    site.lease()
    prod, operator = fleet.cluster(style="gcp"), fleet.start(issuing=False)
    prod.wait_for_link()
    assert operator.stop() == 0
    site.delete("Lease", "agent")
    fleet.start()
    fleet.issued(prod)
    wait_for(lambda: not prod.link(), "the link to go")


def test_only_selected_clusters_with_a_short_lived_token_get_one(fleet, site, workload):
    def accepted_jwt(life):
        return workload.tokens.allow(samples.jwt(iat=time.time(), exp=time.time() + life), life)

    chosen = {"env": "prod"}
    unselected, opted_out = fleet.cluster(labels={"env": "dev"}), fleet.cluster(labels=chosen)
    site.annotate("Cluster", opted_out.name, LINK, "never")
    daily = fleet.cluster(labels=chosen, lifetime=86400, issue=accepted_jwt)
    hourly = fleet.cluster(labels=chosen, lifetime=3600, issue=accepted_jwt)
    opaque = fleet.cluster(labels=chosen, issue=lambda _: workload.tokens.allow("opaque"))
    certificate = fleet.cluster(labels=chosen)
    site.write(
        certificate.secret_name,
        manifests.kubeconfig(workload.server, workload.ca, samples.certificate_user()),
    )
    fleet.start("--issue-selector=env in (prod,edge)")

    fleet.issued(fleet.cluster(labels=chosen))
    for one, reason in ((daily, "NotNeeded"), (certificate, "NotNeeded"), (opaque, "CannotIssue")):
        one.wait_for_condition("Issued", reason)
    # This server's tokens would end no later than the provider's.
    assert "limits tokens to 3600 s" in site.becomes(hourly.secret_name, "Issued", "IssueFailed")["message"]
    assert [condition(one.health(), "Issued") for one in (unselected, opted_out)] == [{}, {}]
    assert all(token_in(one) == one.token for one in (unselected, opted_out, daily, hourly, opaque))


def test_it_is_renewed_only_with_the_providers_token_and_a_stopped_provider_is_reported(
    fleet, site, tmp_path
):
    clock, prod = Clock(tmp_path / "skew"), fleet.cluster()
    fleet.start(env=clock.environment)
    first, account = fleet.issued(prod), fleet.account(prod)

    clock.skew(skew := LONGEST_LIFE * 0.8)
    assert "provider's own token" in site.becomes(prod.secret_name, "Fresh", "RotationOverdue")["message"]
    prod.wait_for_condition("Issued", "RenewalFailing")
    assert (condition(prod.health(), "Ready")["status"], fleet.token_requests(account)) == ("True", 1)
    wait_for(lambda: fleet.asked_at(prod), "a renewal request")

    clock.skew(skew := LONGEST_LIFE * 0.51)
    prod.rotate(eks_token(900 + skew))
    wait_for(lambda: token_in(prod) not in (first, prod.token), "a new token")
    prod.wait_for_condition("Issued", "TokenIssued")
    prod.wait_for_condition("Fresh", "OnTime")
    assert [fleet.answer_to_token(one) for one in (first, token_in(prod))] == [200, 200]
    asked_by = {one.user for one in fleet.workload.writes() if one.name == account}
    assert (fleet.token_requests(account), asked_by) == (2, {"eks-admin"})


@pytest.mark.parametrize(
    ("kind", "namespace"), [("ServiceAccount", "kube-system"), ("ClusterRoleBinding", None)]
)
def test_a_revoked_token_is_replaced_after_the_next_rotation(fleet, kind, namespace):
    prod = fleet.cluster()
    fleet.start()
    first, account = fleet.issued(prod), fleet.account(prod)
    fleet.workload.api.delete(kind, namespace, account)
    prod.rotate()
    second = fleet.issued(prod, other_than=first)
    assert (fleet.answer_to_token(second), fleet.objects(account)) == (200, EVERYTHING)
    wait_for(lambda: fleet.answer_to_token(first) == 401, "the revoked token to stay dead")


def test_a_token_whose_binding_is_deleted_while_the_operator_is_down_stays_revoked(fleet):
    prod, operator = fleet.cluster(), fleet.start()
    first, account = fleet.issued(prod), fleet.account(prod)
    assert operator.stop() == 0
    fleet.workload.api.delete("ClusterRoleBinding", None, account)
    prod.rotate()
    fleet.start()
    assert fleet.answer_to_token(fleet.issued(prod, other_than=first)) == 200
    wait_for(lambda: fleet.answer_to_token(first) == 401, "the revoked token to stay dead")


def test_one_refusal_of_a_good_token_does_not_revoke_it(fleet, site, cleanup):
    proxy = cleanup.enter_context(Proxy(fleet.workload))
    prod = fleet.cluster(at=SimpleNamespace(server=proxy.server, ca=fleet.workload.ca))
    fleet.start()
    first, account = fleet.issued(prod), fleet.account(prod)

    def uids():  # and not the whole objects, since each new token's end is noted on the ServiceAccount
        places = {"ServiceAccount": "kube-system", "ClusterRoleBinding": None}
        return [fleet.workload.api.get(*place, account)["metadata"]["uid"] for place in places.items()]

    before, refusals = uids(), iter([True])
    with proxy.refusing(403, lambda _: next(refusals, False)):
        prod.rotate()
        fleet.issued(prod, other_than=first)
    assert uids() == before
    assert fleet.answer_to_token(first) == 200


def test_a_revert_finds_the_account_that_the_operator_was_making_when_it_stopped(fleet, site, cleanup):
    proxy = cleanup.enter_context(Proxy(fleet.workload))
    prod = fleet.cluster(at=SimpleNamespace(server=proxy.server, ca=fleet.workload.ca))
    with proxy.holding(lambda request: request.path.endswith("/token")) as has_arrived:
        operator = fleet.start()
        wait_for(has_arrived.is_set, "the request for a token")
        assert operator.stop() == 0
    account = site.status(prod.secret_name)["issuedToken"]["serviceAccount"]
    assert fleet.objects(account) == EVERYTHING
    assert site.revert(ALLOW, "--issued-token-drain=1").returncode == 0
    assert fleet.objects(account) == []


def test_somebody_elses_account_is_never_adopted_and_the_providers_token_comes_back(fleet, site):
    prod = fleet.cluster()
    fleet.start()
    fleet.issued(prod)
    account, api = fleet.account(prod), fleet.workload.api
    api.delete("ClusterRoleBinding", None, account)
    theirs = api.patch("ServiceAccount", "kube-system", account, {"metadata": {"labels": None}})
    prod.rotate()

    assert account in site.becomes(prod.secret_name, "Issued", "NameTaken")["message"]
    wait_for(lambda: token_in(prod) == prod.token, "the provider's token")
    prod.rotate()
    holds_for(lambda: token_in(prod) == prod.token, 1, "the provider's token stays")
    assert (api.get("ServiceAccount", "kube-system", account), fleet.objects(account)) == (
        theirs,
        ["ServiceAccount"],
    )


def test_an_outage_leaves_the_providers_token_and_a_new_ca_never_gets_the_old_one(fleet, site, new_plane):
    own = new_plane()
    prod = fleet.cluster(at=own)
    fleet.start()
    first = fleet.issued(prod)

    own.stop()
    prod.rotate()
    wait_for(lambda: "fingerprint" not in site.status(prod.secret_name)["issuedToken"], "the check to fail")
    prod.rotate()
    assert "cannot be reached" in site.becomes(prod.secret_name, "Issued", "IssueFailed")["message"]
    assert token_in(prod) == prod.token

    own.set_authority(Authority())
    own.start()
    prod.ca = own.ca
    prod.rotate()
    assert wait_for(lambda: (token := token_in(prod)) != prod.token and token, "a token") != first
    assert answer_to(prod.value()) == 200


def test_an_applied_key_is_left_alone_without_the_webhook(fleet):
    prod = fleet.cluster(Applier)
    fleet.start()
    prod.wait_for_condition("Issued", "ManagedByApply")
    prod.rotate()
    assert (token_in(prod), prod.conflicts) == (prod.token, 0)


def test_opting_out_gets_the_providers_token_back_before_the_account_goes(fleet, site):
    prod = fleet.cluster()
    fleet.start()
    token, account = fleet.issued(prod), fleet.account(prod)

    site.annotate("Cluster", prod.name, LINK, "never")
    wait_for(lambda: fleet.asked_at(prod), "a renewal request")
    assert f"account={account}" in site.becomes(prod.secret_name, "Issued", "Withdrawing")["message"]
    holds_for(lambda: fleet.answer_to_token(token) == 200, 3, "the token in the Secret works")
    written = time.monotonic()
    prod.rotate()
    wait_for(lambda: fleet.objects(account) == [], "our objects to go")
    assert time.monotonic() - written >= 2
    wait_for(lambda: "issuedToken" not in site.status(prod.secret_name), "the status to forget it")
    assert (answer_to(prod.value()), condition(prod.health(), "Issued")) == (200, {})


def test_an_account_that_cannot_be_deleted_is_a_failure_and_comes_with_its_command(fleet, site, cleanup):
    proxy = cleanup.enter_context(Proxy(fleet.workload))
    prod = fleet.cluster(at=SimpleNamespace(server=proxy.server, ca=fleet.workload.ca))
    fleet.start()
    fleet.issued(prod)
    account = fleet.account(prod)
    fleet.answer_renewal_requests(prod)
    with proxy.refusing(403, lambda request: request.method == "DELETE"):
        site.annotate("Cluster", prod.name, LINK, "never")
        failure = site.becomes(prod.secret_name, "Issued", "RevokeFailed")
    assert (failure["status"], f"account={account}" in failure["message"]) == ("False", True)
    wait_for(lambda: fleet.objects(account) == [], "our objects to go")


def test_an_operator_with_issuing_turned_off_withdraws_what_an_earlier_one_issued(fleet):
    prod, operator = fleet.cluster(), fleet.start()
    fleet.issued(prod)
    account = fleet.account(prod)
    assert operator.stop() == 0
    fleet.answer_renewal_requests(prod)
    fleet.start(issuing=False)
    wait_for(lambda: fleet.objects(account) == [], "our objects to go")
    assert token_in(prod) == prod.token


def test_a_revert_leaves_nothing_behind_and_names_the_cluster_that_it_cannot_clean(fleet, site):
    prod, silent = fleet.cluster(), fleet.cluster()
    site.annotate("Secret", prod.secret_name, MIRROR, "true")
    operator = fleet.start()
    kept, (ours, left) = fleet.issued(silent), map(fleet.account, (prod, silent))
    fleet.issued(prod)
    prod.wait_for_condition("Mirrored", "Current")
    assert operator.stop() == 0
    fleet.answer_renewal_requests(prod)

    done = site.revert(
        ALLOW, "--issued-token-drain=1", "--install-name=credhealer", f"--own-namespace={site.namespace}"
    )
    assert done.returncode == 4, done.stderr
    assert (fleet.objects(ours), token_in(prod)) == ([], prod.token)
    assert site.value(f"{prod.secret_name}-mirror", "token-file").decode() == prod.token
    assert fleet.answer_to_token(kept) == 200
    (line,) = (line for line in done.stdout.splitlines() if silent.secret_name in line)
    fleet.workload.kubectl(*line.partition(": kubectl ")[2].split())
    assert fleet.objects(left) == []


def test_a_revert_that_cannot_delete_an_account_keeps_its_record_for_the_next(fleet, site, cleanup):
    proxy = cleanup.enter_context(Proxy(fleet.workload))
    prod, other = (
        fleet.cluster(at=SimpleNamespace(server=proxy.server, ca=fleet.workload.ca)),
        fleet.cluster(),
    )
    operator = fleet.start()
    fleet.issued(prod)
    fleet.issued(other)
    account = fleet.account(prod)
    assert operator.stop() == 0
    prod.rotate()
    other.rotate()
    flags = (
        ALLOW,
        "--issued-token-drain=0",
        "--install-name=credhealer",
        f"--own-namespace={site.namespace}",
    )

    with proxy.refusing(403, lambda request: request.method == "DELETE"):
        site.revert(*flags)
    assert (fleet.objects(account), bool(prod.health()), other.health()) == (EVERYTHING, True, None)
    site.revert(*flags)
    assert (fleet.objects(account), prod.health()) == ([], None)


def test_a_revert_asks_again_if_the_providers_token_has_ended_early(fleet, site):
    prod, operator = fleet.cluster(), fleet.start()
    fleet.issued(prod)
    account = fleet.account(prod)
    assert operator.stop() == 0
    prod.rotate(fleet.workload.tokens.allow(eks_token(), 0))
    assert answer_to(prod.value()) == 401
    fleet.answer_renewal_requests(prod)

    assert site.revert(ALLOW, "--issued-token-drain=1").returncode == 0
    assert (fleet.objects(account), answer_to(prod.value())) == ([], 200)
