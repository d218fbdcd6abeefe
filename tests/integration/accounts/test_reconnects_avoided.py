"""The reconnects that an issued token avoids, held against a client that keeps the provider's token."""

from e2e.chaos.clock import Clock
from e2e.local.eks import LIFETIME
from e2e.local.wait import wait_for

PERIOD, ROTATIONS = 600, 6


def test_they_are_counted_only_for_a_connected_cluster_and_outlast_a_restart(fleet, site, tmp_path):
    def avoided(provider):
        return site.status(provider.secret_name)["expiriesSurvived"]

    # Unlike the workload cluster, this one gives tokens that outlast the hour that is skipped.
    clock, providers = Clock(tmp_path / "skew"), [fleet.cluster(at=site.plane) for _ in range(2)]
    connected, silent = providers
    connected.report_connection("True")
    operator = fleet.start(issuing=True, env=clock.environment)
    for provider in providers:
        fleet.issued(provider)

    for rotation in range(1, ROTATIONS + 1):
        fleet.rotate_at(clock, rotation * PERIOD, *providers)
        for provider in providers:
            fleet.issued(provider)
    for provider in providers:
        site.counts(provider.secret_name, ROTATIONS)

    # An unhealed client reconnects once for each token. The first expiry costs a healed one a reconnect too.
    expiries = len(range(LIFETIME, ROTATIONS * PERIOD, PERIOD))
    count = avoided(connected)
    assert (1 <= count <= expiries - 1, avoided(silent)) == (True, 0)

    assert operator.stop() == 0
    operator = fleet.start(issuing=True, env=clock.environment)
    metric = "credhealer_credential_expiries_survived_total"
    assert wait_for(lambda: operator.metric(metric, secret=connected.secret_name), "the metric") == count
