"""What a link means to a client that has no agent beside it, or a file that is out of date."""

import subprocess

import kubernetes
import pytest

from credhealer.core.kubeconfig import parse
from credhealer.core.link import link, token_file_name
from e2e.local import manifests
from e2e.local.consumers import Poller
from e2e.local.eks import eks_token
from e2e.tools import tool


@pytest.fixture
def linked(plane, tmp_path):
    """A kubeconfig with a good inline token, and the file that it links to, which does not exist."""
    plain = parse(manifests.kubeconfig(plane.server, plane.ca, eks_token()))
    kubeconfig, token_file = tmp_path / "kubeconfig", tmp_path / token_file_name("uid", plain)
    kubeconfig.write_bytes(link(plain, str(token_file)))
    return kubeconfig, token_file


def first_request(kubeconfig):
    with Poller(kubeconfig.with_suffix(".log"), files=[kubeconfig]) as client:
        report = client.latest()
    assert report["linked"]
    return report["status"]


def test_client_go_falls_back_on_the_inline_token_when_the_file_is_missing(linked):
    kubeconfig, _ = linked

    assert first_request(kubeconfig) == 200


def test_client_go_is_locked_out_by_a_stale_file_though_the_inline_token_is_good(linked):
    kubeconfig, token_file = linked
    token_file.write_text(eks_token(lifetime=-1))

    assert first_request(kubeconfig) == 401


def test_kubectl_works_on_the_inline_token(linked, tmp_path):
    access = [f"--kubeconfig={linked[0]}", f"--cache-dir={tmp_path}"]

    done = subprocess.run(
        [tool("kubectl"), *access, "get", "namespace/default", "-oname"], capture_output=True
    )

    assert done.stdout == b"namespace/default\n"


def test_the_python_client_uses_the_inline_token_whatever_the_file_holds(linked):
    kubeconfig, token_file = linked
    token_file.write_text(eks_token(lifetime=-1))

    with kubernetes.config.new_client_from_config(str(kubeconfig)) as client:
        assert kubernetes.client.CoreV1Api(client).read_namespace("default").status.phase == "Active"
