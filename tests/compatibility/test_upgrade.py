"""From the released commit to the present code, through every mixture of the two, while tokens expire."""

import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from e2e import released
from e2e.local import manifests
from e2e.local.consumers import Poller
from e2e.local.eks import eks_expiry
from e2e.local.plane import ControlPlane
from e2e.local.provider import Provider, Rotation
from e2e.local.services import CREDHEALER
from tests.compatibility.install import Install

pytestmark = [pytest.mark.xdist_group("upgrade"), pytest.mark.timeout(900)]

RELEASED, OLD_CRD, NEW_CRD, NEW_AGENT, BOTH_NEW = STEPS = (
    "both released",
    "new operator, old agent, old CRD",
    "new operator, old agent",
    "old operator, new agent",
    "both new",
)
# client-go uses a token for 50 s after reading it, and it may be one period old by then.
# What is left, 34 s, is how long a loaded machine may take to replace the agent.
LIFETIME, PERIOD = 90, 6
# The server remembers a success for 10 s, so only after that does an expired token fail.
REMEMBERED = 10
DEADLINE = 2 * (LIFETIME + REMEMBERED)

after_each_step = pytest.mark.parametrize("step", STEPS[1:])


class Clients:
    """Three that never reconnect: on a link, on the exported folder, and a control on a plain Secret."""

    def __init__(self, install):
        plane = self.plane = install.plane
        self.healed, self.exported = self.served = [install.healed, install.exported]
        self.control = Provider(plane.api, plane.api.new_namespace(), "control", plane.server, plane.ca)
        self.sources = {
            "link": f"{self.healed.namespace}/{self.healed.secret_name}",
            "control": f"{self.control.namespace}/{self.control.secret_name}",
            "export": install.exported_dir / "kubeconfig",
        }
        # Only now does the clock start, so that a slow start-up uses none of a token's life.
        everyone = [*self.served, self.control.create()]
        for provider in everyone:
            provider.lifetime = LIFETIME
            provider.rotate()
        files = {install.token_dir / self.healed.wait_for_link(): self.healed.token}
        files[install.exported_dir / "token-file"] = self.exported.token
        install.agent.wait_for(lambda: all(f.read_text() == token for f, token in files.items()), "the files")
        secrets = [self.sources["link"], self.sources["control"]]
        poller = Poller(install.folder / "clients.log", [self.sources["export"]], secrets, plane.kubeconfig)
        self.poller = install.cleanup.enter_context(poller)
        for source in self.sources.values():
            poller.latest(source)
        self.rotation = install.cleanup.enter_context(Rotation(everyone, PERIOD))

    def tokens_used(self, provider):
        return [token for token in provider.tokens if token in self.plane.tokens.seen]

    def wait_for_reload(self):
        """Until each served client uses a token issued from now on, which the present programs write."""
        issued = [(provider, len(provider.tokens)) for provider in self.served]
        self._wait(
            lambda: all(self.plane.tokens.seen.intersection(one.tokens[count:]) for one, count in issued),
            "the clients had read their files again",
        )

    def wait_for_expiry(self):
        """Until every token that the served clients had before their present ones would be refused."""
        former = [token for one in self.served for token in self.tokens_used(one)[:-1]]
        last = max(map(eks_expiry, former), default=0)
        self._wait(lambda: time.time() > last + REMEMBERED + 2, "their former tokens had expired")

    def _wait(self, condition, what):
        def one_has_failed():
            return any(self.plane.tokens.refused.intersection(one.tokens) for one in self.served)

        self.poller.wait_for(lambda: condition() or one_has_failed(), what, DEADLINE)


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory):
    old, new, seen = released.program(), CREDHEALER, {}
    old_crd = manifests.load((released.source() / "crds/credentialhealths.yaml").read_bytes())
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane())
        plane.api.install_crds([old_crd, manifests.cluster_crd(), *manifests.flux_crds()])
        install = Install(plane, tmp_path_factory.mktemp("upgrade"), stack)

        install.run_export(old)
        install.run_operator(old)
        install.run_agent(old)
        seen[RELEASED] = install.rotate_and_look()
        clients = Clients(install)

        install.run_operator(new)
        seen[OLD_CRD] = install.rotate_and_look()
        plane.api.install_crds(manifests.credhealer_crds())
        clients.wait_for_reload()
        seen[NEW_CRD] = install.rotate_and_look()

        install.run_export(new)
        install.run_agent(new)
        install.run_operator(old)
        seen[NEW_AGENT] = install.rotate_and_look()

        install.run_operator(new)
        clients.wait_for_reload()
        clients.wait_for_expiry()
        seen[BOTH_NEW] = install.rotate_and_look()

        assert not clients.rotation.failures
        reports = {name: clients.poller.latest(source) for name, source in clients.sources.items()}
        used = {"link": clients.tokens_used(clients.healed), "export": clients.tokens_used(clients.exported)}
    return SimpleNamespace(seen=seen, first=seen[RELEASED], reports=reports, tokens_used=used)


@pytest.mark.parametrize("client", ["link", "export"])
def test_a_long_lived_client_never_fails(upgrade, client):
    report = upgrade.reports[client]

    assert (report["connects"], report["unauthorized"], report["failed"]) == (1, 0, 0)
    assert (report["linked"], report["status"]) == (True, 200)
    assert eks_expiry(upgrade.tokens_used[client][0]) + REMEMBERED < report["time"]


def test_without_a_link_the_same_client_is_locked_out(upgrade):
    report = upgrade.reports["control"]

    assert (report["linked"], report["status"]) == (False, 401)
    assert report["ok"] > 0


@after_each_step
def test_links_and_token_files_keep_their_names(upgrade, step):
    assert all(upgrade.first.links.values())
    assert upgrade.seen[step].links == upgrade.first.links
    assert upgrade.seen[step].token_files == upgrade.first.token_files


@after_each_step
def test_history_goes_on_from_where_it_was(upgrade, step):
    for name, health in upgrade.seen[step].healths.items():
        first, status = upgrade.first.healths[name], health["status"]
        assert health["metadata"]["uid"] == first["metadata"]["uid"]
        if name == "untouched":
            assert (status.get("tokenRotations", 0), status.get("lastChange")) == (0, None)
        else:
            assert status["tokenRotations"] == 1 + STEPS.index(step)
            assert status["lastChange"]["type"] == "TokenOnly"


@after_each_step
def test_mirrors_are_kept_and_not_made_anew(upgrade, step):
    for name, mirror in upgrade.seen[step].mirrors.items():
        first = upgrade.first.mirrors[name]
        assert mirror["metadata"]["uid"] == first["metadata"]["uid"]
        assert mirror["data"].keys() == first["data"].keys()
        assert mirror["data"]["relative"] == first["data"]["relative"]


@after_each_step
def test_a_secret_that_does_not_rotate_is_not_written_nor_is_its_mirror(upgrade, step):
    assert upgrade.seen[step].untouched == upgrade.first.untouched
    assert upgrade.seen[step].mirrors["untouched"] == upgrade.first.mirrors["untouched"]


@after_each_step
def test_the_consumer_is_not_rolled_out_again(upgrade, step):
    assert upgrade.seen[step].deployment == upgrade.first.deployment


@after_each_step
def test_the_lead_passes_on_one_lease(upgrade, step):
    [first], [lease] = upgrade.first.leases, upgrade.seen[step].leases
    handovers = {OLD_CRD: 1, NEW_CRD: 1, NEW_AGENT: 2, BOTH_NEW: 3}[step]

    assert lease["metadata"]["uid"] == first["metadata"]["uid"]
    assert lease["spec"]["leaseTransitions"] == first["spec"]["leaseTransitions"] + handovers


def test_the_new_export_takes_over_the_folder_as_it_is(upgrade):
    assert upgrade.seen[BOTH_NEW].exported_files == upgrade.first.exported_files
    assert upgrade.seen[BOTH_NEW].exported_kubeconfig == upgrade.first.exported_kubeconfig
