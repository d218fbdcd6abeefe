"""A linked fleet, under Cluster API's real ClusterCache, through an upgrade to a manager that refuses links.

No such release can be built here, so `capiconsumer --strict` refuses as it does. Like a real manager in its
first two minutes, it leaves each Cluster's RemoteConnectionProbe as it was.
"""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from e2e import released
from e2e.local import manifests, webhook
from e2e.local.consumers import CapiConsumer
from e2e.local.invariants import condition
from e2e.local.plane import ControlPlane
from e2e.local.process import free_port
from e2e.local.provider import Provider
from e2e.local.services import CREDHEALER
from e2e.local.wait import holds_for, wait_for
from tests.integration.rig import Site, report_connection
from tests.integration.workloads import CORE, IMAGE, deployment, set_image

pytestmark = [pytest.mark.xdist_group("cluster-api-upgrade"), pytest.mark.timeout(900)]

CLUSTERS = 5
REFUSAL = "BearerTokenFile is not supported in ClusterCache"
# Seconds. A new pod leads no sooner than the old one's Lease runs out.
LEASE = 15
# client-go rereads a token file every 50 s, at its next request.
REREAD = 65
# The API server remembers a success for 10 s, and ClusterCache probes every 10 s.
TIME_TO_NOTICE = 22


class Fleet(Site):
    """Linked Clusters, to all of which a manager of Cluster API 1.14.2 is connected."""

    def __init__(self, plane, folder, cleanup, program=CREDHEALER):
        super().__init__(plane, folder, cleanup)
        self._settings = {"program": program, "token_dir": folder / "tokens"}
        self.api.create(deployment(self.namespace, CORE, "capi:v1.14.2"))
        self.agent = None
        self.replace_agent()
        self.run_operator()
        self.clusters = [
            Provider(self.api, self.namespace, self.new_name(), plane.server, plane.ca).create()
            for _ in range(CLUSTERS)
        ]
        for one in self.clusters:
            report_connection(one, "True")
            one.wait_for_condition("Reloadable", "Linked")
        self.manager = None
        self._hand_over(refuses=False)
        assert all(self.manager.wait_for_listing(self.namespace, one.name)["linked"] for one in self.clusters)

    def run_operator(self, *flags):
        if self.running:
            assert self.running.stop() == 0
        self.start(f"--agent-image={IMAGE}", f"--consumer={self.namespace}/{CORE}", *flags, **self._settings)

    def upgrade(self, version, refuses=True, recreate=False):
        """Changes the Deployment, and lets a new manager lead as soon as a real one could."""
        if recreate:
            self.delete("Deployment", CORE)
            self.api.create(deployment(self.namespace, CORE, f"capi:{version}"))
        else:
            set_image(self.api, self.namespace, CORE, f"capi:{version}")
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: not self.links(), timeout=LEASE)
        self.replace_agent()
        self._hand_over(refuses)

    def replace_agent(self):
        """Each pod has its own, which has seen no reads yet."""
        if self.agent:
            assert self.agent.stop() == 0
        self.agent = self.start(command="agent", account="agent", **self._settings)

    def _hand_over(self, refuses):
        if self.manager:
            self.manager.stop()
        log, self.started = self.folder / f"manager-{self.new_name()}.log", time.monotonic()
        manager = CapiConsumer(
            self.plane.kubeconfig, log, [self.namespace], "default", refuses, self.namespace
        )
        self.manager = self.cleanup.enter_context(manager).wait_until_ready()

    def count(self, what):
        return sum(self.manager.counts(self.namespace, one.name).get(what, 0) for one in self.clusters)

    def refusals(self):
        return self.manager.log.count(REFUSAL)

    def links(self):
        return sum(bool(one.link()) for one in self.clusters)

    def reasons(self):
        return {condition(one.health(), "Reloadable")["reason"] for one in self.clusters}

    def expire_tokens(self):
        """Has the provider rotate, and then ends all its earlier tokens."""
        for one in self.clusters:
            one.rotate()
            for token in one.tokens[:-1]:
                self.plane.tokens.allow(token, 0)


def first_tries(fleet, **upgrade):
    fleet.upgrade("v1.14.4", **upgrade)
    wait_for(lambda: fleet.count("connects") + fleet.refusals() >= CLUSTERS, "a first try at each cluster")
    return {"connected": fleet.count("connected"), "refusals": fleet.refusals()}


def with_a_false_tag(fleet):
    fleet.upgrade("v1.14.3")
    with contextlib.suppress(TimeoutError):
        wait_for(lambda: fleet.count("connected") == CLUSTERS, timeout=fleet.started + 120 - time.monotonic())
    seen = SimpleNamespace(connected=fleet.count("connected"), refusals=fleet.refusals())
    seen.seconds = time.monotonic() - fleet.started
    if seen.connected:
        fleet.run_operator()
        fleet.settle()
        fleet.expire_tokens()
        wait_for(lambda: fleet.count("connects") + fleet.refusals() - seen.refusals >= 2 * CLUSTERS)
        seen.later = (fleet.count("connected"), fleet.refusals() - seen.refusals, fleet.reasons())
    return seen


def with_a_true_tag(fleet):
    fleet.upgrade("v1.14.3", refuses=False)
    holds_for(lambda: fleet.links() == CLUSTERS, 85, "the links stay")
    return fleet.count("linked"), fleet.reasons()


def with_a_stalled_restart(fleet):
    """The same image takes the Lease again, and then connects to nothing."""
    fleet.clusters[0].wait_for_condition("InUse", "Reloading")
    fleet.manager.stop()
    fleet.replace_agent()
    fleet.patch("Lease", "controller-leader-election-capi", {"spec": {"holderIdentity": "stalled"}})
    holds_for(lambda: fleet.links() == CLUSTERS, 80, "the links stay")
    return fleet.reasons()


def through_three_expiries(fleet, issues):
    """Follows the manual's way from links to issued tokens, or else only upgrades Cluster API."""
    seen = SimpleNamespace()
    if issues:
        webhook.register(fleet.api, fleet.namespace, port := free_port(), [fleet.namespace])
        fleet.run_operator("--issue-tokens", "--probe-allow=127.0.0.1", f"--webhook-listen=127.0.0.1:{port}")
        for one in fleet.clusters:
            one.wait_for_condition("Issued", "TokenIssued")
        holds_for(lambda: fleet.links() == CLUSTERS, REREAD, "the links stay")
        fleet.expire_tokens()
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: fleet.count("disconnects"), timeout=TIME_TO_NOTICE)
        seen.before_the_upgrade = fleet.count("disconnects")
    seen.first_tries = first_tries(fleet)
    for expiries in (1, 2, 3):
        fleet.expire_tokens()
        with contextlib.suppress(TimeoutError):
            patience = TIME_TO_NOTICE if issues else 120
            wait_for(lambda n=expiries: fleet.count("connects") >= (n + 1) * CLUSTERS, timeout=patience)
    seen.disconnects, seen.reasons = fleet.count("disconnects"), fleet.reasons()
    return seen


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """Plays all the stories at once, since each mostly waits."""
    old = released.LATEST.program()
    stories = {
        "issued": (lambda fleet: through_three_expiries(fleet, issues=True), CREDHEALER),
        "false tag": (with_a_false_tag, CREDHEALER),
        "false tag, released": (with_a_false_tag, old),
        "true tag": (with_a_true_tag, CREDHEALER),
        "stalled": (with_a_stalled_restart, CREDHEALER),
        "not issued": (lambda fleet: through_three_expiries(fleet, issues=False), CREDHEALER),
        "clusterctl": (lambda fleet: first_tries(fleet, recreate=True), CREDHEALER),
        "released": (first_tries, old),
    }

    def play(story, program, folder):
        with ExitStack() as cleanup:
            return story(Fleet(plane, folder, cleanup, program))

    with ControlPlane() as plane, ThreadPoolExecutor(len(stories)) as pool:
        plane.api.install_crds(manifests.all_crds())
        played = {
            name: pool.submit(play, *one, tmp_path_factory.mktemp("fleet")) for name, one in stories.items()
        }
    return lambda name: played[name].result()


def test_the_new_manager_connects_to_every_cluster_at_its_first_try(outcome):
    assert outcome("not issued").first_tries == {"connected": CLUSTERS, "refusals": 0}
    assert outcome("clusterctl") == {"connected": CLUSTERS, "refusals": 0}
    assert outcome("released") == {"connected": 0, "refusals": CLUSTERS}


def test_with_a_tag_that_claims_to_accept_links_it_is_connected_in_two_minutes_and_stays_so(
    outcome, record_property
):
    ours, control = outcome("false tag"), outcome("false tag, released")
    record_property("seconds until connected", round(ours.seconds))

    assert (ours.connected, control.connected) == (CLUSTERS, 0)
    assert ours.refusals > 0
    assert ours.later == (CLUSTERS, 0, {"LinkRefused"})


def test_a_new_manager_that_does_accept_links_keeps_them(outcome):
    assert outcome("true tag") == (CLUSTERS, {"Linked"})


def test_a_slow_restart_of_an_image_that_has_read_token_files_costs_no_link(outcome):
    assert outcome("stalled") == {"Linked"}


def test_moving_to_issued_tokens_costs_no_reconnect_and_heals_the_new_manager(outcome):
    ours, control = outcome("issued"), outcome("not issued")

    assert (ours.before_the_upgrade, ours.first_tries) == (0, {"connected": CLUSTERS, "refusals": 0})
    assert (ours.disconnects, ours.reasons) == (0, {"NotNeeded"})
    assert (control.disconnects, control.reasons) == (3 * CLUSTERS, {"UnsupportedConsumer"})
