"""`status --by-cluster`, `--unhealed` and `status NAME`, on a fleet with issued tokens and grants."""

import re

import pytest

from e2e import released
from e2e.local import manifests
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for
from tests import fleets, samples
from tests.compatibility.facts import broken, flatten
from tests.integration.accounts.mixed_fleet import MixedFleet
from tests.integration.status.test_status_command import LEASE, REPORTS


@pytest.fixture
def mixed(fleet):
    made = MixedFleet(fleet)
    fleet.start(*made.flags, issuing=True)
    made.settle()
    return made


def rows(shown):
    """Returns the table's lines as lists of cells, without the namespace."""
    return [re.split(r" {3,}", line)[1:] for line in shown.stdout.partition("\n\n")[0].splitlines()]


def widest(shown):
    return max(map(len, shown.stdout.splitlines()))


def json_facts(mixed, program):
    document = mixed.status_json("-A", program=program)
    document["items"] = {one["metadata"]["name"]: one for one in document["items"]}
    return flatten(document)


def test_each_cluster_has_one_row_and_the_unhealed_say_why(mixed, fleet, site):
    shown = mixed.status("-A", "--by-cluster")
    assert rows(shown) == [
        ["CLUSTER", "HEALED", "REMEDY", "CONNECTED", "GRANTS", "PROBLEM"],
        ["opted-out", "No", "-", "True", "-", "-"],
        ["silent", "Unknown", "IssuedToken", "-", "2/2 argo,flux", "-"],
        ["filed", "Yes", "TokenFile", "True", "-", "-"],
        ["kubeadm", "NotNeeded", "-", "-", "-", "-"],
        ["new", "-", "-", "-", "-", "-"],
        ["prod", "Yes", "IssuedToken", "True", "2/2 argo,flux", "-"],
    ]
    assert "6 clusters: 2 healed of 4 that need healing." in shown.stdout
    assert (shown.returncode, "10 credentials: 0 with a problem." in shown.stdout) == (0, True)

    # Only `healed` differs, because the release counts the cluster that has never connected.
    def differences():
        return broken(json_facts(mixed, released.program()), json_facts(mixed, CREDHEALER))

    wait_for(lambda: differences() == [".totals.healed: was 3, is 2"], "the JSON of the release to be kept")

    mixed.prod.report_connection("False")
    mixed.prod.wait_for_condition("Connected", "CauseUnknown")
    shown = mixed.status("-A", "--unhealed")
    assert rows(shown) == [
        ["CLUSTER", "HEALED", "REMEDY", "CONNECTED", "WHY"],
        ["prod", "No", "IssuedToken", "False", "Disconnected"],
        ["opted-out", "No", "-", "True", "OptedOut"],
        ["silent", "Unknown", "IssuedToken", "-", "NotReported"],
    ]
    assert "credhealer.io/link" in shown.stdout
    assert (shown.returncode, "1 healed of 4" in shown.stdout, widest(shown) <= 120) == (1, True, True)
    assert [row[0] for row in rows(mixed.status("-A", "--by-cluster", "--problems"))] == ["CLUSTER", "prod"]

    long_name = "payments-" * 6
    for region in ("east", "west"):
        fleet.cluster(name=long_name + region).wait_for_condition("Reloadable", "Linked")
    site.api.create(
        fleets.argo_cd(mixed.argocd, "stray", {"bearerToken": samples.jwt(exp=1)}, "https://a.test")
    )
    mixed.wait_for_reports(13)
    shown = mixed.status("-A", "--by-cluster")
    assert widest(shown) <= 120
    assert re.findall(r" payments-\S*\.\.\.\S*-(east|west) ", shown.stdout) == ["east", "west"]
    assert f"{mixed.argocd}/stray has a problem: TokenExpired" in shown.stdout


def test_one_cluster_is_explained_with_its_secrets_elsewhere_and_every_failing_grant(mixed, fleet, site):
    def secrets(**how):
        document = mixed.status_json("prod", "-n", site.namespace, **how)
        keys = {"{namespace}/{name}".format(**one["metadata"]) for one in document["items"]}
        return keys, document["partial"]

    namesake = fleet.new_namespace()
    site.api.create(manifests.cluster(namesake, "prod", provisioned=False))
    mixed.wait_for_reports(11)
    own = {f"{site.namespace}/prod-kubeconfig", f"{site.namespace}/prod-flux"}
    every = own | {f"{mixed.argocd}/cluster-prod"}
    assert secrets() == (every, False)
    tenant = site.plane.account(site.namespace, "tenant", [REPORTS, LEASE]).kubeconfig
    assert secrets(kubeconfig=tenant) == (own, True)
    assert "other namespaces may be missing" in mixed.status("prod", kubeconfig=tenant).stdout
    absent = mixed.status("silent", "-n", namesake)
    assert absent.returncode == 2
    assert f"no report on a Secret or a Cluster silent in {namesake}" in absent.stderr

    assert site.running.stop() == 0  # the next one starts with a full budget for writing statuses
    mixed.add_failing_grants("kueue", "mesh")
    for provider in (mixed.prod, mixed.silent):  # it needs the provider's token to sign in
        provider.rotate()
    fleet.start(*mixed.flags, issuing=True)
    mixed.wait_for_failures("kueue", "mesh")
    explained = mixed.status("prod", "-n", site.namespace)
    wrong = explained.stdout.partition("What is wrong with")[2].partition("The state of")[0]
    assert (explained.returncode, re.findall(r"CredentialGrant (\w+)", wrong)) == (1, ["kueue", "mesh"])
    assert f"Grant: argo, for the Cluster {site.namespace}/prod" in explained.stdout
    shown = mixed.status("prod", "-n", site.namespace, "--by-cluster")
    assert rows(shown)[1:] == [["prod", "Yes", "IssuedToken", "True", "2/4 not kueue,mesh", "NameTaken +1"]]
    (prod,) = mixed.status_json("prod", "-n", site.namespace, "--by-cluster")["clusters"]
    assert {one["name"]: one["state"] for one in prod["grants"]} == {
        "argo": "Ready",
        "flux": "Ready",
        "kueue": "Failing",
        "mesh": "Failing",
    }
    assert every <= set(prod["secrets"])
