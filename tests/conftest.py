"""One real control plane for each worker, and a namespace of its own for each test."""

import itertools
from contextlib import ExitStack

import pytest

from e2e import released
from e2e.local.manifests import all_crds, aws_control_plane_crd
from e2e.local.plane import ControlPlane
from e2e.local.provider import Provider
from e2e.local.services import CREDHEALER, start_credhealer


def pytest_addoption(parser):
    parser.addoption(
        "--release",
        choices=[one.version for one in released.ALL],
        help="Run the tests of issued tokens and grants on that release, as a control.",
    )


@pytest.fixture(scope="session")
def tested_program(request):
    version = request.config.getoption("--release")
    return next((one.program() for one in released.ALL if one.version == version), CREDHEALER)


@pytest.fixture(scope="session")
def plane():
    """It has an audit log, and our CRD, Cluster's, Flux's and AWSManagedControlPlane's. Never stop it."""
    with ControlPlane(audit=True) as shared:
        shared.api.install_crds([*all_crds(), aws_control_plane_crd()])
        yield shared


@pytest.fixture(scope="session")
def api(plane):
    return plane.api


@pytest.fixture
def namespace(api):
    return api.new_namespace()


@pytest.fixture
def token_dir(tmp_path):
    return tmp_path / "tokens"


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_plane(cleanup):
    """Starts a control plane with no CRDs, which the test may stop or spoil. It costs seconds of CPU."""
    return lambda **settings: cleanup.enter_context(ControlPlane(**settings))


@pytest.fixture
def provider(plane, namespace):
    """Creates a Cluster and its Secret, which points at the shared control plane."""

    def create(name="prod", style="aws", lifetime=900, cluster=True, namespace=namespace, **metadata):
        made = Provider(plane.api, namespace, name, plane.server, plane.ca, style, lifetime)
        return made.create(cluster, **metadata)

    return create


@pytest.fixture
def launch(plane, namespace, token_dir, tmp_path, cleanup):
    """Starts a subcommand at debug level, for the test's namespace, as the ServiceAccount `account`.

    Keywords override those of `start_credhealer`. A failed test shows the end of each log.
    """
    numbers = itertools.count(1)

    def start(subcommand, account, *args, wait=True, kubeconfig=None, **settings):
        kubeconfig = kubeconfig or plane.account(namespace, account).kubeconfig
        defaults = {"own_namespace": namespace, "namespaces": [namespace], "token_dir": token_dir}
        log_file = tmp_path / f"{account}-{next(numbers)}.log"
        service = start_credhealer(
            subcommand, kubeconfig, log_file, "--log-level=debug", *args, **defaults | settings
        )
        cleanup.callback(lambda: print(f"--- {log_file}\n{service.log[-6000:]}"))
        cleanup.enter_context(service)
        return service.wait_until_ready() if wait else service

    return start


@pytest.fixture
def operator(launch):
    """Starts `credhealer run`, as system:serviceaccount:<namespace>:operator."""
    return lambda *args, **settings: launch("run", "operator", *args, **settings)


@pytest.fixture
def agent(launch):
    """Starts `credhealer agent`, as system:serviceaccount:<namespace>:agent."""
    return lambda *args, **settings: launch("agent", "agent", *args, **settings)
