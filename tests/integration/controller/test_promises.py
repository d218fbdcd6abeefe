"""One line changes, a kubeconfig is untrusted text, and the operator is quiet, across restarts too."""

import errno
import os
import socket

import pytest

from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.wait import holds_for, wait_for
from tests import samples
from tests.integration.rig import eks_kubeconfig, is_secret_write

pytestmark = pytest.mark.xdist_group("operator-promises")


def test_a_link_adds_one_line_and_all_else_in_the_secret_survives(healing):
    value = b"# a comment\r\nunknown: {kept: [1, 2]}\r\n" + eks_kubeconfig().replace(b"\n", b"\r\n")
    owner = {"apiVersion": "example.test/v1", "kind": "Plane", "name": "p", "uid": "1", "controller": True}
    metadata = {"labels": {"a": "b"}, "annotations": {"c": "d"}, "ownerReferences": [owner]}
    data = {"value": value, "binary": bytes(range(256)), "empty": b"", "config": eks_kubeconfig()}
    manifest = manifests.cluster_secret(healing.namespace, "whole", data, finalizers=["a.test/b"], **metadata)
    before = healing.api.create(manifest)
    healing.becomes("whole-kubeconfig", "Reloadable", "Linked")
    after = healing.get("Secret", "whole-kubeconfig")

    lines = manifests.secret_value(after).splitlines(keepends=True)
    (added,) = (line for line in lines if b"tokenFile" in line)
    assert b"".join(line for line in lines if line != added) == value
    for secret in (before, after):
        del (
            secret["data"]["value"],
            secret["metadata"]["resourceVersion"],
            secret["metadata"]["managedFields"],
        )
    assert after == before


def test_nothing_in_a_kubeconfig_is_run_opened_or_dialled(healing, tmp_path):
    ran, pipe = tmp_path / "ran", tmp_path / "pipe"
    os.mkfifo(pipe)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        values = [
            samples.kubeconfig(samples.exec_user("touch", str(ran))),
            samples.kubeconfig(samples.auth_provider_user("gcp", cmd_path="touch", cmd_args=str(ran))),
            f"users: !!python/object/apply:os.mkdir [{ran}]".encode(),
            samples.kubeconfig({"tokenFile": str(pipe)}),
            samples.kubeconfig({"client-certificate": str(pipe), "client-key": str(pipe)}),
            samples.kubeconfig(eks_token(), ca=None, certificate_authority=str(pipe)),
            samples.kubeconfig(eks_token(), f"https://{address}"),
            samples.kubeconfig(eks_token(), proxy_url=f"http://{address}"),
        ]
        names = [healing.secret(value, annotations={"credhealer.io/mirror": "true"}) for value in values]
        wait_for(lambda: all(map(healing.status, names)), "a verdict on each")
        healing.settle()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not ran.exists()
    # Whoever opened the pipe would still be waiting there for a writer.
    with pytest.raises(OSError, match=os.strerror(errno.ENXIO)):
        os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)


def test_a_token_written_while_our_link_is_on_its_way_is_not_overwritten(site, proxy):
    site.lease()
    site.start(via=proxy)
    with proxy.holding(is_secret_write) as caught:
        prod = site.provider()
        wait_for(caught.is_set, "the link to be sent")
        newer = prod.rotate()
    site.becomes(prod.secret_name, "Reloadable", "Linked")
    wait_for(lambda: 409 in [sent.status for sent in proxy.requests if is_secret_write(sent)], "a conflict")
    assert manifests.user_of(prod.value())["token"] == newer


def test_a_provider_that_fights_gets_five_links_and_then_one_each_interval(site):
    site.lease()
    operator = site.start("--link-interval=3600")
    prod = site.provider()
    for _ in range(5):
        prod.wait_for_link()
        site.write(prod.secret_name, prod.written)
    prod.wait_for_condition("Reloadable", "Contested")
    site.linked()  # the budget is each Secret's own
    assert prod.value() == prod.written
    assert operator.log.count(f'"linked {site.namespace}/{prod.secret_name}"') == 5
    assert operator.stop() == 0

    site.start("--link-interval=2")

    def fight():
        if prod.link():
            site.write(prod.secret_name, prod.written)
        return site.running.log.count(f'"linked {site.namespace}/{prod.secret_name}"')

    wait_for(lambda: fight() >= 6, "a link beyond the burst")
    prod.wait_for_link()
    prod.wait_for_condition("Reloadable", "Linked")


def test_a_link_that_waits_for_its_budget_is_never_forgotten(site):
    """Among this many waits, some end between the planning of the link and the report."""
    site.lease()
    site.start("--link-interval=0.05")
    prod = site.provider()
    for _ in range(150):
        prod.wait_for_link()
        site.write(prod.secret_name, prod.written)
    assert prod.wait_for_link()
    prod.wait_for_condition("Reloadable", "Linked")


def test_a_rotation_costs_two_writes_and_no_event_and_a_restart_costs_none(site):
    site.lease()
    operator = site.start()
    erasing, keeping = site.linked(style="aws"), site.linked(style="gcp")
    broken, plain = site.secret(b"broken"), site.secret(samples.kubeconfig())
    site.becomes(broken, "Ready", "Malformed")
    site.becomes(plain, "Reloadable", "AwaitingRotation")

    def writes_after(action):
        """Less those for the Secret by which the test knows that the operator has caught up."""
        first = site.settle()
        wait_for(lambda: len(site.writes(first)) == 2, "the audit log")
        before = len(site.writes())
        action()
        last = site.settle()
        wait_for(lambda: len(site.writes(last)) == 2, "the audit log")
        made = site.writes()[before:]
        for write in site.writes(last):
            made.remove(write)
        return sorted(made)

    def rotate(provider):
        for count in (1, 2, 3):
            provider.rotate()
            site.counts(provider.secret_name, count)

    def change_nothing():
        site.annotate("Secret", erasing.secret_name, "unrelated", "edit")
        site.write(keeping.secret_name, b"# reformatted\n" + keeping.value())
        site.patch("Cluster", erasing.name, {"status": {"observedGeneration": 2}}, "status")
        site.lease()
        holds_for(operator.ready, 2)

    def restart():
        assert operator.stop() == 0
        site.start()

    status_writes = ["update credentialhealths/status"] * 3
    assert writes_after(lambda: rotate(erasing)) == ["patch secrets"] * 3 + status_writes
    assert writes_after(lambda: rotate(keeping)) == status_writes
    assert writes_after(change_nothing) == []
    assert writes_after(restart) == []
    assert site.events(erasing.secret_name) == []


def test_what_changed_while_the_operator_was_down_is_classified_when_it_is_back(site):
    site.lease()
    operator = site.start()
    rotated, moved, deleted, garbled = (site.linked() for _ in range(4))
    rotated.rotate()
    site.counts(rotated.secret_name, 1)
    assert operator.stop() == 0

    rotated.rotate()
    moved.server = "https://moved.example.test"
    moved.rotate()
    site.delete("Secret", deleted.secret_name)
    site.delete("Cluster", deleted.name)
    nonsense = {"rotationIntervals": [-1, 2**62], "lastRotationTime": "9999-12-31T23:59:59Z", "server": "x"}
    site.patch("CredentialHealth", garbled.secret_name, {"status": nonsense}, "status")
    site.start()

    site.counts(rotated.secret_name, 2)
    wait_for(lambda: site.events(moved.secret_name) == [("Normal", "EndpointChanged")], "the Event")
    assert site.status(moved.secret_name)["tokenRotations"] == 0
    site.goes("CredentialHealth", deleted.secret_name)
    wait_for(lambda: site.status(garbled.secret_name)["server"] == samples.SERVER, "the status to be mended")
