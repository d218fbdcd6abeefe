"""Cluster API's own ClusterCache, through real expiries and changes of server.

Every scenario has to wait for tokens to expire, so one consumer goes through all of them side by side.
"""

import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from e2e.local import manifests
from e2e.local.consumers import CapiConsumer
from e2e.local.eks import eks_expiry
from e2e.local.pki import Authority
from e2e.local.plane import ControlPlane
from e2e.local.provider import Provider, Rotation
from e2e.local.services import start_credhealer

pytestmark = [pytest.mark.xdist_group("healing"), pytest.mark.timeout(900)]

EXPIRIES = 3
# client-go uses a token for 50 s after reading it, and it may be one period old by then.
# What is left, 21 s, is how long a loaded machine may stall the provider or the agent.
LIFETIME, PERIOD = 75, 4
# An expiry shows within 20 s: the server remembers a success for 10, and the probe comes every 10.
DEADLINE = 2 * EXPIRIES * (LIFETIME + 20)
STYLES = ("aws", "gcp")


class Fleet:
    """A namespace of Clusters, and perhaps an operator and an agent that serve it."""

    def __init__(self, plane):
        self.plane, self.namespace, self.providers = plane, plane.api.new_namespace(), {}

    def serve(self, stack, folder):
        folder /= self.namespace
        where = {"own_namespace": self.namespace, "namespaces": [self.namespace], "token_dir": folder / "t"}
        access = self.plane.kubeconfig
        stack.enter_context(start_credhealer("agent", access, folder / "agent", **where))
        # The default budget takes a rotation every few seconds for a fight.
        operator = start_credhealer("run", access, folder / "operator", "--link-interval=1", **where)
        self.operator = stack.enter_context(operator)

    def add(self, name, style, target=None):
        target = target or self.plane
        made = Provider(self.plane.api, self.namespace, name, target.server, target.ca, style)
        self.providers[name] = made.create(cluster=False)  # so that the consumer does not connect yet
        return made


def expired_tokens_used(plane, provider):
    return [
        token for token in provider.tokens if token in plane.tokens.seen and eks_expiry(token) < time.time()
    ]


def link_by_hand(provider, token_file):
    """What a sidecar that names its files after Secrets would do."""
    token_file.write_text(provider.token)
    user = {"token": provider.token, "tokenFile": str(token_file)}
    value = manifests.encode(manifests.kubeconfig(provider.server, provider.ca, user, provider.name))
    provider.api.patch("Secret", provider.namespace, provider.secret_name, {"data": {"value": value}})


@pytest.fixture(scope="module")
def world(plane, tmp_path_factory):
    """Every Cluster is connected, on a link where it should have one and on a token that soon expires."""
    folder = tmp_path_factory.mktemp("healing")
    with ExitStack() as stack:
        healed, orphaned, control = fleets = [Fleet(plane) for _ in range(3)]
        served = (healed, orphaned)
        for fleet in served:
            fleet.serve(stack, folder)
        other = stack.enter_context(ControlPlane(folder / "other"))
        rotating = [fleet.add(style, style) for fleet in fleets for style in STYLES]
        moving = [healed.add(f"moved-{style}", style) for style in STYLES]
        recertified, naive = healed.add("recertified", "aws", other), control.add("naive", "gcp")
        everyone = [*rotating, *moving, recertified, naive]
        linked = [provider for fleet in served for provider in fleet.providers.values()]
        for provider in linked:
            provider.wait_for_condition("Reloadable", "Linked")

        namespaces = [fleet.namespace for fleet in fleets]
        consumer = CapiConsumer(plane.kubeconfig, folder / "consumer", namespaces, "kube-system")
        stack.enter_context(consumer).wait_until_ready()

        # Only now does the clock start, so that a slow start-up uses none of a token's life.
        for provider in [*rotating, *moving]:
            provider.lifetime = LIFETIME
            provider.rotate()
        link_by_hand(naive, folder / "naive")
        links = {(provider.namespace, provider.name): provider.wait_for_link() for provider in linked}
        orphaned.operator.close()
        for provider in everyone:
            plane.api.create(
                manifests.cluster(provider.namespace, provider.name, control_plane=provider.owner)
            )
        for provider in everyone:
            consumer.wait_for_listing(provider.namespace, provider.name)
        rotation = stack.enter_context(Rotation(rotating, PERIOD))

        authority = Authority()
        for provider in [*moving, recertified, naive]:
            provider.server, provider.ca, provider.lifetime = other.server, authority.certificate, 900
            provider.rotate()
        (folder / "naive").write_text(naive.token)
        other.stop()
        other.set_authority(authority)
        other.start()
        yield SimpleNamespace(
            consumer=consumer,
            rotation=rotation,
            other=other,
            links=links,
            fleets={"healed": healed, "orphaned": orphaned, "control": control},
        )


@pytest.fixture(scope="module")
def after_expiries(plane, world):
    """Lasts until each control has dropped its cache three times, and each other has used up three tokens."""

    def done(provider):
        disconnects = world.consumer.counts(provider.namespace, provider.name)["disconnects"]
        if provider.namespace == world.fleets["control"].namespace:
            return disconnects >= EXPIRIES
        return disconnects or len(expired_tokens_used(plane, provider)) >= EXPIRIES

    for provider in world.rotation.providers:
        world.consumer.wait_for(lambda p=provider: done(p), f"{EXPIRIES} expiries", DEADLINE)
    assert not world.rotation.failures
    return world


def probes(consumer, provider, status):
    labels = {"cluster_namespace": provider.namespace, "cluster_name": provider.name, "status": status}
    return consumer.metric("capi_cluster_cache_healthchecks_total", **labels) or 0


def assert_never_disconnected(plane, consumer, provider):
    counts = consumer.counts(provider.namespace, provider.name)
    print(provider.name, counts)
    assert counts["linked"]
    assert (counts["connects"], counts["disconnects"], counts["listings"]) == (1, 0, 1)
    assert len(expired_tokens_used(plane, provider)) >= EXPIRIES
    assert not plane.tokens.refused.intersection(provider.tokens)
    # Cluster API's own metric agrees.
    assert probes(consumer, provider, "error") == 0 < probes(consumer, provider, "success")


@pytest.mark.parametrize("style", STYLES)
def test_without_credhealer_the_cache_is_dropped_at_every_expiry(plane, after_expiries, style):
    provider = after_expiries.fleets["control"].providers[style]

    counts = after_expiries.consumer.wait_for_listing(provider.namespace, style, 1 + EXPIRIES)

    print(style, counts)
    assert counts["disconnects"] >= EXPIRIES
    assert len(plane.tokens.refused.intersection(provider.tokens)) >= EXPIRIES
    assert probes(after_expiries.consumer, provider, "error") >= EXPIRIES


@pytest.mark.parametrize("style", STYLES)
def test_a_linked_cache_never_disconnects(plane, after_expiries, style):
    provider = after_expiries.fleets["healed"].providers[style]

    assert_never_disconnected(plane, after_expiries.consumer, provider)
    assert provider.wait_for_link() == after_expiries.links[provider.namespace, style]


@pytest.mark.parametrize("style", STYLES)
def test_a_linked_cache_never_disconnects_though_the_operator_is_killed(plane, after_expiries, style):
    fleet = after_expiries.fleets["orphaned"]

    assert_never_disconnected(plane, after_expiries.consumer, fleet.providers[style])
    assert not fleet.operator.alive
    assert bool(fleet.providers[style].link()) == (style == "gcp")


def reconnected(world, name):
    """The provider, once the consumer has left its old link for a new one on the other server."""
    provider = world.fleets["healed"].providers[name]
    world.consumer.wait_for(
        lambda: world.consumer.counts(provider.namespace, name)["listings"] > 1, "a reconnect", DEADLINE
    )
    counts, old_link = world.consumer.counts(provider.namespace, name), world.links[provider.namespace, name]
    assert (counts["server"], counts["linked"], counts["disconnects"]) == (world.other.server, True, 1)
    assert provider.token in world.other.tokens.seen
    assert provider.link() != old_link
    assert Path(provider.link()).read_text() == provider.token
    assert not Path(old_link).exists()
    return provider


@pytest.mark.parametrize("style", STYLES)
def test_a_new_server_takes_a_reconnect_and_the_old_one_never_sees_the_new_token(plane, world, style):
    provider = reconnected(world, f"moved-{style}")

    assert provider.tokens[-2] in plane.tokens.refused
    assert provider.token not in plane.tokens.seen
    assert provider.health()["status"]["lastChange"]["type"] == "Endpoint"


def test_a_token_file_with_a_fixed_name_would_give_the_old_server_the_new_token(plane, world):
    provider = world.fleets["control"].providers["naive"]

    world.consumer.wait_for(lambda: provider.token in plane.tokens.seen, "the leak", DEADLINE)

    assert world.consumer.counts(provider.namespace, provider.name)["server"] == plane.server


def test_a_new_certificate_authority_reaches_the_consumer_by_a_reconnect(world):
    provider = reconnected(world, "recertified")

    assert provider.health()["status"]["lastChange"]["type"] == "CertificateAuthority"
