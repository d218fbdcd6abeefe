"""These tests have a management cluster that has never had Cluster API."""

import pytest

from e2e.chaos.clock import Clock
from e2e.local.manifests import all_crds
from e2e.local.plane import ControlPlane
from tests.integration.accounts.conftest import fleet, site

__all__ = ["fleet", "site"]


@pytest.fixture(scope="module")
def management():
    with ControlPlane(audit=True) as plane:
        plane.api.install_crds(one for one in all_crds() if one["spec"]["group"] == "credhealer.io")
        yield plane


@pytest.fixture
def clock(tmp_path):
    return Clock(tmp_path / "skew")
