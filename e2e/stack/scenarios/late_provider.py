"""The provider restarts and skips a resync, or stays down.

An operator takes every EKS token to last 900 s: it asks at 675 s, and calls it overdue at 720 s. Its wall
clock is set ahead, so that both come sooner and the product runs with its real settings.
"""

import time
from collections.abc import Iterator
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import NamedTuple

from e2e.local.invariants import condition
from e2e.local.process import Process
from e2e.stack import say
from e2e.stack.alerts import Alerts
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.fleet import EksCluster
from e2e.stack.install import Install
from e2e.stack.scenarios import Scenario
from e2e.stack.site import Site
from e2e.stack.stack import Stack

# In seconds of a token's age: the slowest resync is at 170, the request at 171, overdue at 216, the end at
# 240, the alert by 264, and the resync after a skipped one at about 275 or later.
_SYNC_PERIOD, _SKEW, _LIFETIME, _DURATION = 155, 504, 240, 295
_AFTER_FIRST_RESYNC = 180
# The other scenarios' providers start first. Among them, this one's start would eat into the times above.
_AFTER_THE_RUSH = 45
# Whether it skips is a race inside the provider, which now and then goes the other way on a busy machine.
_MOST_STARTS = 4
# The requests are over by 165 s, which leaves time to see that no more come.
_SKEW_WHILE_DOWN = 615
_MOST_REQUESTS = 4
_OVERDUE = "CredhealerRotationOverdue"


class Outcome(NamedTuple):
    requests: int
    longest_wait: int
    time_left: int
    disconnects: int
    alerts: list[str]
    was_pending: bool  # the alert on an overdue token
    fresh: str  # at the time when an unrenewed token ends


class LateProvider(Scenario):
    title = "A provider that restarts and skips a resync, and one that is down"

    def __init__(self, site: Site) -> None:
        self.asked = EksCluster("asked", "asked", site.plane)
        self.unasked = EksCluster("unasked", "unasked", site.plane)
        self.abandoned = EksCluster("abandoned", "abandoned", site.plane)
        self.clusters = [self.asked, self.unasked, self.abandoned]

    def prepare(self, stack: Stack) -> None:
        # An install each, since each has its own flags or clock.
        site = stack.site
        self._installs = {
            self.asked: Install(site, "asked", ["asked"], skew=_SKEW),
            self.unasked: Install(site, "unasked", ["unasked"], ["--no-renewal-requests"], skew=_SKEW),
            self.abandoned: Install(site, "abandoned", ["abandoned"], skew=_SKEW_WHILE_DOWN),
        }

    def play(self, stack: Stack) -> Iterator[Claim]:
        # An operator that starts before Cluster API has connected asks once for that reason.
        self._asked_before = {one: self._installs[one].renewal_requests(one) for one in self.clusters}
        with ThreadPool(len(self.clusters)) as pool:
            asked, unasked, down = pool.map(lambda cluster: self._follow(stack, cluster), self.clusters, 1)
        against = "with --no-renewal-requests"

        figure = f"no new token for {unasked.longest_wait} s, with a sync period of {_SYNC_PERIOD} s"
        yield premise("Unasked, it skips a resync", unasked.longest_wait > 1.5 * _SYNC_PERIOD, figure)
        yield claim("It is asked once", lambda count: count == 1, asked.requests, unasked.requests, against)
        text = "No token expires in its Secret (fewest seconds left)"
        yield claim(text, lambda seconds: seconds > 0, asked.time_left, unasked.time_left, against)
        text = "Cluster API never disconnects"
        yield claim(text, lambda count: count == 0, asked.disconnects, unasked.disconnects, against)
        yield claim(
            f"No alert fires, and {_OVERDUE} is never even pending",
            lambda found: not any(found),
            (asked.alerts, asked.was_pending),
            (unasked.alerts, unasked.was_pending),
            against,
        )

        text = f"While it is down, it is asked again, and at most {_MOST_REQUESTS} times"
        yield claim(text, lambda count: 1 < count <= _MOST_REQUESTS, down.requests, unasked.requests, against)
        text = "While it is down, the alert still fires"
        yield claim(text, lambda names: _OVERDUE in names, down.alerts, asked.alerts, "while it is up")
        text = "While it is down, Fresh is RotationOverdue and says that it was asked"
        yield claim(text, lambda fresh: fresh == "RotationOverdue, asked", down.fresh, unasked.fresh, against)

    def _requests(self, cluster: EksCluster) -> int:
        return self._installs[cluster].renewal_requests(cluster) - self._asked_before[cluster]

    def _follow(self, stack: Stack, cluster: EksCluster) -> Outcome:
        install = self._installs[cluster]
        alerts = Alerts(stack.site, install)
        start, providers = 0.0, []
        if cluster != self.abandoned:
            stack.wait_until(_AFTER_THE_RUSH)
            start, provider = self._start_until_it_skips(stack, cluster)
            providers.append(provider)
        stack.wait_until(start + _LIFETIME, *providers)
        fresh = _fresh(stack, cluster)
        stack.wait_until(start + _DURATION, *providers)
        return Outcome(
            self._requests(cluster),
            round(stack.secrets.longest_wait(cluster, stack.started)),
            round(stack.secrets.least_time_left(cluster, stack.started)),
            stack.disconnects(cluster),
            alerts.fired(),
            alerts.was_active(_OVERDUE),
            fresh,
        )

    def _start_until_it_skips(self, stack: Stack, cluster: EksCluster) -> tuple[float, Process]:
        """Returns when that start was. What happens after an earlier one still counts."""
        for _ in range(_MOST_STARTS):
            launched = time.time()
            provider = stack.start_quick_provider(cluster.namespace, _SYNC_PERIOD, _LIFETIME)
            # Times count from its first token, which on a busy machine comes half a minute late.
            provider.wait_for(partial(stack.secrets.tokens, cluster, launched), "its first token")
            start, settled = stack.elapsed, time.time() + _SYNC_PERIOD / 2
            stack.wait_until(start + _AFTER_FIRST_RESYNC, provider)
            if self._requests(cluster) or not stack.secrets.tokens(cluster, settled):
                return start, provider
            say(f"The provider of {cluster.name} has not skipped its resync, and is restarted")
            provider.close()
        raise ChildProcessError(f"The provider skipped no resync in {_MOST_STARTS} starts.")


def _fresh(stack: Stack, cluster: EksCluster) -> str:
    fresh = condition(stack.site.api.get("CredentialHealth", cluster.namespace, cluster.secret_name), "Fresh")
    return f"{fresh['reason']}, {'asked' if ' asked ' in fresh['message'] else 'no word of a request'}"
