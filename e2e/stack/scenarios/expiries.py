"""Tokens expire under Cluster API, while the provider is well and while it fails."""

import contextlib
import time
from collections.abc import Iterator

from e2e.local.wait import wait_for
from e2e.stack.aws import make_provider_fail
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.fleet import EksCluster
from e2e.stack.install import BASELINE, Install
from e2e.stack.scenarios import EXPIRIES, SHORT_LIFETIME, SHORT_SYNC_PERIOD, TIME_TO_NOTICE, Scenario
from e2e.stack.site import Site
from e2e.stack.stack import Stack

_LEAST_LINKED_PERCENT = 90


class Expiries(Scenario):
    title = f"{EXPIRIES} expiries, with a provider that is well and one that fails"

    def __init__(self, site: Site) -> None:
        troubled = site.new_plane("troubled")
        self.healed = EksCluster("healthy", "healed", site.plane)
        self.unlinked = EksCluster("healthy", "unlinked", site.plane, link="never")
        self.failing = EksCluster("failing", "failing", troubled)
        self.failing_baseline = EksCluster("baseline", "failing-baseline", troubled)
        self.clusters = [self.healed, self.unlinked, self.failing, self.failing_baseline]

    def prepare(self, stack: Stack) -> None:
        self.install = Install(stack.site, "expiries", [self.healed.namespace, self.failing.namespace])
        self.baseline = Install(stack.site, "baseline", [self.failing_baseline.namespace], is_released=True)

    def play(self, stack: Stack) -> Iterator[Claim]:
        make_provider_fail(self.failing.workload)
        namespaces = {cluster.namespace for cluster in self.clusters}
        providers = [
            stack.start_quick_provider(name, SHORT_SYNC_PERIOD, SHORT_LIFETIME) for name in namespaces
        ]
        stack.wait_until(EXPIRIES * SHORT_LIFETIME + TIME_TO_NOTICE, *providers)
        with contextlib.suppress(TimeoutError):  # the premise below says so
            wait_for(lambda: stack.disconnects(self.unlinked) >= EXPIRIES, timeout=SHORT_LIFETIME)

        unhealed = stack.disconnects(self.unlinked)
        yield premise(
            f"The control has met {EXPIRIES} expiries", unhealed >= EXPIRIES, f"in {stack.elapsed:.0f} s"
        )
        for cluster, state in ((self.healed, "is well"), (self.failing, "fails")):
            text = f"While the provider {state}, Cluster API never disconnects"
            yield claim(
                text, lambda count: count == 0, stack.disconnects(cluster), unhealed, "with link: never"
            )

        tokens = stack.secrets.tokens(self.failing, stack.started)
        is_looping = tokens > 3 * stack.elapsed / SHORT_SYNC_PERIOD
        yield premise("The failing provider writes far more tokens than it resyncs", is_looping, tokens)
        yield claim(
            f"While it fails, the Secret is linked at least {_LEAST_LINKED_PERCENT}% of the time",
            lambda percent: percent >= _LEAST_LINKED_PERCENT,
            _linked_percent(stack, self.failing),
            _linked_percent(stack, self.failing_baseline),
            BASELINE,
        )
        yield claim(
            "No update of the provider's is refused",
            lambda count: count == 0,
            stack.aws.refused_updates(self.failing) + stack.aws.refused_updates(self.healed),
            _refusals_by_a_careless_writer(stack, self.failing_baseline),
            "beside a writer that picks no moment",
        )


def _linked_percent(stack: Stack, cluster: EksCluster) -> float:
    return int(1000 * stack.secrets.linked_share(cluster, stack.started)) / 10


def _refusals_by_a_careless_writer(stack: Stack, cluster: EksCluster) -> int:
    before = stack.aws.refused_updates(cluster)

    def write_and_count() -> int:
        for _ in range(50):
            patch = {"metadata": {"annotations": {"example.test/written-at": str(time.time())}}}
            stack.site.api.patch("Secret", cluster.namespace, cluster.secret_name, patch)
        return stack.aws.refused_updates(cluster) - before

    with contextlib.suppress(TimeoutError):
        return wait_for(write_and_count, timeout=60)
    return 0
