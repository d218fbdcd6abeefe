"""CredentialGrants, with the management and workload clusters on separate API servers."""

import json
import re
from types import SimpleNamespace

import pytest

from e2e.chaos.clock import Clock
from e2e.chaos.proxy import Proxy
from e2e.cluster import EXAMPLES
from e2e.local import manifests, webhook
from e2e.local.api import Api, ApiError, path_of
from e2e.local.consumers import client_go_request, flux_load
from e2e.local.eks import eks_token
from e2e.local.hand_made import answer_to
from e2e.local.invariants import condition
from e2e.local.manifests import secret_value
from e2e.local.process import free_port
from e2e.local.provider import Provider
from e2e.local.wait import holds_for, wait_for
from tests.integration.accounts.granting import ARGO, KIND, READ_PODS, READ_SECRETS
from tests.integration.issuing.fleet import ALLOW, LONGEST_LIFE, token_in


def findings(site, name):
    """Returns all but the warning that every server here is on loopback."""
    return [one for one in site.status(name)["findings"] if one["reason"] != "LoopbackServer"]


def test_a_kubeconfig_works_for_flux_and_holds_still_until_it_is_renewed(fleet, site, tmp_path):
    clock, prod, _ = Clock(tmp_path / "skew"), fleet.cluster(labels={"env": "prod"}), fleet.cluster()
    fleet.grant(selector={"env": "prod"}, tokenFileKeys=True, copyClusterLabels=["env", "tier"])
    operator = fleet.start("--no-discover", env=clock.environment)
    fleet.status(matched=1, ready=1)
    name = f"{prod.name}-tool"
    first = site.get("Secret", name)

    assert "ownerReferences" not in first["metadata"]
    assert first["metadata"]["labels"] == {"credhealer.io/grant": "tool", "env": "prod"}
    assert [answer_to(site.value(name), path) for path in ("/api/v1/secrets", "/api/v1/pods")] == [200, 403]
    assert flux_load([site.value(name)])[0]["accepted"]
    (tmp_path / "token-file").write_bytes(site.value(name, "token-file"))
    mounted = site.value(name, "relative").replace(b"./token-file", bytes(tmp_path / "token-file"))
    assert not client_go_request([mounted])[0].get("refused")
    site.becomes(name, "Fresh", "OnTime")
    assert (site.status(name)["source"], findings(site, name)) == ("Grant", [])
    assert " 1 " in site.plane.kubectl("get", "credentialgrants")

    for number in (1, 2):
        prod.rotate()
        site.counts(prod.secret_name, number)
    assert operator.stop() == 0
    site.delete("CredentialHealth", prod.secret_name)
    fleet.start(env=clock.environment)
    prod.wait_for_condition("Granted", "Granted")
    site.settle()
    assert site.get("Secret", name) == first

    site.patch("Secret", name, {"metadata": {"labels": {"theirs": "kept"}}, "data": {"note": "aGk="}})
    site.patch("Cluster", prod.name, {"metadata": {"labels": {"tier": "gold"}}})
    wait_for(lambda: "tier" in site.get("Secret", name)["metadata"]["labels"], "the label")
    assert site.value(name) == secret_value(first)

    # With the provider's token expired it cannot be renewed, which shows long before it runs out.
    clock.skew(skew := LONGEST_LIFE * 0.61)
    assert "CredentialGrant" in site.becomes(name, "Fresh", "RotationOverdue")["message"]
    assert fleet.status(matched=1, ready=0, failed=1)["failures"][0]["reason"] == "SourceNotReady"
    prod.rotate(eks_token(900 + skew))
    wait_for(lambda: site.value(name) != secret_value(first), "the renewal")
    assert answer_to(site.value(name), "/api/v1/secrets") == 200
    assert (site.value(name, "note"), site.get("Secret", name)["metadata"]["labels"]["theirs"]) == (
        b"hi",
        "kept",
    )


def test_narrowing_takes_rights_away_and_leaving_the_selector_revokes_but_keeps_the_secret(fleet, site):
    prod, there = fleet.cluster(labels={"env": "prod"}), fleet.workload.api.new_namespace()
    fleet.grant(selector={"env": "prod"}, access={"clusterRole": "cluster-admin"})
    fleet.start()
    fleet.status(matched=1, ready=1)
    name, account = f"{prod.name}-tool", fleet.account_of(prod)
    kubeconfig = site.value(name)

    def answers():
        return [
            answer_to(kubeconfig, path_of(*one)) for one in (("Secret",), ("Secret", there), ("Pod", there))
        ]

    assert answers() == [200, 200, 200]
    fleet.change(access={"clusterRole": None, "rules": [READ_SECRETS, READ_PODS], "namespaces": [there]})
    wait_for(lambda: answers() == [403, 200, 200], "the rights to be narrowed to one namespace")
    fleet.change(access={"rules": [READ_PODS]})
    wait_for(lambda: answers() == [403, 403, 200], "a rule to be taken away")
    assert site.value(name) == kubeconfig

    fleet.change(clusters={"selector": {"matchLabels": {"env": "mistyped"}}})
    assert fleet.status(matched=0, ready=0)["conditions"][0]["reason"] == "NoClusters"
    site.becomes(name, "Ready", "GrantEnded")
    assert (fleet.objects(account), site.value(name)) == ([], kubeconfig)
    wait_for(lambda: answers() == [401] * 3, "the server to forget the token")
    wait_for(lambda: "grants" not in site.status(prod.secret_name), "the status to forget the grant")

    fleet.change(clusters={"selector": {"matchLabels": {"env": "prod"}}})
    site.becomes(name, "Ready", "Valid")
    assert answer_to(site.value(name), path_of("Pod", there)) == 200


def test_a_missing_namespace_is_reported_and_costs_the_others_neither_rights_nor_tokens(fleet, site):
    prod, there, missing = fleet.cluster(), fleet.workload.api.new_namespace(), f"a-{site.namespace}"
    fleet.grant(access={"rules": [READ_PODS], "namespaces": [missing, there]})
    operator = fleet.start("--probe-interval=2")
    name = f"{prod.name}-tool"
    assert f"no namespace {missing}" in fleet.status(1, 0, 1)["failures"][0]["message"]
    first = site.value(name)
    assert answer_to(first, path_of("Pod", there)) == 200

    fleet.change(tokenLife="30m")
    wait_for(lambda: site.value(name) != first, "a new token")

    account = fleet.account_of(prod)
    labels = fleet.workload.api.get("ServiceAccount", "kube-system", account)["metadata"]["labels"]
    restored = {"namespace": "kube-system", "name": account, "labels": labels}
    second = site.value(name)
    assert operator.stop() == 0
    fleet.workload.api.delete("ServiceAccount", "kube-system", account)
    fleet.workload.api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": restored})
    fleet.start("--probe-interval=2")
    wait_for(lambda: site.value(name) != second, "the refused token to be replaced")

    fleet.workload.api.new_namespace(missing)
    fleet.status(matched=1, ready=1)
    wait_for(lambda: answer_to(site.value(name), path_of("Pod", missing)) == 200, "rights in the new one")


def test_a_change_to_keep_holds_for_the_clusters_that_the_same_change_leaves_out(fleet, site):
    prod = fleet.cluster()
    fleet.grant(deletionPolicy="Delete")
    fleet.start()
    fleet.status(matched=1, ready=1)
    fleet.change(secret={"deletionPolicy": "Keep"}, clusters={"selector": {"matchLabels": {"a": "typo"}}})
    site.becomes(f"{prod.name}-tool", "Ready", "GrantEnded")


def test_a_change_to_keep_reaches_the_secret_of_a_cluster_that_is_down(fleet, site, cleanup):
    proxy = cleanup.enter_context(Proxy(fleet.workload))
    prod = fleet.cluster(at=SimpleNamespace(server=proxy.server, ca=fleet.workload.ca))
    fleet.grant(deletionPolicy="Delete")
    operator = fleet.start()
    fleet.status(matched=1, ready=1)
    with proxy.refusing(503):
        fleet.change(secret={"deletionPolicy": "Keep"})
        fleet.status(matched=1, ready=0, failed=1)
        assert operator.stop() == 0
    site.api.delete(KIND, None, "tool")
    fleet.start()
    site.becomes(f"{prod.name}-tool", "Ready", "GrantEnded")


def test_a_secret_that_cannot_be_relabelled_does_not_hold_up_another_grant(fleet, site):
    prod = fleet.cluster()
    fleet.grant("first", copyClusterLabels=["tier"])
    fleet.grant("second", access={"rules": [READ_SECRETS, READ_PODS]})
    proxy = site.cleanup.enter_context(Proxy(site.plane))
    fleet.start(via=proxy)
    prod.wait_for_condition("Granted", "Granted")
    with proxy.refusing(403, lambda request: request.method == "PATCH" and request.path.endswith("-first")):
        site.patch("Cluster", prod.name, {"metadata": {"labels": {"tier": "gold"}}})
        fleet.status(1, 0, 1, "first")
        fleet.change("second", access={"rules": [READ_PODS]})
        kubeconfig = site.value(f"{prod.name}-second")
        wait_for(lambda: answer_to(kubeconfig, path_of("Secret")) == 403, "the rights to be narrowed")


def test_a_grant_that_waits_too_long_for_the_providers_token_says_so(fleet, site, tmp_path):
    clock, prod = Clock(tmp_path / "skew"), fleet.cluster()
    operator = fleet.start(issuing=True)
    fleet.issued(prod)
    assert operator.stop() == 0  # the next one has never seen the provider's token
    fleet.grant()
    fleet.start(issuing=True, env=clock.environment)
    prod.wait_for_condition("Granted", "Issuing")
    wait_for(lambda: fleet.asked_at(prod), "the wait to begin")
    clock.skew(skew := 16 * 60)
    assert "written no token" in site.becomes(prod.secret_name, "Granted", "RenewalFailing")["message"]
    prod.rotate(eks_token(900 + skew))
    fleet.status(matched=1, ready=1)


@pytest.mark.parametrize("status", ["current", "lost", "behind"])
def test_a_grant_that_is_deleted_while_the_operator_is_down_is_revoked_when_it_returns(fleet, site, status):
    prod = fleet.cluster()
    fleet.grant()
    fleet.grant("brief", deletionPolicy="Delete")
    operator = fleet.start()
    accounts = [fleet.account_of(prod, name) for name in ("tool", "brief") if fleet.status(1, 1, name=name)]
    assert operator.stop() == 0
    site.api.request("DELETE", path_of(KIND))
    if status == "lost":
        site.delete("CredentialHealth", prod.secret_name)
    elif status == "behind":
        fleet.edit_report(prod, serviceAccount=None, reason="IssueFailed")

    fleet.start()
    site.goes("Secret", f"{prod.name}-brief")
    site.becomes(f"{prod.name}-tool", "Ready", "GrantEnded")
    assert [fleet.objects(one) for one in accounts] == [[], []]


def test_a_list_that_fails_revokes_nothing_and_a_cluster_that_is_gone_is_not_contacted(fleet, site, cleanup):
    prod = fleet.cluster()
    fleet.grant()
    operator = fleet.start()
    fleet.status(matched=1, ready=1)
    name, account = f"{prod.name}-tool", fleet.account_of(prod)
    before = site.get("Secret", name)
    assert operator.stop() == 0

    proxy = cleanup.enter_context(Proxy(site.plane))
    with proxy.refusing(403, lambda request: "credentialgrants" in request.path):
        fleet.start(via=proxy, wait=False)
        fleet.cluster().wait_for_condition("Ready", "Valid")
        holds_for(lambda: site.get("Secret", name) == before, 4, "the Secret is untouched")
    fleet.status(matched=2, ready=2)

    site.delete("Cluster", prod.name)
    site.becomes(name, "Ready", "GrantEnded")
    fleet.status(matched=1, ready=1)
    assert answer_to(site.value(name), "/api/v1/secrets") == 200
    assert "ServiceAccount" in fleet.objects(account)


def test_a_grant_that_is_made_again_revokes_the_tokens_of_the_first(fleet, site):
    prod = fleet.cluster()
    fleet.grant()
    operator = fleet.start()
    fleet.status(matched=1, ready=1)
    prod.wait_for_condition("Granted", "Granted")
    first = site.value(f"{prod.name}-tool")
    assert operator.stop() == 0
    site.api.delete(KIND, None, "tool")
    fleet.grant(access={"clusterRole": "cluster-admin"}, secret_name="{cluster}-admin")

    fleet.start()
    fleet.status(matched=1, ready=1)
    site.becomes(f"{prod.name}-tool", "Ready", "GrantEnded")
    assert answer_to(site.value(f"{prod.name}-admin")) == 200
    wait_for(lambda: answer_to(first) == 401, "the first token to be refused")


def test_a_secret_that_claims_to_be_granted_for_a_cluster_has_no_say_in_it(fleet, site):
    prod = fleet.cluster()
    fleet.grant()
    fleet.start()
    fleet.status(matched=1, ready=1)
    real = site.get("Secret", f"{prod.name}-tool")
    noted = json.loads(real["metadata"]["annotations"]["credhealer.io/grant"])
    claim = {"credhealer.io/grant": json.dumps(noted | {"secret": f"{site.namespace}/forged"})}
    metadata = {"labels": {"credhealer.io/grant": "made-up"}, "annotations": claim}
    site.api.create(manifests.secret(site.namespace, "forged", {"value": secret_value(real)}, **metadata))

    site.becomes("forged", "Ready", "Valid")
    site.settle()
    assert [one["name"] for one in site.status(prod.secret_name)["grants"]] == ["tool"]
    assert site.writes("forged").count("patch secrets") == 0


def test_a_deleted_or_edited_secret_is_put_right(fleet, site):
    prod = fleet.cluster()
    fleet.grant()
    fleet.start()
    fleet.status(matched=1, ready=1)
    name = f"{prod.name}-tool"
    site.becomes(name, "Ready", "Valid")
    site.delete("Secret", name)
    wait_for(lambda: site.find("Secret", name), "the Secret to be made again")
    site.write(name, site.value(name).replace(b"127.0.0.1", b"localhost"))
    wait_for(lambda: b"localhost" not in site.value(name), "the server to be put back")
    prod.server = prod.server.replace("127.0.0.1", "localhost")
    prod.rotate()
    wait_for(lambda: b"localhost" in site.value(name), "the Cluster's new server")
    assert answer_to(site.value(name), "/api/v1/secrets") == 200


def test_each_kind_of_clash_is_reported_and_harms_nothing_and_a_dead_cluster_delays_nobody(
    fleet, site, workload
):
    other = fleet.new_namespace()
    foreign = site.api.create(manifests.secret(site.namespace, "taken-shared", {"value": "theirs"}))
    fleet.cluster(name="taken")
    fleet.cluster(name="dead")
    site.write("dead-kubeconfig", manifests.kubeconfig("https://127.0.0.1:1", workload.ca, eks_token()))
    fleet.cluster(name="prod")
    fleet.grant("first", secret_name="{cluster}-shared", namespace=site.namespace)
    fleet.start()

    def reasons(status):
        return {one["name"]: one["reason"] for one in status["failures"]}

    assert reasons(fleet.status(3, 1, 2, "first")) == {"taken": "NameTaken", "dead": "IssueFailed"}
    ours = site.get("Secret", "prod-shared")

    fleet.grant("second", secret_name="{cluster}-shared")
    assert "the grant first's" in fleet.status(3, 0, 3, "second")["failures"][1]["message"]

    twin = Provider(site.api, other, "prod", workload.server, workload.ca).create()
    fleet.change("first", clusters={"namespaces": [site.namespace, other]})
    fleet.status(4, 1, 3, "first")
    assert (
        "another Cluster's"
        in condition(twin.wait_for_condition("Granted", "NameTaken"), "Granted")["message"]
    )
    assert (site.get("Secret", "prod-shared"), site.get("Secret", "taken-shared")) == (ours, foreign)
    assert "serviceAccount" not in twin.health()["status"]["grants"][0]
    site.api.delete("Cluster", other, "prod")


def test_argo_cd_gets_each_server_once_and_a_copied_secret_can_be_adopted_in_place(fleet, site, workload):
    prod = fleet.cluster(name="prod", labels={"env": "prod"})
    config = json.dumps({"bearerToken": prod.token})
    data = {"name": "production", "server": prod.server + "/", "config": config, "project": "team"}
    owner = {"apiVersion": "external-secrets.io/v1", "kind": "ExternalSecret", "name": "prod", "uid": "1"}
    copied = site.api.create(
        manifests.secret(
            site.namespace, "cluster-prod", data, labels=ARGO | {"team": "a"}, ownerReferences=[owner]
        )
    )
    fleet.grant("other-name", format="ArgoCD")
    fleet.start()
    (failure,) = fleet.status(1, 0, 1, "other-name")["failures"]
    assert (failure["reason"], "cluster-prod" in failure["message"]) == ("DuplicateServer", True)
    site.api.delete(KIND, None, "other-name")

    site.annotate("Secret", "cluster-prod", "credhealer.io/adopt-by-grant", "tool")
    site.write("cluster-prod", "https://elsewhere.test", "server")
    fleet.grant(format="ArgoCD", secret_name="cluster-{cluster}", copyClusterLabels=["env"])
    assert "another server" in fleet.status(1, 0, 1)["failures"][0]["message"]
    site.write("cluster-prod", prod.server + "/", "server")
    fleet.status(matched=1, ready=1)
    adopted = site.get("Secret", "cluster-prod")
    assert adopted["metadata"]["uid"] == copied["metadata"]["uid"]
    assert "ownerReferences" not in adopted["metadata"]
    assert adopted["metadata"]["labels"] == ARGO | {"team": "a", "env": "prod", "credhealer.io/grant": "tool"}
    assert [secret_value(adopted, key).decode() for key in ("name", "project", "server")] == [
        "production",
        "team",
        prod.server,
    ]
    config = json.loads(secret_value(adopted, "config"))
    assert config["tlsClientConfig"] == {"insecure": False, "caData": manifests.encode(workload.ca)}
    assert (fleet.answer_to_token(config["bearerToken"]), config["bearerToken"] == prod.token) == (200, False)
    assert (site.status("cluster-prod")["source"], findings(site, "cluster-prod")) == ("ArgoCD", [])

    # A tenant's Cluster that names the same server does not take it over.
    fleet.cluster(name="impostor")
    assert [one["reason"] for one in fleet.status(2, 1, 1)["failures"]] == ["DuplicateServer"]
    assert site.get("Secret", "cluster-prod") == adopted


def test_beside_an_issued_token_that_the_webhook_keeps_it_asks_for_the_providers_own(fleet, site):
    prod, port = fleet.cluster(), free_port()
    operator = fleet.start(issuing=True)
    issued = fleet.issued(prod)
    assert operator.stop() == 0  # the next one has never seen the provider's token
    hook = webhook.register(site.api, site.namespace, port)
    site.cleanup.callback(site.api.delete, webhook.KIND, None, hook["metadata"]["name"])
    fleet.answer_renewal_requests(prod)
    fleet.grant()
    fleet.start(f"--webhook-listen=127.0.0.1:{port}", issuing=True)

    fleet.status(matched=1, ready=1)
    wait_for(lambda: token_in(prod) == issued, "the issued token to be back")
    assert {one.user for one in fleet.workload.writes() if one.name == fleet.account_of(prod)} == {
        "eks-admin"
    }


def test_a_revert_stops_for_a_grant_unless_it_is_forced_and_then_deletes_no_secret(fleet, site):
    prod = fleet.cluster()
    fleet.grant(deletionPolicy="Delete")
    operator = fleet.start()
    fleet.status(matched=1, ready=1)
    account, flags = (
        fleet.account_of(prod),
        [ALLOW, "--install-name=credhealer", f"--own-namespace={site.namespace}"],
    )
    assert operator.stop() == 0

    refused = site.revert(*flags)
    assert (refused.returncode, "kubectl delete credentialgrant tool" in refused.stdout) == (3, True)
    assert f"{site.namespace}/{prod.name}-tool" in refused.stdout
    assert fleet.objects(account) == ["ServiceAccount", "ClusterRole", "ClusterRoleBinding"]
    assert site.revert(*flags, "--force").returncode == 0
    assert (fleet.objects(account), bool(site.find("Secret", f"{prod.name}-tool"))) == ([], True)
    assert site.revert(*flags).returncode == 0


def test_a_revert_goes_by_more_than_a_status_that_is_behind(fleet, site):
    prod = fleet.cluster()
    fleet.grant()
    operator = fleet.start()
    fleet.status(matched=1, ready=1)
    account = fleet.account_of(prod)
    flags = [ALLOW, "--install-name=credhealer", f"--own-namespace={site.namespace}"]
    assert operator.stop() == 0

    fleet.edit_report(prod, secret=f"{site.namespace}/former")
    assert site.revert(*flags).returncode == 3

    fleet.edit_report(prod, serviceAccount=None, reason="Issuing")
    site.delete("Secret", f"{prod.name}-tool")
    assert (site.revert(*flags).returncode, fleet.objects(account)) == (0, [])


def test_a_revert_of_the_clusters_namespace_stops_for_a_grant_whose_secret_is_in_another(fleet, site):
    prod, elsewhere = fleet.cluster(), site.api.new_namespace()
    site.cleanup.callback(site.api.request, "DELETE", path_of("Secret", elsewhere))
    fleet.grant(namespace=elsewhere)
    operator = fleet.start()
    fleet.status(matched=1, ready=1)
    account = fleet.account_of(prod)
    assert operator.stop() == 0

    refused = site.revert(ALLOW, "--keep-wiring", f"--namespace={site.namespace}")
    assert (refused.returncode, f"{elsewhere}/{prod.name}-tool" in refused.stdout) == (3, True)
    assert "ServiceAccount" in fleet.objects(account)


def test_rights_that_were_deleted_come_back_at_the_next_check(fleet, site):
    prod = fleet.cluster()
    fleet.grant()
    fleet.start("--probe-interval=2")
    fleet.status(matched=1, ready=1)
    account, before = fleet.account_of(prod), site.get("Secret", f"{prod.name}-tool")
    fleet.workload.api.delete("ClusterRoleBinding", None, account)
    wait_for(lambda: "ClusterRoleBinding" in fleet.objects(account), "the binding")
    assert site.get("Secret", f"{prod.name}-tool") == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"clusters": {"namespaces": None}}, "namespaces: Required"),
        ({"access": {"rules": None}}, "either access.clusterRole or access.rules"),
        ({"access": {"clusterRole": "view"}}, "either access.clusterRole or access.rules"),
        ({"access": {"rules": [{"verbs": ["get"]}]}}, "either apiGroups and resources"),
        ({"tokenLife": "5m"}, "between 10m and"),
        ({"secret": {"labels": {"credhealer.io/watch": "true"}}}, "may not be set"),
        ({"secret": {"labels": {"a b": "c"}}}, "not a valid label key"),
        ({"secret": {"copyClusterLabels": ["argocd.argoproj.io/secret-type"]}}, "may not be set"),
        ({"secret": {"name": "../{cluster}"}}, "should match"),
        ({"secret": {"name": "fixed"}}, "must contain {cluster}"),
        ({"secret": {"namespace": "elsewhere"}}, "secret.namespace cannot be changed"),
        ({"secret": {"format": "ArgoCD", "tokenFileKeys": True}}, "only for the format Kubeconfig"),
        ({"clusters": {"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}}, "need values"),
    ],
)
def test_the_api_server_refuses_a_bad_spec(fleet, change, message):
    fleet.grant()
    with pytest.raises(ApiError, match=re.escape(message)):
        fleet.change(**change)


def test_each_example_gives_its_tool_what_it_needs_and_no_more(fleet, site, workload):
    prod = fleet.cluster(name="prod", labels={"env": "prod"})
    # At another address, since Argo CD takes only one Secret for each server.
    of_crossplane = {"kubeconfig": fleet.kubeconfig(workload.admin_token, at=fleet.proxy())}
    fleet.store("other-kubeconfig", of_crossplane, {"env": "prod"})
    workload.api.new_namespace("apps")
    for file in sorted((EXAMPLES / "grants").glob("*.yaml")):
        grant = manifests.load(file.read_text())
        grant["spec"].get("clusters", grant["spec"].get("secrets"))["namespaces"] = [site.namespace]
        grant["spec"]["secret"].pop("namespace", None)
        site.api.create(grant)
    fleet.start()
    prod.wait_for_condition("Granted", "Granted")
    site.becomes("other-kubeconfig", "Granted", "Granted")

    def may(kubeconfig, verb, resource, namespace=""):
        resource, _, group = resource.partition(".")
        attributes = {"verb": verb, "group": group, "resource": resource, "namespace": namespace}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        review = Api.from_kubeconfig(kubeconfig).request(
            "POST", path, {"spec": {"resourceAttributes": attributes}}
        )
        return review["status"]["allowed"]

    def of_argo_cd(cluster):
        return fleet.kubeconfig(
            json.loads(site.value(f"{site.namespace}-{cluster}", "config"))["bearerToken"]
        )

    for kubeconfig, needed, needless in (
        (of_argo_cd("prod"), ("create", "secrets", "apps"), ("list", "pods")),
        (of_argo_cd("other"), ("create", "secrets", "apps"), ("list", "pods")),
        (site.value("prod-flux"), ("patch", "configmaps", "apps"), ("patch", "configmaps", "default")),
        (site.value("istio-remote-secret-prod", "prod"), ("list", "secrets"), ("create", "pods")),
        (site.value("prod-kueue", "kubeconfig"), ("create", "jobs.batch"), ("get", "secrets")),
        (site.value("prod-autoscaler"), ("update", "nodes"), ("get", "secrets")),
    ):
        assert (may(kubeconfig, *needed), may(kubeconfig, *needless)) == (True, False)
    assert site.value(f"{site.namespace}-prod", "namespaces") == b"apps"
    for name in ("istio-remote-secret-prod", "prod-kueue", "prod-autoscaler", "prod-flux"):
        site.becomes(name, "Ready", "Valid")
        assert findings(site, name) == []
