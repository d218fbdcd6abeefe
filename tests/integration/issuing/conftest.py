"""A workload cluster whose API server is not the management cluster's."""

import pytest

from e2e.local.plane import ControlPlane
from tests.integration.issuing.fleet import LONGEST_LIFE, Fleet


@pytest.fixture(scope="session")
def workload():
    with ControlPlane(audit=True, args=[f"--service-account-max-token-expiration={LONGEST_LIFE}s"]) as plane:
        yield plane


@pytest.fixture
def fleet(site, workload):
    made = Fleet(site, workload)
    yield made
    made.assert_no_token_has_leaked()
