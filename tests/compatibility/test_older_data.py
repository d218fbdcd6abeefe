"""What each older release stored in a cluster and in the token folder, taken over by the present code."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from e2e import released
from e2e.local import manifests
from e2e.local.plane import ControlPlane
from e2e.local.services import CREDHEALER
from tests.compatibility.install import Install

pytestmark = pytest.mark.xdist_group("older-data")


@pytest.fixture(scope="module", params=released.ALL[:-1], ids=lambda release: release.version)
def seen(request, tmp_path_factory):
    older = request.param
    crd = manifests.load((older.source() / "crds/credentialhealths.yaml").read_bytes())
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane())
        plane.api.install_crds([crd, manifests.cluster_crd(), *manifests.flux_crds()])
        install = Install(plane, tmp_path_factory.mktemp("older"), stack)

        def run(program):
            install.run_export(program)
            install.run_operator(program)
            install.run_agent(program)
            return install.rotate_and_look()

        before = run(older.program())
        plane.api.install_crds(manifests.credhealer_crds())
        return SimpleNamespace(before=before, after=run(CREDHEALER))


@pytest.mark.parametrize(
    "what", ["links", "token_files", "untouched", "exported_files", "exported_kubeconfig"]
)
def test_it_is_taken_over_as_it_is(seen, what):
    assert getattr(seen.before, what)
    assert getattr(seen.after, what) == getattr(seen.before, what)


def test_its_mirrors_are_kept_and_written_only_for_a_new_token(seen):
    for name, mirror in seen.after.mirrors.items():
        assert mirror["metadata"]["uid"] == seen.before.mirrors[name]["metadata"]["uid"]
    assert seen.after.mirrors["untouched"] == seen.before.mirrors["untouched"]


def test_history_goes_on_from_where_it_was(seen):
    rotations = {name: one["status"].get("tokenRotations", 0) for name, one in seen.after.healths.items()}
    assert rotations == {"annotated": 2, "flux": 2, "untouched": 0}
