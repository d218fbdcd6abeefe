"""`helm upgrade` from the released chart and image to the packaged ones, by the steps of the manual."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from credhealer import __version__
from e2e import released
from e2e.cluster import RELEASED_IMAGE, pods
from e2e.cluster.consumer import AGENT
from e2e.cluster.release import QUICK_LINKS, Release, pushed_chart, pushed_image
from e2e.cluster.scene import SHORT_LIFETIME
from e2e.local.manifests import secret_value
from e2e.local.wait import wait_for

AGENTS = {"pinned": ":".join(RELEASED_IMAGE.values()), "upgraded": None}


def upgrade(scene, agent):
    namespace = scene.namespace("fleet")
    capi, control = scene.consumer(namespace), scene.consumer(namespace)
    # A provider that keeps the link, so that a restarted consumer cannot connect between two of them.
    provider = scene.provider(
        namespace, "prod", "gcp", SHORT_LIFETIME, cluster=False, annotations={"credhealer.io/mirror": "true"}
    )
    old_chart = str(released.source() / "charts" / "credhealer")
    release = Release(scene.api, scene.namespace("credhealer"), chart=old_chart)
    values = {
        "replicas": 1,
        "namespaces": [namespace],
        "consumers": {"extra": [capi.reference]},
        "extraEnv": QUICK_LINKS,
    }
    release.deploy("install", image=RELEASED_IMAGE, **values)
    assert release.metric(release.leader(), "credhealer_build_info", version=released.LATEST.version)
    pod = capi.wait_for_pod(wired=True)
    control.wait_for_pod(wired=False)
    scene.connect_on_link(provider, capi, control)
    scene.keep_rotating(provider)
    before = provider.wait_for_condition("Mirrored", "Current")
    mirror = mirror_of(provider)

    release.chart = pushed_chart()
    pin = {"agent": {"image": RELEASED_IMAGE}} if agent == "pinned" else {}
    release.deploy("upgrade", **values | pin)
    if agent == "upgraded":
        wait_for(lambda: agent_image(capi.deployment()["spec"]["template"]) == pushed_image(), "new wiring")
        pod = capi.wait_for_pod(wired=True)
    capi.wait_for_connection(provider)
    return SimpleNamespace(
        release=release,
        capi=capi,
        control=control,
        provider=provider,
        pod=pod,
        before=before,
        mirror=mirror,
        connected=time.monotonic(),
    )


def mirror_of(provider):
    return provider.api.get("Secret", provider.namespace, f"{provider.secret_name}-mirror")


def agent_image(pod):
    return next(one["image"] for one in pod["spec"]["containers"] if one["name"] == AGENT)


@pytest.fixture(scope="module")
def upgrades(scene):
    """Both at once, so that they wait for their expiries together."""
    with ThreadPoolExecutor() as pool:
        return dict(zip(AGENTS, pool.map(lambda agent: upgrade(scene, agent), AGENTS), strict=True))


@pytest.mark.parametrize("agent", AGENTS)
def test_a_client_stays_connected_through_an_expiry(upgrades, agent, record_property):
    it = upgrades[agent]
    # The server honours a token for up to 10 s too long, and Cluster API probes every 10 s.
    noticed = it.connected + SHORT_LIFETIME + 25
    wait_for(lambda: time.monotonic() > noticed, "its first token to end", 2 * SHORT_LIFETIME)
    wait_for(lambda: it.control.counts(it.provider)["disconnects"], "the control's expiry")

    (pod,) = it.capi.pods()
    assert pods.name_of(pod) == pods.name_of(it.pod)
    assert agent_image(pod) == (AGENTS[agent] or pushed_image())
    assert it.capi.history(it.provider) == ["linked"]
    assert it.release.metric(it.release.leader(), "credhealer_build_info", version=__version__) == 1
    after = it.provider.wait_for_condition("Reloadable", "Linked")
    assert after["metadata"]["uid"] == it.before["metadata"]["uid"]
    assert after["status"]["tokenRotations"] > it.before["status"]["tokenRotations"]
    assert mirror_of(it.provider)["metadata"]["uid"] == it.mirror["metadata"]["uid"]
    wait_for(
        lambda: secret_value(mirror_of(it.provider), "token-file").decode() == it.provider.token,
        "the mirror to have the latest token",
    )
    control = it.control.counts(it.provider)["disconnects"]
    record_property(f"Disconnects with the agent {agent}", f"0 healed, {control} in the control")
