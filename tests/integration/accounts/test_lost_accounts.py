"""The workload cluster is the record of our accounts, whatever happens to the management cluster."""

import shlex
from dataclasses import replace
from functools import partial

import pytest

from credhealer.core.health import clean_up
from e2e.local.api import path_of
from e2e.local.hand_made import answer_to
from e2e.local.manifests import (
    all_crds,
    aws_control_plane,
    aws_control_plane_crd,
    cluster_secret,
    flux_object,
)
from e2e.local.wait import holds_for, wait_for
from tests.integration.accounts.granting import ADMIN, KIND, Granting
from tests.integration.issuing.fleet import token_in
from tests.integration.rig import Site


def granted(fleet, **settings):
    """Returns a cluster with an administrator's grant, and the operator that made it."""
    prod = fleet.cluster(labels={"env": "prod"}, **settings)
    fleet.grant(selector={"env": "prod"}, access=ADMIN)
    operator = fleet.start()
    fleet.status(matched=1, ready=1)
    return prod, operator


def lose_every_record(fleet, prod):
    """Leaves the management cluster as a backup from before the grant has it."""
    fleet.site.api.delete(KIND, None, "tool")
    fleet.site.delete("Secret", f"{prod.name}-tool")
    fleet.site.delete("CredentialHealth", prod.secret_name)


def recreate_cluster(fleet, prod):
    fleet.site.delete("Cluster", prod.name)
    fleet.site.api.create(prod.cluster())


@pytest.mark.parametrize("cleaner", ["operator", "revert"])
@pytest.mark.parametrize("cluster_uid", ["same", "new"])
def test_a_restore_to_before_the_grant_leaves_no_account(fleet, cluster_uid, cleaner):
    prod, operator = granted(fleet)
    assert operator.stop() == 0
    lose_every_record(fleet, prod)
    if cluster_uid == "new":
        recreate_cluster(fleet, prod)
    assert fleet.ours()

    if cleaner == "operator":
        fleet.start()
        fleet.wait_until_clean()
    else:
        assert (fleet.revert().returncode, fleet.ours()) == (0, [])


def test_a_cluster_that_is_made_again_with_other_labels_loses_its_account(fleet, site):
    prod, _ = granted(fleet)
    site.delete("Cluster", prod.name)
    site.becomes(f"{prod.name}-tool", "Ready", "GrantEnded")
    site.delete("Secret", prod.secret_name)
    site.goes("CredentialHealth", prod.secret_name)
    assert fleet.ours()

    prod.create()
    site.api.delete(KIND, None, "tool")
    fleet.wait_until_clean()


def test_an_operator_that_is_killed_in_a_rollout_leaves_no_account_of_a_deleted_grant(fleet, site):
    proxy = fleet.proxy()
    clusters = [fleet.cluster(at=proxy) for _ in range(3)]
    fleet.grant(access=ADMIN)
    with proxy.holding(lambda request: request.path.endswith("/token")) as has_arrived:
        operator = fleet.start("--lease-duration=3")
        wait_for(has_arrived.is_set, "a request for a token")
        operator.kill()
    site.api.delete(KIND, None, "tool")
    for one in clusters:  # as if no status had been written in time
        site.api.request(
            "DELETE",
            path_of("CredentialHealth", site.namespace),
            fieldSelector=f"metadata.name={one.secret_name}",
        )
    assert fleet.ours()

    fleet.start()
    fleet.wait_until_clean()


def test_turning_grants_off_revokes_them_and_keeps_their_secrets(fleet, site):
    prod = fleet.cluster()
    fleet.grant(access=ADMIN, deletionPolicy="Delete")
    operator = fleet.start()
    fleet.status(matched=1, ready=1)
    assert operator.stop() == 0

    fleet.start(grants=False)
    fleet.wait_until_clean()
    site.becomes(f"{prod.name}-tool", "Ready", "GrantEnded")
    wait_for(lambda: not site.status(prod.secret_name).keys() & {"grants", "accounts"}, "the record to go")


def point_at(provider, plane):
    provider.server, provider.ca = plane.server, plane.ca
    provider.rotate()


@pytest.mark.parametrize("login", ["the provider's", "only the issued token"])
def test_a_secret_that_is_pointed_at_another_cluster_leaves_nothing_in_the_first(
    fleet, site, new_plane, login
):
    prod, second = fleet.cluster(), new_plane()
    fleet.grant()
    operator = fleet.start(issuing=True)
    fleet.issued(prod)
    fleet.status(matched=1, ready=1)
    if login == "only the issued token":
        assert operator.stop() == 0
        fleet.start(issuing=True)
        site.settle()

    point_at(prod, second)
    fleet.wait_until_clean()
    wait_for(lambda: len(fleet.ours("ServiceAccount", at=second)) == 2, "accounts in the second")
    fleet.issued(prod)
    wait_for(lambda: second.server.encode() in site.value(f"{prod.name}-tool"), "the grant to follow")
    assert answer_to(site.value(f"{prod.name}-tool"), "/api/v1/secrets") == 200


def test_accounts_in_a_cluster_that_is_out_of_reach_stay_on_record_and_fail_a_revert(fleet, site, new_plane):
    prod, operator = granted(fleet)
    (left,) = fleet.ours("ServiceAccount")
    assert operator.stop() == 0
    point_at(prod, second := new_plane())

    operator = fleet.start()
    assert f"account={left}" in site.becomes(prod.secret_name, "Granted", "RevokeFailed")["message"]
    wait_for(lambda: second.server.encode() in site.value(f"{prod.name}-tool"), "the grant to follow")
    assert operator.stop() == 0
    done = fleet.revert("--force")
    assert (done.returncode, fleet.workload.server in done.stdout, "revoked" in done.stdout) == (
        4,
        True,
        False,
    )
    assert fleet.ours(at=second) == []
    report = prod.health()
    site.delete("CredentialHealth", prod.secret_name)
    assert fleet.revert("--force").returncode == 4  # the ConfigMap still has it
    restored = site.api.create(report | {"metadata": {"namespace": site.namespace, "name": prod.secret_name}})
    status = path_of("CredentialHealth", site.namespace, prod.secret_name, "status")
    site.api.request("PUT", status, restored | {"status": report["status"]})

    fleet.start()
    wait_for(lambda: fleet.ours("ServiceAccount", at=second), "the new operator to have looked")
    prod.wait_for_condition("Granted", "RevokeFailed")
    site.delete("CredentialHealth", prod.secret_name)
    prod.wait_for_condition("Granted", "Granted")


def test_an_account_with_no_uid_on_record_is_not_taken_for_its_namesake_in_the_next_cluster(
    fleet, site, new_plane
):
    prod, operator = granted(fleet)
    assert operator.stop() == 0
    point_at(prod, second := new_plane())
    operator = fleet.start()
    wait_for(lambda: second.server.encode() in site.value(f"{prod.name}-tool"), "the grant to follow")
    assert operator.stop() == 0
    accounts = [one | {"uid": None} for one in site.status(prod.secret_name)["accounts"]]  # 0.3.0 kept none
    site.patch("CredentialHealth", prod.secret_name, {"status": {"accounts": accounts}}, "status")

    done = fleet.revert("--force")
    assert (done.returncode, fleet.workload.server in done.stdout, fleet.ours(at=second)) == (4, True, [])


def test_a_new_address_of_the_same_cluster_keeps_its_accounts(fleet, site):
    prod = fleet.cluster()
    fleet.grant()
    fleet.start(issuing=True)
    first = fleet.issued(prod)
    fleet.status(matched=1, ready=1)
    before, kubeconfig = fleet.uids(), site.value(f"{prod.name}-tool")

    prod.server = prod.server.replace("127.0.0.1", "localhost")
    prod.rotate()
    fleet.issued(prod, other_than=first)
    wait_for(lambda: b"localhost" in site.value(f"{prod.name}-tool"), "the grant to follow")
    fleet.status(matched=1, ready=1)
    assert (fleet.uids(), answer_to(kubeconfig, "/api/v1/secrets")) == (before, 200)


def test_each_account_names_its_source_and_its_grant(fleet, site):
    prod, _ = granted(fleet)
    metadata = fleet.workload.api.get("ServiceAccount", "kube-system", fleet.account_of(prod))["metadata"]
    assert metadata["labels"].get("credhealer.io/grant") == "tool"
    assert metadata["annotations"]["credhealer.io/source"] == f"{site.namespace}/{prod.secret_name}"


def test_two_secrets_of_one_cluster_leave_each_others_accounts_alone(fleet, site):
    first, second = fleet.cluster(labels={"env": "prod"}), fleet.cluster(labels={"env": "prod"})
    fleet.grant(selector={"env": "prod"})
    operator = fleet.start()
    fleet.status(matched=2, ready=2)
    kept = fleet.account_of(second)
    assert operator.stop() == 0
    site.patch("Cluster", first.name, {"metadata": {"labels": None}})
    site.delete("CredentialHealth", second.secret_name)

    fleet.start()
    wait_for(lambda: fleet.ours("ServiceAccount") == [kept], "only the first one's to go")
    fleet.status(matched=1, ready=1)
    assert answer_to(site.value(f"{second.name}-tool"), "/api/v1/secrets") == 200


def test_a_revert_of_one_namespace_says_nothing_of_anothers_account_in_the_same_cluster(fleet, site):
    prod, operator = granted(fleet)
    assert operator.stop() == 0
    elsewhere = {"metadata": {"annotations": {"credhealer.io/source": "other/prod-kubeconfig"}}}
    fleet.workload.api.patch("ServiceAccount", "kube-system", account := fleet.account_of(prod), elsewhere)
    lose_every_record(fleet, prod)

    done = fleet.revert()
    assert (done.returncode, account in done.stdout, fleet.ours("ServiceAccount")) == (0, False, [account])


def test_a_revert_that_cannot_search_a_cluster_says_so_and_the_next_one_searches_again(fleet):
    prod, operator = granted(fleet, at=(proxy := fleet.proxy()))
    assert operator.stop() == 0
    lose_every_record(fleet, prod)
    with proxy.refusing(403):
        assert f"{prod.secret_name} was not searched" in fleet.revert().stdout
    assert (fleet.revert().returncode, fleet.ours()) == (0, [])


@pytest.mark.parametrize("cleaner", ["operator", "revert"])
def test_an_unused_account_that_cannot_be_deleted_is_named(fleet, cleaner):
    prod, operator = granted(fleet, at=(proxy := fleet.proxy()))
    assert operator.stop() == 0
    marks = {"credhealer.io/holder": "another", "credhealer.io/token-expiration": "2020-01-01T00:00:00Z"}
    account = fleet.account_of(prod)
    fleet.workload.api.patch("ServiceAccount", "kube-system", account, {"metadata": {"annotations": marks}})
    lose_every_record(fleet, prod)

    with proxy.refusing(403, lambda request: request.method == "DELETE"):
        if cleaner == "revert":
            done = fleet.revert()
            assert (done.returncode, f"account={account}" in done.stdout) == (4, True)
        else:
            operator = fleet.start()
            wait_for(lambda: f"account={account}" in operator.log, "a warning with the command")


@pytest.fixture
def twin(fleet, new_plane, tmp_path, cleanup, tested_program):
    """A second management cluster, with an install of the same name in a namespace of the same name."""
    plane = new_plane(audit=True)
    plane.api.install_crds([*all_crds(), aws_control_plane_crd()])
    (folder := tmp_path / "twin").mkdir()
    site = Site(plane, folder, cleanup)
    site.namespace = plane.api.new_namespace(fleet.site.namespace)
    return Granting(site, fleet.workload, tested_program)


def test_two_management_clusters_with_one_install_name_never_delete_each_others_accounts(fleet, site, twin):
    for one in (fleet, twin):
        one.cluster(name="prod")
        one.grant(access=ADMIN)
        operator = one.start()
        one.status(matched=1, ready=1)
    ours, theirs = (one.site.value("prod-tool") for one in (fleet, twin))

    twin.site.api.delete(KIND, None, "tool")
    wait_for(lambda: answer_to(theirs) != 200, "the twin's token to be revoked")
    assert answer_to(ours) == 200
    twin.site.becomes("prod-tool", "Ready", "GrantEnded")
    assert operator.stop() == 0
    done = twin.revert()
    assert (done.returncode, "another install may be using it" in done.stdout, answer_to(ours)) == (
        0,
        True,
        200,
    )

    # Once its last token has ended, nobody can be using it.
    assert site.running.stop() == 0
    ended = {"metadata": {"annotations": {"credhealer.io/token-expiration": "2020-01-01T00:00:00Z"}}}
    fleet.workload.api.patch("ServiceAccount", "kube-system", *fleet.ours("ServiceAccount"), ended)
    twin.start()
    fleet.wait_until_clean()


def test_a_moved_secret_hands_its_account_over_and_the_first_install_then_leaves_it(fleet, twin):
    prod, operator = fleet.cluster(name="prod"), fleet.start(issuing=True)
    token, before = fleet.issued(prod), fleet.uids()
    assert operator.stop() == 0
    moved = twin.cluster(name="prod")
    twin.site.write(moved.secret_name, prod.value())

    def holder():
        (account,) = fleet.our_objects("ServiceAccount")
        return account["metadata"]["annotations"]["credhealer.io/holder"]

    first, operator = holder(), twin.start(issuing=True)
    wait_for(lambda: holder() != first, "the twin to take the account over")
    prod.rotate()
    assert fleet.revert().returncode == 0
    holds_for(lambda: answer_to(moved.value()) == 200, 1, "the moved token works")
    assert (token_in(moved), fleet.uids()) == (token, before)

    assert operator.stop() == 0
    moved.rotate()
    assert (twin.revert().returncode, fleet.ours()) == (0, [])


def move(provider, source, target):
    """Does to a Cluster and its Secret what `clusterctl move` does, and returns them in the target."""
    value = provider.value()
    for kind, name in (("Secret", provider.secret_name), ("Cluster", provider.name)):
        source.site.delete(kind, name)
    source.site.delete("AWSManagedControlPlane", f"{provider.name}-control-plane")
    target.site.api.create(aws_control_plane(provider.namespace, f"{provider.name}-control-plane"))
    moved = replace(provider, api=target.site.api)
    target.site.api.create(moved.cluster())
    target.site.api.create(cluster_secret(moved.namespace, moved.name, value, ownerReferences=[moved.owner]))
    return moved


def test_a_move_and_a_move_back_hand_the_issued_token_over_and_list_what_they_leave(fleet, site, twin):
    def listed(side):
        accounts = side.site.status("prod-kubeconfig").get("accounts", ())
        return {one["name"]: one["state"] for one in accounts}

    def is_settled(side):
        states = listed(side)
        expected = ["Active", "Active", "HeldElsewhere"]
        return sorted(states.values()) == expected and states.keys() == fleet.uids().keys()

    prod, operators = fleet.cluster(name="prod"), {}
    for side in (fleet, twin):
        # A reader keeps the Secret's report alive after the move.
        side.site.api.create(flux_object(site.namespace, "apps", prod.secret_name))
        side.site.cleanup.callback(side.site.delete, "Kustomization", "apps")
        side.grant()
        operators[side] = side.start("--issued-token-type=SecretBased", "--probe-interval=2", issuing=True)
    token, issued = fleet.issued(prod), fleet.account(prod)
    fleet.status(matched=1, ready=1)

    for source, target in ((fleet, twin), (twin, fleet)):
        prod = move(prod, source, target)
        prod.wait_for_condition("Issued", "TokenIssued")
        prod.rotate()
        wait_for(partial(is_settled, target), "every account to be listed")
        assert (target.issued(prod), listed(target)[issued]) == (token, "Active")
        assert f"does, run there: {clean_up.of_account(issued)}" not in operators[target].log
        wait_for(lambda side=source: not listed(side), "the old report to list no account")

    assert operators[twin].stop() == 0
    assert (twin.revert().returncode, len(fleet.uids())) == (0, 3)
    (left,) = (name for name, state in listed(fleet).items() if state == "HeldElsewhere")
    assert operators[fleet].stop() == 0
    fleet.start("--issued-token-type=SecretBased", "--probe-interval=2", issuing=True)
    site.api.delete(KIND, None, "tool")
    wait_for(lambda: listed(fleet) == {issued: "Active", left: "HeldElsewhere"}, "only our own to be deleted")
    fleet.workload.kubectl(*shlex.split(clean_up.of_account(left))[1:])
    wait_for(lambda: listed(fleet) == {issued: "Active"}, "the deleted account to come off the list")


@pytest.mark.parametrize("kind", ["Cluster", KIND])
def test_a_revocation_fails_while_the_only_account_is_held_elsewhere(fleet, site, kind):
    prod, operator = granted(fleet)
    assert operator.stop() == 0
    account, marks = fleet.account_of(prod), {"credhealer.io/holder": "another"}
    fleet.workload.api.patch("ServiceAccount", "kube-system", account, {"metadata": {"annotations": marks}})
    lose_every_record(fleet, prod)
    fleet.grant(selector={"env": "other"})
    fleet.start()
    wait_for(lambda: site.status(prod.secret_name).get("accounts"), "the account to be listed")

    request = {"metadata": {"annotations": {"credhealer.io/revoke-requested-at": "2030-01-01T00:00:00Z"}}}
    site.api.patch(
        *(("Cluster", site.namespace, prod.name) if kind == "Cluster" else (KIND, None, "tool")), request
    )

    assert f"account={account}" in site.becomes(prod.secret_name, "Revoked", "RevokeFailed")["message"]


def test_an_install_whose_account_a_restored_copy_has_taken_over_makes_another(fleet, site, twin):
    prod = fleet.cluster(name="prod")
    fleet.start(issuing=True)
    token, restored = fleet.issued(prod), twin.cluster(name="prod")
    twin.site.write(restored.secret_name, prod.value())
    operator = twin.start(issuing=True)

    wait_for(lambda: token_in(prod) != token, "the original to have a token of its own")
    assert operator.stop() == 0
    restored.rotate()
    assert twin.revert().returncode == 0
    assert answer_to(prod.value()) == 200


def test_work_in_a_workload_cluster_stops_when_the_lease_is_lost(fleet, site):
    proxy = fleet.proxy()
    fleet.cluster(at=proxy)
    fleet.grant(access=ADMIN)
    lease = {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 600}}
    with proxy.holding(lambda request: request.method == "POST") as has_arrived:
        operator = fleet.start("--lease-duration=4")
        wait_for(has_arrived.is_set, "the first write")
        site.patch("Lease", "credhealer-leader", lease)
        wait_for(lambda: operator.metric("credhealer_leader") == 0, "the lead to be lost")
        made = len(proxy.requests)
    holds_for(lambda: len(proxy.requests) == made, 3, "no further request")
