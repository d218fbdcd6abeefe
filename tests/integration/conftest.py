"""`site` is a test's own namespace. `healing` is one for a whole module, with its operator running."""

from contextlib import ExitStack

import pytest

from e2e.chaos.proxy import Proxy
from e2e.local.plane import ControlPlane
from tests.integration.issuing.fleet import LONGEST_LIFE
from tests.integration.rig import Site


@pytest.fixture
def site(plane, tmp_path, cleanup):
    return Site(plane, tmp_path, cleanup)


@pytest.fixture(scope="module")
def shared_site(plane, tmp_path_factory):
    with ExitStack() as stack:
        shared = Site(plane, tmp_path_factory.mktemp("site"), stack)
        shared.lease()
        shared.start()
        yield shared


@pytest.fixture
def healing(shared_site):
    start = len(shared_site.running.log)
    yield shared_site
    log = shared_site.running.log[start:]
    print(log[-5000:])
    assert '"level": "ERROR", "logger": "credhealer' not in log


@pytest.fixture(scope="session")
def workload():
    with ControlPlane(audit=True, args=[f"--service-account-max-token-expiration={LONGEST_LIFE}s"]) as plane:
        plane.start_token_controller()
        yield plane


@pytest.fixture
def proxy(plane):
    with Proxy(plane) as running:
        yield running
