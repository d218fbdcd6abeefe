"""The provider restarts and skips a resync, or stays down.

An operator takes every EKS token to last 900 s: it asks at 675 s, and calls it overdue at 720 s. Its wall
clock is set ahead, so that both come sooner and the product runs with its real settings.
"""

from collections.abc import Iterator

from e2e.local.invariants import condition
from e2e.stack.alerts import Alerts
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.fleet import EksCluster
from e2e.stack.install import Install
from e2e.stack.scenarios import Scenario
from e2e.stack.site import Site
from e2e.stack.stack import Stack

# In seconds of a token's age: the slowest resync is at 170, the request at 171, overdue at 216, the end at
# 240, the alert by 264, and the resync after a skipped one at 279 at the soonest.
_SYNC_PERIOD, _SKEW, _LIFETIME, _DURATION = 155, 504, 240, 295
# The requests are over by 165 s, which leaves time to see that no more come.
_SKEW_WHILE_DOWN = 615
_MOST_REQUESTS = 4
_OVERDUE = "CredhealerRotationOverdue"


class LateProvider(Scenario):
    title = "A provider that restarts and skips a resync, and one that is down"

    def __init__(self, site: Site) -> None:
        self.asked = EksCluster("asked", "asked", site.plane)
        self.unasked = EksCluster("unasked", "unasked", site.plane)
        self.abandoned = EksCluster("abandoned", "abandoned", site.plane)
        self.clusters = [self.asked, self.unasked, self.abandoned]

    def prepare(self, stack: Stack) -> None:
        # An install each, since an alert does not say which clusters it is about.
        site = stack.site
        self._installs = {
            self.asked: Install(site, "asked", ["asked"], skew=_SKEW),
            self.unasked: Install(site, "unasked", ["unasked"], ["--no-renewal-requests"], skew=_SKEW),
            self.abandoned: Install(site, "abandoned", ["abandoned"], skew=_SKEW_WHILE_DOWN),
        }

    def play(self, stack: Stack) -> Iterator[Claim]:
        namespaces = (self.asked.namespace, self.unasked.namespace)
        providers = [stack.start_quick_provider(name, _SYNC_PERIOD, _LIFETIME) for name in namespaces]
        alerts = {cluster: Alerts(stack.site, install) for cluster, install in self._installs.items()}
        stack.wait_until(_DURATION, *providers)

        fired = {cluster: each.fired() for cluster, each in alerts.items()}
        requests = {cluster: install.renewal_requests(cluster) for cluster, install in self._installs.items()}
        left = {
            cluster: round(stack.secrets.least_time_left(cluster, stack.started)) for cluster in self.clusters
        }
        asked, unasked, against = self.asked, self.unasked, "with --no-renewal-requests"

        wait = stack.secrets.longest_wait(unasked, stack.started)
        figure = f"no new token for {wait:.0f} s, with a sync period of {_SYNC_PERIOD} s"
        yield premise("Unasked, the restarted provider skips a resync", wait > 1.5 * _SYNC_PERIOD, figure)
        text = "No token expires in its Secret (fewest seconds left)"
        yield claim(text, lambda seconds: seconds > 0, left[asked], left[unasked], against)
        disconnects = stack.disconnects(asked), stack.disconnects(unasked)
        yield claim("Cluster API never disconnects", lambda count: count == 0, *disconnects, against)
        yield claim("No alert fires", lambda names: not names, fired[asked], fired[unasked], against)
        yield claim(
            "It takes one request", lambda count: count == 1, requests[asked], requests[unasked], against
        )

        yield claim(
            f"With the provider down, it is asked again, and at most {_MOST_REQUESTS} times",
            lambda count: 1 < count <= _MOST_REQUESTS,
            requests[self.abandoned],
            requests[unasked],
            against,
        )
        yield claim(
            "With the provider down, the alert still fires",
            lambda names: _OVERDUE in names,
            fired[self.abandoned],
            fired[asked],
            "with the provider up",
        )
        yield claim(
            "With the provider down, Fresh is RotationOverdue and says that it was asked",
            lambda fresh: fresh.startswith("RotationOverdue") and "asked" in fresh,
            _fresh(stack, self.abandoned),
            _fresh(stack, unasked),
            against,
        )


def _fresh(stack: Stack, cluster: EksCluster) -> str:
    fresh = condition(stack.site.api.get("CredentialHealth", cluster.namespace, cluster.secret_name), "Fresh")
    return f"{fresh['reason']}: {fresh['message']}"
