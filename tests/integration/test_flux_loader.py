"""Flux's own kubeconfig loader, given the Secrets as the operator leaves them."""

import pytest

from e2e.local import manifests
from e2e.local.consumers import flux_load
from e2e.local.manifests import secret_value
from e2e.local.provider import wait_for_condition
from e2e.local.wait import wait_for

CONNECTED = {"accepted": True, "connected": True}


@pytest.fixture
def healing(operator, agent):
    agent(wait=False)
    operator()


def load(raw):
    return flux_load([raw], connect=True)[0]


def assert_rejected(raw):
    verdict = load(raw)
    assert not verdict["accepted"]
    assert "tokenFile" in verdict["error"]


def mirrored_value(api, provider):
    """The mirror's `value`, once it holds the provider's latest token."""

    def current():
        mirror = api.find("Secret", provider.namespace, f"{provider.secret_name}-mirror")
        return mirror and provider.token.encode() in secret_value(mirror) and secret_value(mirror)

    return wait_for(current, "the mirror to hold the latest token")


def test_flux_rejects_a_linked_secret_and_connects_with_each_that_is_left_to_it(
    plane, api, namespace, provider, operator, agent
):
    read = []
    for kind in manifests.FLUX_VERSIONS:
        for style in ("aws", "gcp"):
            read.append(provider(f"{kind.lower()}-{style}", style))
            api.create(manifests.flux_object(namespace, style, read[-1].secret_name, kind))
    opted_out, linked = provider("opted-out", annotations={"credhealer.io/link": "never"}), provider("linked")
    user = manifests.certificate_user(plane.authority.client())
    api.create(
        manifests.cluster_secret(namespace, "kubeadm", manifests.kubeconfig(plane.server, plane.ca, user))
    )
    agent(wait=False)
    operator()

    linked.wait_for_link()
    for left in [*read, opted_out]:
        left.wait_for_condition("Reloadable", "OptedOut" if left is opted_out else "StrictConsumer")
        left.rotate()
        wait_for(lambda left=left: left.health()["status"].get("tokenRotations"), "the rotation to be seen")
    wait_for_condition(api, namespace, "kubeadm-kubeconfig", "Reloadable", "NotNeeded")

    assert_rejected(linked.value())
    values = [left.value() for left in [*read, opted_out]]
    values.append(secret_value(api.get("Secret", namespace, "kubeadm-kubeconfig")))
    assert flux_load(values, connect=True) == [CONNECTED] * 6


@pytest.mark.usefixtures("healing")
def test_a_flux_object_made_for_a_linked_secret_gets_the_link_taken_out(api, namespace, provider):
    prod = provider(style="gcp")
    prod.wait_for_link()
    assert_rejected(prod.value())

    api.create(manifests.flux_object(namespace, "apps", prod.secret_name))

    wait_for(lambda: not prod.link(), "the link to go")
    assert load(prod.value()) == CONNECTED


@pytest.mark.usefixtures("healing")
def test_moving_a_kustomization_to_the_mirror_releases_the_link_and_flux_still_connects(
    plane, api, namespace, provider
):
    api.create(manifests.flux_object(namespace, "apps", "prod-kubeconfig"))
    prod = provider("prod")
    prod.wait_for_condition("Reloadable", "StrictConsumer")
    wait_for(lambda: not prod.link(), "the Secret to be plain")
    assert api.find("Secret", namespace, "prod-kubeconfig-mirror") is None

    moved = {"spec": {"kubeConfig": {"secretRef": {"name": "prod-kubeconfig-mirror"}}}}
    api.patch("Kustomization", namespace, "apps", moved)

    prod.wait_for_condition("Reloadable", "Linked")
    token = prod.rotate()
    prod.wait_for_link()
    assert_rejected(prod.value())
    assert load(mirrored_value(api, prod)) == CONNECTED
    assert token in plane.tokens.seen
