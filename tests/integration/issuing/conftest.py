"""Clusters in the test's own namespace, whose workload cluster is another API server."""

import pytest

from tests.integration.issuing.fleet import Fleet


@pytest.fixture
def fleet(site, workload, tested_program):
    made = Fleet(site, workload, tested_program)
    yield made
    made.assert_no_token_has_leaked()
