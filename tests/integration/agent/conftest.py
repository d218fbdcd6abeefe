"""Ways to look at an agent's files and Lease, and to come between it and the API server."""

import pytest

from e2e.chaos.proxy import Proxy
from e2e.chaos.tokens import token_files
from e2e.local.manifests import kubeconfig
from e2e.local.wait import wait_for


@pytest.fixture
def files_become(token_dir):
    """Waits until the folder holds exactly these tokens, and returns the files."""

    def wait(*tokens, folder=token_dir):
        def matching():
            found = token_files(folder)
            return [found] if sorted(found.values()) == sorted(tokens) else None

        return wait_for(matching, f"the folder to hold exactly the {len(tokens)} expected tokens")[0]

    return wait


@pytest.fixture
def leases(api, namespace):
    return lambda: api.items("Lease", namespace, labelSelector="credhealer.io/agent=true")


@pytest.fixture
def renewed(leases):
    """Waits for the next renewal of the one Lease, and returns it."""

    def wait():
        before = [lease["spec"]["renewTime"] for lease in leases()]
        (lease,) = wait_for(
            lambda: [lease for lease in leases() if lease["spec"]["renewTime"] not in before], "a renewal"
        )
        return lease

    return wait


@pytest.fixture
def proxy(plane):
    with Proxy(plane) as running:
        yield running


@pytest.fixture
def proxied(plane, proxy, namespace, tmp_path):
    """A kubeconfig that leads through the proxy."""
    path = tmp_path / "proxied.kubeconfig"
    path.write_bytes(kubeconfig(proxy.server, plane.ca, plane.account(namespace, "agent").token))
    return path
