"""The cluster that `make e2e` has started, and a scene on it for each test module."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from e2e.cluster import WORK
from e2e.cluster.scene import Scene
from e2e.local.api import Api
from e2e.local.manifests import all_crds

SCENES = {}


@pytest.fixture(scope="session")
def api():
    # These tests delete namespaces and CRDs, so they must never meet anybody's own cluster.
    kubeconfig = Path(os.environ.get("KUBECONFIG", ""))
    if not kubeconfig.is_relative_to(WORK) or "E2E_WORKLOAD_SERVER" not in os.environ:
        pytest.fail("Run this suite with `make e2e`, which starts a cluster for it.", pytrace=False)
    return Api.from_kubeconfig(kubeconfig)


@pytest.fixture(scope="module")
def bare_scene(api, request):
    with ExitStack() as cleanup:
        SCENES[request.module] = Scene(api, cleanup)
        yield SCENES[request.module]


@pytest.fixture(scope="module")
def scene(api, bare_scene):
    """With every CRD in place, so that releases which install at once do not race for credhealer's."""
    missing = [crd for crd in all_crds() if not api.find(crd["kind"], None, crd["metadata"]["name"])]
    api.install_crds(missing)
    return bare_scene


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and report.when != "teardown" and item.module in SCENES:
        report.sections.append(("The cluster", SCENES[item.module].report()))
    return report


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("passed", []):
        for name, value in report.user_properties:
            terminalreporter.write_line(f"{name}: {value}")
