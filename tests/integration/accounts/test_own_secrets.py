"""What the reports, the metrics and `check` say of grants and of the Secrets that they write."""

import json

from e2e.chaos.clock import Clock
from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.invariants import check_status
from e2e.local.wait import wait_for
from tests import samples
from tests.command import check
from tests.integration.accounts.granting import KIND
from tests.integration.issuing.fleet import LONGEST_LIFE
from tests.kubectl import rows_of

GATE = ("--expires-within=30d", "--fail-on=warning")


def conditions(operator, secret):
    """Returns the Secret's conditions as the alerts and the dashboard see them."""
    found = (one.labels for one in operator.samples("credhealer_credential_condition", secret=secret))
    return {one["type"]: f"{one['status']} {one['reason']}" for one in found}


def table(site):
    """Returns the cells that kubectl prints for each report, by the report's name."""
    rows = rows_of(site.plane.kubectl("get", "credentialhealth", "-A"))
    return {row["NAME"]: row for row in rows}


def test_a_healthy_grants_secret_looks_healthy_and_names_its_cluster(fleet, site, tmp_path):
    clock, prod, argocd = Clock(tmp_path / "skew"), fleet.cluster(name="prod"), fleet.new_namespace()
    fleet.grant()
    fleet.grant("argo", format="ArgoCD", namespace=argocd, secret_name="{cluster}-argo")
    operator = fleet.start(env=clock.environment)
    prod.wait_for_condition("Granted", "Granted")
    wait_for(lambda: table(site).get("prod-argo", {}).get("READY"), "the other report")
    site.becomes("prod-tool", "Ready", "Valid")

    clock.skew(skew := LONGEST_LIFE * 0.51)
    prod.rotate(eks_token(900 + skew))
    site.counts("prod-tool", 1)
    wait_for(
        lambda: site.api.get("CredentialHealth", argocd, "prod-argo")["status"]["tokenRotations"],
        "its renewal",
    )
    site.settle()

    healthy = {"Ready": "True Valid", "Fresh": "True OnTime", "Reloadable": "True NotNeeded"}
    assert [conditions(operator, name) for name in ("prod-tool", "prod-argo")] == [healthy] * 2
    assert site.events("prod-tool") == site.api.items("Event", argocd) == []
    rows, names = table(site), ("prod-kubeconfig", "prod-tool", "prod-argo")
    assert [rows[name]["CLUSTER"] for name in names] == ["prod"] * 3
    report = site.api.get("CredentialHealth", argocd, "prod-argo")
    origin = {"grant": "argo", "clusterNamespace": site.namespace, "clusterName": "prod"}
    assert (report["spec"], report["status"]["grantedBy"]) == ({"secretName": "prod-argo"}, origin)
    # Beside another namespace, the label would name a Cluster that this Secret is not for.
    labelled = [operator.samples("credhealer_credential_info", secret=name)[0].labels for name in names]
    assert [one["cluster_name"] for one in labelled] == ["prod", "prod", ""]


def test_the_secrets_of_a_deleted_grant_say_so_and_are_never_overdue_unlike_a_live_grants(
    fleet, site, tmp_path
):
    clock, proxy = Clock(tmp_path / "skew"), fleet.proxy()
    prod, down = fleet.cluster(name="prod"), fleet.cluster(name="down", at=proxy)
    for name in ("live", "gone"):
        fleet.grant(name)
    operator = fleet.start("--probe", "--probe-interval=1", env=clock.environment)
    for provider in (prod, down):
        provider.wait_for_condition("Granted", "Granted")
    site.becomes("prod-gone", "Reachable", "Accepted")
    ended = {
        "Ready": "False GrantEnded",
        "Fresh": "Unknown NotReady",
        "Reloadable": "False NotReady",
        "Reachable": "Unknown NotReady",
    }

    with proxy.refusing(503):
        site.api.delete(KIND, None, "gone")
        down.wait_for_condition("Granted", "RevokeFailed")
        assert "not been revoked" in site.becomes("down-gone", "Ready", "GrantEnded")["message"]
        wait_for(lambda: "delete the Secret" in json.dumps(site.status("prod-gone")), "its revocation")
        # The provider's token has expired by then, so the live grant cannot be renewed either.
        for share, condition in ((0.61, ("Fresh", "RotationOverdue")), (1.01, ("Ready", "TokenExpired"))):
            clock.skew(LONGEST_LIFE * share)
            site.becomes("prod-live", *condition)
            site.settle()
            assert conditions(operator, "prod-live")["Fresh"] == "False RotationOverdue"
            for name in ("prod-gone", "down-gone"):
                assert conditions(operator, name) == ended
                check_status(site.get("CredentialHealth", name))
                assert "kubectl describe" not in json.dumps(site.status(name))
        checked = check("-n", site.namespace, "down-gone", f"--kubeconfig={site.plane.kubeconfig}")
        assert (checked.returncode, "not been revoked" in checked.stdout) == (1, True)

        fleet.grant("gone")
        site.becomes("down-gone", "Fresh", "RotationOverdue")


def test_the_gate_passes_our_tokens_until_they_are_overdue_or_their_grant_has_ended(fleet, site, tmp_path):
    clock, prod = Clock(tmp_path / "skew"), fleet.cluster(name="prod")
    for name in ("live", "ended"):
        fleet.grant(name)
    operator = fleet.start(issuing=True)
    fleet.issued(prod)
    prod.wait_for_condition("Granted", "Granted")
    site.api.delete(KIND, None, "ended")
    site.becomes("prod-ended", "Ready", "GrantEnded")
    assert operator.stop() == 0
    names = ("prod-kubeconfig", "prod-live", "prod-ended")
    for name in names:  # a server on loopback is a warning of its own
        site.write(name, site.value(name).replace(prod.server.encode(), samples.SERVER.encode()))
    site.patch(
        "Cluster", "prod", {"spec": {"controlPlaneEndpoint": {"host": "api.example.test", "port": 6443}}}
    )

    def exit_codes(name):
        in_cluster = ("-n", site.namespace, name, f"--kubeconfig={site.plane.kubeconfig}")
        dumped = manifests.dump(site.get("Secret", name))
        return [
            check(*how, *GATE, stdin=dumped, env=clock.environment).returncode for how in (in_cluster, "-")
        ]

    assert [exit_codes(name) for name in names] == [[0, 0], [0, 0], [1, 1]]
    clock.skew(LONGEST_LIFE * 0.61)
    assert exit_codes("prod-live") == [1, 1]


def test_a_grant_lists_every_cluster_that_is_not_ready_and_kubectl_shows_where_it_fails(fleet, site):
    def provisioning(name):
        cluster = manifests.cluster(site.namespace, name)
        site.api.create({key: part for key, part in cluster.items() if key != "status"})

    def listed(field):
        status = site.api.get(KIND, None, "tool").get("status", {})
        return {one["name"]: one["reason"] for one in status.get(field, ())}, status.get(f"{field}Omitted")

    site.api.create(manifests.secret(site.namespace, "taken-tool", {"value": "theirs"}))
    taken, prod = fleet.cluster(name="taken"), fleet.cluster(name="prod")
    for name in "abc":
        provisioning(name)
    fleet.grant()
    fleet.start()
    status = fleet.status(matched=5, ready=1, failed=1)
    wait_for(lambda: listed("waiting") == (dict.fromkeys("abc", "Provisioning"), None), "the other three")
    assert listed("failures") == ({"taken": "NameTaken"}, None)
    assert "See status.failures and status.waiting." in status["conditions"][0]["message"]
    taken.wait_for_condition("Granted", "NameTaken")
    prod.wait_for_condition("Granted", "Granted")
    rows = table(site)
    assert [rows[one.secret_name]["GRANTED"] for one in (prod, taken)] == ["Granted", "NameTaken"]

    for number in range(19):
        provisioning(f"new-{number}")
    fleet.status(matched=24, ready=1, failed=1)
    waiting, omitted = listed("waiting")
    assert (len(waiting), omitted, listed("failures")) == (20, 2, ({"taken": "NameTaken"}, None))
