"""What the reports, the metrics and `check` say of grants and of the Secrets that they write."""

import json

from e2e.chaos.clock import Clock
from e2e.local import manifests
from e2e.local.invariants import check_status
from e2e.local.wait import wait_for
from tests import samples
from tests.command import check
from tests.integration.accounts.granting import KIND
from tests.integration.issuing.fleet import LONGEST_LIFE

GATE = ("--expires-within=30d", "--fail-on=warning")


def conditions(operator, secret):
    """Returns the Secret's conditions as the alerts and the dashboard see them."""
    found = (one.labels for one in operator.samples("credhealer_credential_condition", secret=secret))
    return {one["type"]: f"{one['status']} {one['reason']}" for one in found}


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
