"""`credhealer check` on mirrors that an operator made, in the cluster and in a dump of it."""

from contextlib import ExitStack

import pytest

from e2e.local import manifests
from e2e.local.eks import eks_token
from tests import samples
from tests.command import check, items_of
from tests.integration.rig import Site

pytestmark = pytest.mark.xdist_group("check-mirrors")

CASES = ("current", "expired", "behind", "missing", "orphaned", "protected")


@pytest.fixture(scope="module")
def stopped(plane, tmp_path_factory):
    """Each case has a Flux object that reads its mirror, and happens after the operator has stopped."""
    with ExitStack() as stack:
        site = Site(plane, tmp_path_factory.mktemp("site"), stack)
        site.lease()
        operator = site.start()
        made = {name: site.provider(name, cluster=False) for name in CASES}
        for name, provider in made.items():
            site.api.create(manifests.flux_object(site.namespace, name, f"{name}-kubeconfig-mirror"))
            provider.wait_for_condition("Mirrored", "Current")
        made["current"].wait_for_link()
        assert operator.stop() == 0
        site.write("expired-kubeconfig-mirror", samples.kubeconfig(eks_token(-60)))
        made["behind"].rotate()
        site.delete("Secret", "missing-kubeconfig-mirror")
        site.delete("Secret", "orphaned-kubeconfig")
        made["protected"].rotate(eks_token(-60))
        yield site


def in_cluster(site, *args):
    return check("-ojson", f"--kubeconfig={site.plane.kubeconfig}", "-n", site.namespace, *args)


def of_mirrors(done):
    return {
        item["metadata"]["name"].partition("-")[0]: [
            f"{one['severity']} {one['reason']}" for one in item["status"].get("findings", ())
        ]
        for item in items_of(done)
        if item["metadata"]["name"].endswith("-mirror")
    }


IN_A_CLUSTER = {
    "current": [],
    "expired": ["Error TokenExpired", "Error MirrorOutdated"],
    "behind": ["Error MirrorOutdated"],
    "missing": ["Error SecretMissing"],
    "orphaned": ["Error MirrorOrphaned"],
    "protected": [],
}


@pytest.mark.parametrize("flag", ["--discover", "--no-discover"])
def test_in_a_cluster(stopped, flag):
    assert of_mirrors(in_cluster(stopped, flag)) == IN_A_CLUSTER


def test_in_a_dump_what_is_absent_may_only_have_been_left_out(stopped):
    items = [
        one for kind in ("Secret", "Kustomization") for one in stopped.api.items(kind, stopped.namespace)
    ]

    done = check("-", "-ojson", stdin=manifests.dump({"kind": "List", "items": items}))

    absent = {"missing": ["Warning SecretMissing"], "orphaned": ["Warning MirrorOrphaned"]}
    assert of_mirrors(done) == IN_A_CLUSTER | absent


@pytest.mark.parametrize(
    ("name", "exit_code"),
    [
        ("current", 0),
        ("current-kubeconfig-mirror", 0),
        ("behind", 1),
        ("behind-kubeconfig-mirror", 1),
        ("missing", 1),
    ],
)
def test_by_name_only_a_mirror_in_trouble_fails_the_check(stopped, name, exit_code):
    done = in_cluster(stopped, name, "--fail-on=warning")

    assert (done.returncode, list(of_mirrors(done))) == (exit_code, [name.partition("-")[0]])


def test_a_repository_need_not_hold_the_mirror_that_its_flux_objects_name():
    source = manifests.cluster_secret("fleet", "prod", samples.kubeconfig(eks_token()))
    items = [source, manifests.flux_object("fleet", "apps", "prod-kubeconfig-mirror")]

    done = check("-", "--fail-on=warning", stdin=manifests.dump({"kind": "List", "items": items}))

    assert done.returncode == 0
