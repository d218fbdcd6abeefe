"""Tokens expire under Cluster API, while the provider is well and while it fails."""

import contextlib
import time
from collections.abc import Iterator
from datetime import datetime

from e2e.local.invariants import condition
from e2e.local.wait import wait_for
from e2e.released import OLDEST, SECOND, Release
from e2e.stack.aws import make_provider_fail
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.fleet import EksCluster
from e2e.stack.install import Install, name_of
from e2e.stack.scenarios import EXPIRIES, SHORT_LIFETIME, SHORT_SYNC_PERIOD, TIME_TO_NOTICE, Scenario
from e2e.stack.site import Site
from e2e.stack.stack import Stack

# The promise: after this many writes to a Secret, credhealer makes one in this many seconds.
_BURST, _INTERVAL = 5, 30


class Expiries(Scenario):
    title = f"{EXPIRIES} expiries, with a provider that is well and one that fails"

    def __init__(self, site: Site) -> None:
        troubled = site.new_plane("troubled")
        self.healed = EksCluster("healthy", "healed", site.plane)
        self.unlinked = EksCluster("healthy", "unlinked", site.plane, link="never")
        self.failing = EksCluster("failing", "failing", troubled)
        self.under_second = EksCluster("second", "failing-under-second", troubled)
        self.under_oldest = EksCluster("oldest", "under-oldest", site.plane)  # other scenarios' control
        self._rotating = [self.healed, self.unlinked, self.failing, self.under_second]
        self.clusters = [*self._rotating, self.under_oldest]

    def prepare(self, stack: Stack) -> None:
        def install(name: str, *clusters: EksCluster, release: Release | None = None) -> Install:
            namespaces = [cluster.namespace for cluster in clusters]
            return Install(stack.site, name, namespaces, release=release, has_default_rate_limit=True)

        self.install = install("expiries", self.healed, self.failing)
        self._second_install = install("second", self.under_second, release=SECOND)
        self.oldest_install = install("oldest", self.under_oldest, release=OLDEST)

    def play(self, stack: Stack) -> Iterator[Claim]:
        make_provider_fail(self.failing.workload)
        namespaces = {cluster.namespace for cluster in self._rotating}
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
        yield from self._rate_limit(stack)

    def _rate_limit(self, stack: Stack) -> Iterator[Claim]:
        writes, control = (
            self.install.secret_writes(self.failing),
            self._second_install.secret_writes(self.under_second),
        )
        refusals = max(map(stack.aws.refused_updates, (self.failing, self.healed)))
        allowed = 1 + _BURST + int(stack.elapsed // _INTERVAL)  # with the link from before the start
        yield claim(
            f"While it fails, credhealer writes to the Secret at most {allowed} times",
            lambda count: count <= allowed,
            writes,
            control,
            name_of(SECOND),
        )
        yield claim(
            f"At most {allowed} of the provider's updates of one Secret are refused",
            lambda count: count <= allowed,
            refusals,
            _refusals_by_a_careless_writer(stack, self.under_second, allowed + 1),
            "beside a writer with no rate limit",
        )
        share = stack.secrets.linked_share(self.failing, stack.started)
        yield premise(
            "So the Secret is unlinked for most of the time", share < 0.5, f"linked for {share:.0%}"
        )
        for cluster, state in ((self.healed, "is well"), (self.failing, "fails")):
            yield claim(
                f"While the provider {state}, the report says that Cluster API is healed",
                lambda found: found == ["Linked", "Reloading"],
                _reasons(stack, cluster),
                _reasons(stack, self.unlinked),
                "with link: never",
            )
            events = _events(stack, cluster)
            yield premise("It posts no Event", not events, events)


def _reasons(stack: Stack, cluster: EksCluster) -> list[str | None]:
    health = stack.site.api.get("CredentialHealth", cluster.namespace, cluster.secret_name)
    return [condition(health, type_).get("reason") for type_ in ("Reloadable", "InUse")]


def _events(stack: Stack, cluster: EksCluster) -> list[str]:
    """Those about its link, since the scenario began."""
    about = f"involvedObject.name={cluster.secret_name}"
    return [
        event["message"]
        for event in stack.site.api.items("Event", cluster.namespace, fieldSelector=about)
        if event["message"].startswith(("Reloadable", "InUse"))
        and datetime.fromisoformat(event["metadata"]["creationTimestamp"]).timestamp() > stack.started
    ]


def _refusals_by_a_careless_writer(stack: Stack, cluster: EksCluster, enough: int) -> int:
    """Writes to the Secret without a pause, until the provider has been refused that often."""
    before, deadline = stack.aws.refused_updates(cluster), time.monotonic() + 90
    while (refused := stack.aws.refused_updates(cluster) - before) < enough and time.monotonic() < deadline:
        for _ in range(200):
            patch = {"metadata": {"annotations": {"example.test/written-at": str(time.time())}}}
            stack.site.api.patch("Secret", cluster.namespace, cluster.secret_name, patch)
    return refused
