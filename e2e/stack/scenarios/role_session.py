"""The AWS role session that signed a token ends, long before the token says that it does."""

import contextlib
import time
from collections.abc import Iterator

from e2e.local.invariants import condition
from e2e.local.wait import wait_for
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.fleet import EksCluster
from e2e.stack.install import Install
from e2e.stack.scenarios import Scenario
from e2e.stack.site import Site
from e2e.stack.stack import Stack

_SESSION, _SYNC_PERIOD = 100, 600
_LONGEST_OUTAGE = 150


class RoleSession(Scenario):
    title = "A role session that ends before its token"

    def __init__(self, site: Site) -> None:
        self.renewed = EksCluster("renewed", "renewed", site.plane, has_role=True)
        self.unrenewed = EksCluster("unrenewed", "unrenewed", site.plane, has_role=True)
        self.clusters = [self.renewed, self.unrenewed]

    def prepare(self, stack: Stack) -> None:
        self._install = Install(stack.site, "renewed", ["renewed"])
        Install(stack.site, "unrenewed", ["unrenewed"], ["--no-renewal-requests"])

    def play(self, stack: Stack) -> Iterator[Claim]:
        def connected(cluster: EksCluster) -> dict[str, str]:
            health = stack.site.api.get("CredentialHealth", cluster.namespace, cluster.secret_name)
            return condition(health, "Connected")

        def outage(cluster: EksCluster) -> int:
            """Returns how long the first one lasted, or has lasted so far."""
            lost = stack.cluster_api.times_of("Disconnected", cluster)[0]
            connects = stack.cluster_api.times_of("Connected", cluster)
            return round(next((one for one in connects if one > lost), time.time()) - lost)

        for cluster in self.clusters:
            stack.aws.shorten_sessions(cluster, _SESSION)
            stack.start_quick_provider(cluster.namespace, _SYNC_PERIOD, _SESSION)
        wait_for(lambda: connected(self.renewed)["status"] == "True", "Connected to be True")
        lost = wait_for(
            lambda: ((found := connected(self.renewed))["status"] == "False" and found) or None,
            "Connected to turn False",
            _SESSION + 2 * _LONGEST_OUTAGE,
        )
        yield premise(
            "Connected turns False, and names role sessions", "role session" in lost["message"], lost
        )
        with contextlib.suppress(TimeoutError):  # the claims below say so
            wait_for(lambda: connected(self.renewed)["status"] == "True")
        after = [connected(cluster)["status"] for cluster in self.clusters]
        requests = self._install.renewal_requests(self.renewed)
        wait_for(lambda: stack.disconnects(self.unrenewed), "the control to be locked out")
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: outage(self.unrenewed) > _LONGEST_OUTAGE)
        against = "with --no-renewal-requests"
        yield claim(
            f"Cluster API is back within {_LONGEST_OUTAGE} s of its disconnect (seconds out)",
            lambda seconds: seconds <= _LONGEST_OUTAGE,
            outage(self.renewed),
            outage(self.unrenewed),
            f"{against}, and still out",
        )
        yield claim("Connected turns True again", "True".__eq__, after[0], after[1], against)
        yield premise("That took at most 3 requests", 1 <= requests <= 3, requests)
