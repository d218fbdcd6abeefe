"""One cluster has been dead for an hour, and then 50 more stop rotating, under Prometheus and
Alertmanager."""

import time
from collections.abc import Iterator

from e2e.local.eks import eks_token
from e2e.local.provider import Provider
from e2e.local.wait import wait_for
from e2e.released import SECOND
from e2e.stack.alerts import Alerts
from e2e.stack.claims import Claim, claim
from e2e.stack.install import Install, name_of
from e2e.stack.notifications import Alertmanager
from e2e.stack.scenarios import Scenario
from e2e.stack.stack import Stack

_NAMESPACE, _FAILING = "outage", 50
# What is left of a token that is just overdue.
_OVERDUE = 175
# Two of the shipped route's group intervals, so that a second notification would be seen.
_WATCHED_FOR = 2 * 120 + 10


class WideOutage(Scenario):
    title = "A wide outage, while one cluster has long been dead"

    def play(self, stack: Stack) -> Iterator[Claim]:
        site, plane = stack.site, stack.site.plane
        site.api.new_namespace(_NAMESPACE)
        fleet = [
            Provider(site.api, _NAMESPACE, f"c{number}", plane.server, plane.ca).create(cluster=False)
            for number in range(_FAILING + 1)
        ]
        fleet.pop().rotate(eks_token(-3600))
        install = Install(site, _NAMESPACE, [_NAMESPACE])
        ours, control = Alertmanager(site, "ours"), Alertmanager(site, "control")
        Alerts(site, install, ours)
        Alerts(site, install, control, SECOND)
        wait_for(lambda: ours.notifications and control.notifications, "the dead cluster's page", 180)

        earlier, failed_at = len(ours.notifications), time.monotonic()
        earlier_in_control = len(control.notifications)
        for cluster in fleet:
            cluster.rotate(eks_token(_OVERDUE))
        time.sleep(failed_at + _WATCHED_FOR - time.monotonic())

        names = {cluster.name for cluster in fleet}
        yield claim(
            f"One new notification is sent, and it names all {_FAILING} (clusters named in each)",
            lambda counts: counts == [_FAILING],
            [len(names & named) for named in ours.notifications[earlier:]],
            [len(names & named) for named in control.notifications[earlier_in_control:]],
            f"with the rules of {name_of(SECOND)}",
        )
