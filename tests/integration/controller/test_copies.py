"""Copies of a linked Secret in other namespaces, as Reflector and Kyverno make them."""

import pytest

from e2e.local import manifests
from e2e.local.consumers import flux_load
from e2e.local.invariants import condition
from e2e.local.provider import wait_for_condition
from e2e.local.wait import wait_for
from tests import samples
from tests.command import check, items_of
from tests.integration.rig import eks_kubeconfig

ELSEWHERE = b"https://elsewhere.example.test"
ISTIO = "istio/multiCluster"


class Copier:
    """Keeps `team/copy` equal to a source's kubeconfig, whenever it is asked to."""

    def __init__(self, site):
        self.site, self.namespace = site, site.api.new_namespace()
        self.served = {"namespaces": [site.namespace, self.namespace]}

    def copy(self, value, name="copy", **metadata):
        self.site.api.apply(manifests.secret(self.namespace, name, {"value": value}, **metadata), force=True)
        return value

    def read_by_flux(self, name="copy"):
        self.site.api.create(manifests.flux_object(self.namespace, "apps", name))

    def delete(self, kind, name):
        self.site.api.delete(kind, self.namespace, name)

    def markers(self):
        return self.site.api.items("Secret", self.site.namespace, labelSelector="credhealer.io/withhold")


@pytest.mark.parametrize(("flag", "gone"), [("--discover", "Secret"), ("--no-discover", "Kustomization")])
def test_a_reader_of_a_copy_holds_the_link_back_across_a_restart_until_one_of_them_is_gone(site, flag, gone):
    team = Copier(site)
    site.lease()
    operator = site.start(flag, **team.served)
    prod = site.linked()
    [before] = flux_load([team.copy(prod.value())])
    team.read_by_flux()

    said = site.becomes(prod.secret_name, "Reloadable", "StrictConsumer")
    [after] = flux_load([team.copy(prod.value())])
    assert (before["accepted"], after["accepted"]) == (False, True)
    assert f"{team.namespace}/copy" in said["message"]

    assert operator.stop() == 0
    site.start(flag, **team.served)
    prod.rotate()
    team.copy(prod.value())
    site.counts(prod.secret_name, 1)
    site.settle()
    assert site.writes(prod.secret_name).count("patch secrets") == 2  # the link, and its removal
    assert [one["name"] for one in site.status(prod.secret_name)["copies"]] == ["copy"]

    team.delete(gone, "copy" if gone == "Secret" else "apps")
    assert "copies" not in prod.wait_for_condition("Reloadable", "Linked")["status"]


def test_neither_a_guessed_name_nor_a_copy_that_no_strict_reader_names_holds_a_link_back(site):
    team = Copier(site)
    site.lease()
    site.start(**team.served)
    prod = site.linked()
    team.copy(samples.kubeconfig({"token": prod.token, "tokenFile": samples.LINK}), "guessed")
    team.read_by_flux("guessed")
    team.copy(prod.value(), labels={"sigs.k8s.io/multicluster-runtime-kubeconfig": "true"})

    wait_for_condition(site.api, team.namespace, "guessed", "Ready", "FileReference")
    wait_for(lambda: site.api.find("CredentialHealth", team.namespace, "copy"), "the copy's report")
    site.settle()
    assert condition(prod.health(), "Reloadable")["reason"] == "Linked"


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("copy-kubeconfig", {manifests.CLUSTER_LABEL: "copy"}),
        ("copy", {ISTIO: "true"}),
    ],
)
def test_a_copy_that_names_another_server_is_an_error_and_its_token_file_is_withdrawn(site, name, labels):
    team, served = Copier(site), {"token_dir": site.folder / "tokens"}
    served |= team.served
    site.start(command="agent", account="agent", **served)
    operator = site.start(**served)
    prod = site.linked()
    file = served["token_dir"] / prod.link()
    wait_for(file.exists, "the token file")

    team.copy(prod.value().replace(samples.SERVER.encode(), ELSEWHERE), name, labels=labels)
    health = wait_for_condition(site.api, team.namespace, name, "Ready", "CopiedLink")
    assert f"{site.namespace}/{prod.secret_name}" in condition(health, "Ready")["message"]
    wait_for(
        lambda: (
            "have withdrawn" in site.becomes(prod.secret_name, "Reloadable", "TokenFileWithheld")["message"]
        )
    )
    assert (file.exists(), prod.link()) == (False, None)

    # A consumer may have connected already, so taking the name out of the copy ends nothing.
    team.copy(eks_kubeconfig().replace(samples.SERVER.encode(), ELSEWHERE), name, labels=labels)
    assert operator.stop() == 0
    site.start(**served)
    prod.rotate()
    site.counts(prod.secret_name, 1)
    wait_for_condition(site.api, team.namespace, name, "Ready", "CopiedLink")
    assert (file.exists(), len(team.markers())) == (False, 1)

    team.delete("Secret", name)
    wait_for(
        lambda: "Restart" in site.becomes(prod.secret_name, "Reloadable", "TokenFileWithheld")["message"]
    )
    assert (file.exists(), team.markers()) == (False, [])


def test_check_finds_the_same_with_no_operator_running(site):
    team = Copier(site)
    site.lease()
    operator = site.start()
    prod = site.linked()
    assert operator.stop() == 0
    team.copy(prod.value())
    team.read_by_flux()
    team.copy(prod.value().replace(samples.SERVER.encode(), ELSEWHERE), "far", labels={ISTIO: "true"})
    scope = [f"--namespace={one}" for one in team.served["namespaces"]]

    found = items_of(check("-ojson", f"--kubeconfig={site.plane.kubeconfig}", *scope))

    by_name = {one["metadata"]["name"]: one for one in found}
    assert condition(by_name["far"], "Ready")["reason"] == "CopiedLink"
    assert [one["name"] for one in by_name[prod.secret_name]["status"]["copies"]] == ["far", "copy"]
