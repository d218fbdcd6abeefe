"""Whatever other namespaces store, a fleet is healed within the chart's memory limits."""

from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from e2e import ROOT
from e2e.local import manifests, webhook
from e2e.local.consumers import CapiConsumer
from e2e.local.eks import eks_token
from e2e.local.invariants import condition
from e2e.local.plane import ControlPlane
from e2e.local.process import free_port
from e2e.local.producers import Applier
from e2e.local.provider import Provider, wait_for_condition
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for
from tests import samples
from tests.integration.rig import WATCHED, Site, eks_kubeconfig
from tests.integration.workloads import provider_deployment

pytestmark = pytest.mark.xdist_group("tenants")

KIB, MIB = 2**10, 2**20
VALUES = manifests.load((ROOT / "charts/credhealer/values.yaml").read_bytes())


def memory_limit(part):
    return int(part["resources"]["limits"]["memory"].removesuffix("Mi")) * MIB


def store_the_tenants_objects(api):
    """Their namespaces sort before the fleet's, so every list meets them first."""

    def store(namespace, count, data, **metadata):
        api.new_namespace(namespace)
        for number in range(count):
            api.create(manifests.secret(namespace, f"s{number:03}", data, **metadata))

    api.new_namespace("a-full-annotations")
    padding = {"annotations": {"a": "x" * (256 * KIB - 1)}}
    api.create(manifests.cluster_secret("a-full-annotations", "c", eks_kubeconfig(), **padding))
    store("b-long-tokens", 300, {"value": samples.kubeconfig("t" * 255_000)}, labels=WATCHED)
    api.new_namespace("c-long-owner")
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "<" * 1_000_000, "uid": "1"}
    api.create(manifests.cluster_secret("c-long-owner", "c", eks_kubeconfig(), ownerReferences=[owner]))
    api.create(manifests.secret("c-long-owner", "unlabelled", {}, ownerReferences=[owner]))
    store("d-largest-secrets", 130, {"value": b"x" * (MIB - 16)}, labels=WATCHED)
    api.create(provider_deployment(api.new_namespace("e-false-provider"), "core", "cluster-api"))


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane())
        plane.api.install_crds(manifests.all_crds())
        site = Site(plane, tmp_path_factory.mktemp("tenants"), stack)
        store_the_tenants_objects(plane.api)
        fleet = [
            kind(plane.api, site.namespace, kind.__name__.lower(), plane.server, plane.ca).create()
            for kind in (Provider, Applier)  # only a webhook that is seen to work links the second
        ]
        everywhere, port = {"namespaces": [], "token_dir": site.folder / "tokens"}, free_port()
        webhook.register(plane.api, site.namespace, port)
        agents_limit = f"--memory-limit={memory_limit(VALUES['agent'])}"
        site.start(agents_limit, command="agent", account="agent", **everywhere)
        limited = ("prlimit", f"--data={memory_limit(VALUES)}", *CREDHEALER)
        site.start(f"--webhook-listen=127.0.0.1:{port}", program=limited, **everywhere)
        yield SimpleNamespace(site=site, fleet=fleet, api=plane.api)


def test_another_namespaces_clusters_are_healed_and_reported_as_healed(world):
    site = world.site
    for provider in world.fleet:
        provider.wait_for_condition("Reloadable", "Linked")
    with CapiConsumer(
        site.plane.kubeconfig, site.folder / "consumer", [site.namespace], "kube-system"
    ) as capi:
        capi.wait_until_ready()
        for provider in world.fleet:
            capi.wait_for_listing(site.namespace, provider.name)
            provider.rotate()
        for provider in world.fleet:
            wait_for(lambda one=provider: one.token in site.plane.tokens.seen, "the new token to be used")
            health = provider.wait_for_condition("InUse", "Reloading")
            assert Path(provider.link()).read_text() == provider.token
            assert condition(health, "Reloadable")["reason"] == "Linked"
            assert capi.counts(site.namespace, provider.name)["connects"] == 1
    assert site.running.alive
    assert "MemoryError" not in site.running.log


@pytest.mark.parametrize(
    ("namespace", "name", "type_"),
    [("b-long-tokens", "s299", "Reloadable"), ("d-largest-secrets", "s129", "Ready")],
)
def test_an_object_over_a_limit_has_a_finding_on_its_own_report(world, namespace, name, type_):
    health = wait_for_condition(world.api, namespace, name, type_, "TooLarge")
    assert "TooLarge" in [finding["reason"] for finding in health["status"]["findings"]]


def test_a_namespace_that_has_used_up_its_allowance_is_told_so_and_takes_nothing_from_another(world):
    namespace, istio = world.api.new_namespace("f-many-credentials"), {"istio/multiCluster": "true"}
    # Each key is a credential, and counts as three for the length of its path.
    bulky = samples.kubeconfig({"tokenFile": "/" + "p" * 4096}, ca=None)
    for number in range(55):
        keys = dict.fromkeys((f"k{key}" for key in range(100)), bulky)
        world.api.create(manifests.secret(namespace, f"s{number:03}", keys, labels=istio))

    health = wait_for_condition(world.api, namespace, "s054", "Ready", "TooLarge")
    assert "12,000 credentials" in condition(health, "Ready")["message"]
    assert (
        len(
            wait_for_condition(world.api, namespace, "s000", "Ready", "FileReference")["status"][
                "credentials"
            ]
        )
        == 100
    )
    world.site.becomes(world.site.secret(samples.kubeconfig(eks_token())), "Reloadable", "Linked")
