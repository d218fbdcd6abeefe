"""A secret in the path of a server's or a proxy's URL is a credential like any other."""

import json

import pytest

from e2e import released
from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.wait import wait_for
from tests import samples
from tests.command import check, items_of

pytestmark = pytest.mark.xdist_group("operator-secret-paths")

HOST, SECRET = "https://proxy.example.test", "hunter2hunter2"
TOKEN = eks_token(3600)


def kubeconfig(field, path=SECRET):
    return samples.kubeconfig(TOKEN, **{"server": HOST, field: f"{HOST}/{path}"})


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("/", "/"),
        (f"/{SECRET}", "/..."),
        ("/k8s/clusters/c-x7k2p", "/k8s/clusters/c-x7k2p"),
        ("/k8s/clusters/c-m-4vq8zt2n/", "/k8s/clusters/c-m-4vq8zt2n/"),
        (f"/k8s/clusters/local/{SECRET}", "/k8s/clusters/local/..."),
        (f"/k8s/clusters/c-{SECRET}", "/..."),
    ],
)
def test_check_shows_of_a_path_only_the_name_of_a_rancher_cluster(path, shown):
    done = check("-", "-ojson", stdin=samples.kubeconfig(TOKEN, HOST + path))

    assert items_of(done)[0]["status"]["server"] == HOST + shown
    assert SECRET not in done.stdout + done.stderr


@pytest.mark.parametrize("field", ["server", "proxy-url"])
def test_it_is_in_no_report_and_a_change_of_it_is_a_change_of_endpoint(healing, field):
    name, twin = (healing.secret(kubeconfig(field)) for _ in range(2))
    for one in (name, twin):
        healing.becomes(one, "Reloadable", "Linked")
    # Were they equal, whoever reads a status could test a guess by making a Secret of their own.
    assert len({healing.status(one)["fingerprints"]["endpoint"] for one in (name, twin)}) == 2

    healing.write(name, kubeconfig(field, f"{SECRET}-next"))

    wait_for(lambda: ("Normal", "EndpointChanged") in healing.events(name), "the Event")
    reports = [healing.api.items(kind, healing.namespace) for kind in ("CredentialHealth", "Event")]
    assert SECRET not in json.dumps(reports) + healing.running.log + healing.running.http("/metrics")[1]


def test_an_upgrade_takes_it_out_of_the_status_and_is_no_change(site):
    site.lease()
    earlier = site.start(program=released.SECOND.program())
    names = [site.secret(kubeconfig(field)) for field in ("server", "proxy-url")]
    for name in names:
        site.becomes(name, "Reloadable", "Linked")
    before = {name: (site.link(name), site.status(name)["fingerprints"]) for name in names}
    assert SECRET in site.status(names[0])["server"]
    assert earlier.stop() == 0

    site.start()

    for name, (link, digests) in before.items():
        wait_for(lambda: site.status(name)["fingerprints"] != digests, "new digests")  # noqa: B023
        site.settle()
        assert SECRET not in json.dumps(site.status(name))
        assert (site.link(name), site.status(name).get("lastChange")) == (link, None)
        assert [reason for _, reason in site.events(name) if reason != "Linked"] == []


def test_the_path_of_our_own_api_server_is_in_no_log_or_error(site, proxy):
    """The proxy takes the path off, as one that authenticates by it does."""

    def take_off(request):
        request.path = request.path.removeprefix(f"/{SECRET}")

    class Behind:
        server = f"{proxy.server}/{SECRET}"

    proxy.rules.append(take_off)
    with proxy.refusing(403, lambda request: request.path.endswith("/secrets")):
        operator = site.start(via=Behind, wait=False)
        wait_for(lambda: "cannot watch secrets" in operator.log, "the refusal")
        access = site.folder / "access"
        access.write_bytes(manifests.kubeconfig(Behind.server, site.plane.ca, TOKEN))
        done = check(f"--kubeconfig={access}", "-A")

    assert done.returncode == 2
    assert SECRET not in operator.log + operator.http("/readyz")[1] + done.stdout + done.stderr
