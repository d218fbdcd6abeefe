"""A write that succeeds without the link succeeds with it, whether or not the webhook is on."""

import json
from contextlib import ExitStack

import pytest

from e2e import released
from e2e.local import manifests, webhook
from e2e.local.process import free_port
from e2e.local.wait import wait_for
from tests.integration.rig import LINK, Site, eks_kubeconfig

pytestmark = pytest.mark.xdist_group("operator-producers-writes")

LIMIT = 1024 * 1024


@pytest.fixture(scope="module", params=["operator", "webhook"])
def linking(request, plane, tmp_path_factory):
    with ExitStack() as stack:
        site = Site(plane, tmp_path_factory.mktemp("writes"), stack)
        site.lease()
        site.has_webhook = request.param == "webhook"
        if site.has_webhook:
            port = free_port()
            webhook.register(site.api, site.namespace, port, [site.namespace])
            operator = site.start(f"--webhook-listen=127.0.0.1:{port}")
            site.provider()
            wait_for(lambda: operator.metric("credhealer_webhook_working") == 1, "the webhook to work")
        else:
            site.start()
        yield site


class Kubectl:
    """Keeps one Secret with the real kubectl."""

    def __init__(self, site, **metadata):
        self.site, self._cluster, self._metadata = site, site.new_name(), metadata
        self.name = f"{self._cluster}-kubeconfig"
        self.apply()

    def apply(self, *flags, rotate=True):
        if rotate:
            self.value = eks_kubeconfig()
        secret = manifests.cluster_secret(self.site.namespace, self._cluster, self.value, **self._metadata)
        self.site.plane.kubectl("apply", *flags, "-f", "-", stdin=json.dumps(secret))

    def moves_to_server_side_apply(self, rotate=True):
        self.apply("--server-side", rotate=rotate)
        return (
            manifests.user_of(self.site.value(self.name))["token"] == manifests.user_of(self.value)["token"]
        )


def test_without_a_link_kubectl_moves_to_server_side_apply(linking):
    control = Kubectl(linking, annotations={LINK: "never"})
    linking.becomes(control.name, "Reloadable", "OptedOut")
    assert control.moves_to_server_side_apply()


@pytest.mark.parametrize("rotate", [True, False], ids=["a new token", "the same manifest"])
def test_with_a_link_kubectl_moves_to_server_side_apply(linking, rotate):
    kubectl = Kubectl(linking)
    linking.becomes(kubectl.name, "Reloadable", "Linked")
    kubectl.apply()
    linking.counts(kubectl.name, 1)
    linking.settle()
    assert linking.link(kubectl.name)

    assert kubectl.moves_to_server_side_apply(rotate)


def test_it_does_after_the_link_was_taken_out(linking):
    kubectl = Kubectl(linking)
    linking.becomes(kubectl.name, "Reloadable", "Linked")
    linking.annotate("Secret", kubectl.name, LINK, "never")
    linking.becomes(kubectl.name, "Reloadable", "OptedOut")

    assert kubectl.moves_to_server_side_apply()


def test_a_conflict_with_another_writer_is_not_hidden(linking):
    kubectl = Kubectl(linking)
    linking.becomes(kubectl.name, "Reloadable", "Linked")
    linking.write(kubectl.name, eks_kubeconfig())
    linking.counts(kubectl.name, 1)

    with pytest.raises(ChildProcessError, match="conflict"):
        kubectl.apply("--server-side")


def test_it_does_for_a_link_that_the_release_made_and_after_revert(site):
    site.lease()
    release = site.start(program=released.SECOND.program())
    upgraded, reverted = Kubectl(site), Kubectl(site)
    for one in (upgraded, reverted):
        site.becomes(one.name, "Reloadable", "Linked")
    release.stop()
    with pytest.raises(ChildProcessError, match="conflict"):
        upgraded.apply("--server-side", "--dry-run=server")

    operator = site.start()
    site.settle()
    assert site.link(upgraded.name)
    assert upgraded.moves_to_server_side_apply()

    operator.stop()
    assert site.revert().returncode == 0
    assert not site.link(reverted.name)
    assert reverted.moves_to_server_side_apply()


def fill(site, name, value, room):
    """Writes the kubeconfig, and another key that leaves that many bytes below the limit."""
    data = {"value": value, "filler": b"x" * (LIMIT - len(value) - room)}
    return site.patch("Secret", name, {"data": {key: manifests.encode(one) for key, one in data.items()}})


def test_a_secret_near_the_size_limit_loses_its_link_and_can_be_filled_to_the_last_byte(linking):
    name = linking.secret(eks_kubeconfig())
    linking.becomes(name, "Reloadable", "Linked")
    fill(linking, name, linking.value(name), room=100_000)
    linking.settle()
    assert linking.link(name)

    stored = fill(linking, name, linking.value(name), room=1000)
    if linking.has_webhook:
        assert b"tokenFile" not in manifests.secret_value(stored)
    wait_for(lambda: not linking.link(name), "the link to come out", timeout=30)
    assert linking.becomes(name, "Reloadable", "TooLarge")["status"] == "False"

    fill(linking, name, value := eks_kubeconfig(), room=0)
    linking.counts(name, 1)
    assert linking.value(name) == value


def test_a_write_that_fills_a_linked_secret_at_once_is_not_refused(linking):
    name = linking.secret(eks_kubeconfig())
    linking.becomes(name, "Reloadable", "Linked")

    stored = fill(linking, name, value := eks_kubeconfig(), room=0)

    assert manifests.secret_value(stored) == value
    linking.becomes(name, "Reloadable", "TooLarge")
