"""`credhealer access` shows each account as the workload cluster has it, to somebody who reads no Secret."""

import json

from credhealer.core.api.times import seconds
from credhealer.core.expiry import read_token
from e2e.local import manifests
from e2e.local.wait import wait_for
from tests.integration.accounts.granting import KIND, READ_PODS

READ_REPORTS = {"apiGroups": ["credhealer.io"], "resources": ["credentialhealths"], "verbs": ["list"]}


def listed(fleet, *arguments, **settings):
    done = fleet.run("access", "-n", fleet.site.namespace, "-o", "json", *arguments, **settings)
    return done.returncode, json.loads(done.stdout)["accounts"]


def states(fleet):
    code, rows = listed(fleet)
    return code, [one["state"] for one in rows]


def test_each_row_agrees_with_the_workload_cluster_and_with_its_token(fleet, site):
    prod, other = fleet.cluster(), fleet.cluster()
    elsewhere = fleet.new_namespace()
    fleet.grant("pods", access={"rules": [READ_PODS]})
    fleet.grant("view", access={"clusterRole": "view", "namespaces": ["default"]}, namespace=elsewhere)
    operator = fleet.start(issuing=True)
    wait_for(lambda: len(fleet.uids()) == 6 and states(fleet) == (0, ["Active"] * 6), "six active accounts")
    viewer = site.plane.account(site.namespace, "viewer", [READ_REPORTS]).kubeconfig

    code, rows = listed(fleet, prod.name, kubeconfig=viewer)

    assert (code, [one["grant"] for one in rows]) == (0, [None, "pods", "view"])
    bindings = fleet.our_objects("ClusterRoleBinding") + fleet.our_objects("RoleBinding")
    for row in rows:
        name = row["serviceAccount"]["name"]
        (binding,) = [one for one in bindings if one["metadata"]["name"] == name]
        assert row["role"] == binding["roleRef"]["name"]
        assert row["roleNamespaces"] == list(filter(None, [binding["metadata"].get("namespace")]))
        secret = site.api.get("Secret", *row["secret"].split("/"))
        token = read_token(manifests.user_of(manifests.secret_value(secret))["token"])
        assert (token.account, token.validity.end) == (name, seconds(row["expirationTime"]))
        assert (row["namespace"], row["cluster"], row["server"]) == (site.namespace, prod.name, prod.server)
    table = fleet.run("access", "-n", site.namespace).stdout.splitlines()
    assert table[0].split() == ["CLUSTER", "FOR", "SERVICEACCOUNT", "RIGHTS", "SECRET", "EXPIRES", "STATE"]
    assert [one.split()[0] for one in table[1:]] == [prod.name] * 3 + [other.name] * 3
    assert f"view in default   {elsewhere}/{prod.name}-view" in table[3]
    unknown = fleet.run("access", "typo")
    assert (unknown.returncode, "no report on a Cluster or Secret typo" in unknown.stderr) == (2, True)

    assert operator.stop() == 0
    stale = fleet.run("access", prod.name, "-n", site.namespace)
    assert (stale.returncode, "may be out of date" in stale.stderr) == (1, True)
    fleet.start(issuing=True)
    assert listed(fleet, prod.name) == (0, rows)


def test_an_account_that_was_not_removed_stays_listed_even_after_an_uninstall(fleet, site):
    prod, proxy, operator = fleet.granted_behind_a_proxy()
    with proxy.refusing(503):
        site.api.delete(KIND, None, "tool")
        wait_for(lambda: states(fleet) == (1, ["NotRemoved"]), "the failure to be listed")
        _, rows = listed(fleet)
        assert (rows[0]["role"], rows[0]["secret"]) == ("cluster-admin", f"{site.namespace}/{prod.name}-tool")
        assert operator.stop() == 0
        assert fleet.revert("--force").returncode == 4
        site.api.request(
            "DELETE", f"/apis/credhealer.io/v1alpha1/namespaces/{site.namespace}/credentialhealths"
        )
        assert listed(fleet, prod.name) == (1, rows)
        done = fleet.run("revoke", "--all", "-n", site.namespace, "--yes")
        assert (done.returncode, "(left by an uninstall)" in done.stdout) == (1, True)
    assert fleet.revert("--force").returncode == 0
    assert listed(fleet) == (0, [])


def test_a_grant_covers_only_the_named_clusters_that_match_its_selector_too(fleet):
    prod, staging, unlabelled = (
        fleet.cluster(labels={"a": "b"}),
        fleet.cluster(labels={"a": "b"}),
        fleet.cluster(),
    )
    fleet.grant(selector={"a": "b"})
    fleet.change(clusters={"names": [prod.name, unlabelled.name, "not-yet"]})
    fleet.start()
    fleet.status(matched=1, ready=1)
    wait_for(
        lambda: [one["cluster"] for one in listed(fleet)[1]] == [prod.name], "the named Cluster's account"
    )
    fleet.change(clusters={"names": [unlabelled.name], "selector": None})
    fleet.status(matched=1, ready=1)
    wait_for(lambda: [one["cluster"] for one in listed(fleet)[1]] == [unlabelled.name], "the grant to move")
    assert len(fleet.uids()) == 1
    assert not fleet.site.find("Secret", f"{staging.name}-tool")
