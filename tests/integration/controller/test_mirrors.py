"""Mirrors: when one is made, what it holds, and when it goes."""

import pytest

from e2e import released
from e2e.chaos.proxy import Proxy, watches
from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.invariants import condition
from e2e.local.wait import wait_for
from tests import fleets, samples
from tests.integration.rig import MIRROR, WATCHED, Site, eks_kubeconfig

pytestmark = pytest.mark.xdist_group("operator-mirrors")

WANTED = {"annotations": {MIRROR: "true"}}


def mirrored(site, **metadata):
    prod = site.linked(**WANTED | metadata)
    prod.wait_for_condition("Mirrored", "Current")
    return prod, f"{prod.secret_name}-mirror"


def test_a_mirror_has_three_keys_an_owner_and_nothing_else_of_its_source(healing):
    prod, name = mirrored(healing, labels={"team": "a"})
    mirror = healing.get("Secret", name)
    assert sorted(mirror["data"]) == ["relative", "token-file", "value"]
    assert healing.value(name) == prod.written != prod.value()
    assert healing.value(name, "token-file").decode() == prod.token
    assert manifests.user_of(healing.value(name, "relative")) == {"tokenFile": "./token-file"}
    metadata = mirror["metadata"]
    assert metadata["labels"] == {"credhealer.io/is-mirror": "true"}
    assert metadata["annotations"] == {"credhealer.io/made-on-request": "true"}
    assert [owner["uid"] for owner in metadata["ownerReferences"]] == [prod.secret()["metadata"]["uid"]]
    assert "operator being up" in condition(prod.health(), "Mirrored")["message"]
    healing.settle()
    assert healing.find("CredentialHealth", name) is None


def test_a_rotation_reaches_it_in_one_write_that_leaves_relative_as_it_was(healing):
    prod, name = mirrored(healing)
    relative = healing.value(name, "relative")
    token = prod.rotate()
    healing.counts(prod.secret_name, 1)
    assert (healing.value(name), healing.value(name, "token-file").decode()) == (prod.written, token)
    assert healing.value(name, "relative") == relative
    healing.settle()
    assert healing.writes(name) == ["create secrets", "patch secrets"]


@pytest.mark.parametrize("asker", ["Secret", "Cluster", "Flux"])
def test_it_comes_when_it_is_asked_for_and_goes_when_it_no_longer_is(healing, asker):
    prod = healing.linked()
    name = f"{prod.secret_name}-mirror"
    assert (healing.find("Secret", name), condition(prod.health(), "Mirrored")) == (None, {})
    annotated = {"Secret": prod.secret_name, "Cluster": prod.name}.get(asker)
    if annotated:
        healing.annotate(asker, annotated, MIRROR, "true")
    else:
        healing.api.create(manifests.flux_object(healing.namespace, prod.name, name))
    prod.wait_for_condition("Mirrored", "Current")
    assert healing.value(name) == prod.written
    if annotated:
        healing.annotate(asker, annotated, MIRROR, None)
    else:
        healing.delete("Kustomization", prod.name)
    healing.goes("Secret", name)
    wait_for(lambda: not condition(prod.health(), "Mirrored"), "the condition to go")


def test_a_reader_of_the_source_gets_none(healing):
    name = healing.secret(samples.kubeconfig(samples.certificate_user()))
    healing.api.create(manifests.flux_object(healing.namespace, name, name))
    wait_for(lambda: healing.status(name).get("readers"), "the reader to be reported")
    healing.settle()

    assert healing.find("Secret", f"{name}-mirror") is None
    assert healing.writes(f"{name}-mirror") == []


def follows(site, provider):
    token, name = provider.rotate(), f"{provider.secret_name}-mirror"
    wait_for(lambda: site.value(name, "token-file").decode() == token, "the new token in the mirror")


def test_one_that_an_earlier_release_made_stays_current_until_a_user_deletes_it(site):
    site.lease()
    earlier = site.start(account="earlier", program=released.SECOND.program())
    prod = site.provider()
    site.api.create(manifests.flux_object(site.namespace, "apps", prod.secret_name))
    prod.wait_for_condition("Mirrored", "Current")
    name = f"{prod.secret_name}-mirror"
    before = site.get("Secret", name)
    assert earlier.stop() == 0

    site.start()
    site.delete("Kustomization", "apps")
    prod.wait_for_condition("Reloadable", "Linked")
    assert site.get("Secret", name) == before
    assert "delete it" in condition(prod.health(), "Mirrored")["message"]
    follows(site, prod)

    site.patch("Secret", name, {"metadata": {"labels": None}})
    wait_for(lambda: site.get("Secret", name)["metadata"].get("labels"), "its label to be put back")
    site.delete("Secret", prod.secret_name)
    site.goes("Secret", name)
    prod.create(cluster=False)
    wait_for(lambda: site.find("Secret", name), "it to come back with its source")
    follows(site, prod)

    site.delete("Secret", name)
    wait_for(lambda: not condition(prod.health(), "Mirrored"), "the condition to go")
    prod.rotate()
    site.settle()
    assert site.find("Secret", name) is None


def test_it_follows_a_usable_token_whatever_else_is_wrong_with_the_source(healing):
    prod, _ = mirrored(healing)
    healing.patch("Secret", prod.secret_name, {"metadata": {"labels": {manifests.CLUSTER_LABEL: "another"}}})
    prod.wait_for_condition("Ready", "MissingClusterLabel")

    follows(healing, prod)

    assert condition(prod.health(), "Mirrored")["reason"] == "Current"


def test_a_token_that_has_expired_by_the_operators_clock_still_replaces_an_older_one(healing):
    """This is all that an operator sees of good tokens while its clock is ahead."""
    prod, name = mirrored(healing)
    prod.rotate(eks_token(-600))
    prod.wait_for_condition("Mirrored", "SourceNotReady")
    healing.write(name, eks_token(-600), "token-file")

    token = prod.rotate(eks_token(-60))

    wait_for(lambda: healing.value(name, "token-file").decode() == token, "the later token")
    assert condition(prod.health(), "Mirrored")["reason"] == "SourceNotReady"


def test_it_is_not_deleted_while_any_kind_of_reader_cannot_be_listed(new_plane, tmp_path, cleanup):
    def of_sveltos(request):
        return request.path.endswith("/sveltosclusters")

    plane = new_plane()  # its own, so that no other test's operator finds these CRDs
    plane.api.install_crds([*manifests.all_crds(), *fleets.reader_crds()])
    site, proxy = Site(plane, tmp_path, cleanup), cleanup.enter_context(Proxy(plane))
    site.lease()
    operator = site.start(via=proxy)
    prod, name = mirrored(site)
    wait_for(lambda: any(of_sveltos(one) and watches(one) for one in proxy.requests), "the watch")
    with proxy.refusing(503, of_sveltos):
        proxy.cut(of_sveltos)
        wait_for(lambda: "cannot watch sveltosclusters" in operator.log, "the watch to fail")
        site.settle()
        site.annotate("Secret", prod.secret_name, MIRROR, None)
        prod.rotate()
        site.counts(prod.secret_name, 1)
        assert "cannot be listed" in condition(prod.health(), "Mirrored").get("message", "")
        assert site.value(name) == prod.written
    site.goes("Secret", name)


def test_it_keeps_its_last_good_content_while_the_source_is_broken(healing):
    prod, name = mirrored(healing)
    good = healing.get("Secret", name)["data"]
    for broken, reason in (
        (b"users: [", "Malformed"),
        (eks_kubeconfig(-60), "TokenExpired"),
        (samples.kubeconfig("${TOKEN}"), "TokenMalformed"),
        (samples.kubeconfig(samples.exec_user("aws")), "ExecPlugin"),
    ):
        healing.write(prod.secret_name, broken)
        health = prod.wait_for_condition("Ready", reason)
        assert condition(health, "Mirrored")["reason"] == "SourceNotReady"
        assert healing.get("Secret", name)["data"] == good
    prod.rotate()
    prod.wait_for_condition("Mirrored", "Current")
    assert healing.value(name) == prod.written


def test_it_goes_with_its_source_and_belongs_to_the_next_of_that_name(healing):
    prod, name = mirrored(healing)
    healing.delete("Secret", prod.secret_name)
    healing.goes("Secret", name)
    uid = prod.create(cluster=False, **WANTED).secret()["metadata"]["uid"]
    mirror = wait_for(lambda: healing.find("Secret", name), "a new mirror")
    assert mirror["metadata"]["ownerReferences"][0]["uid"] == uid


EDITS = {
    "its data is changed": {"data": {"value": "eA==", "relative": None, "extra": "eA=="}},
    "its label is removed": {"metadata": {"labels": None}},
    "its owner is removed": {"metadata": {"ownerReferences": None}},
    "it is changed and made immutable": {"data": {"value": "eA=="}, "immutable": True},
    "it is deleted": None,
}


@pytest.mark.parametrize("edit", EDITS)
def test_it_is_put_right_when(healing, edit):
    _, name = mirrored(healing)

    def content():
        found = healing.find("Secret", name) or {"metadata": {}}
        return found.get("data"), found["metadata"].get("labels"), found["metadata"].get("ownerReferences")

    before = content()
    if EDITS[edit]:
        healing.patch("Secret", name, EDITS[edit])
    else:
        healing.delete("Secret", name)
    wait_for(lambda: content() == before, "it to be as it was")


def test_somebody_elses_secret_of_that_name_is_neither_written_nor_deleted(healing):
    name, label = "taken-kubeconfig-mirror", {"credhealer.io/is-mirror": "true"}
    theirs = healing.api.create(manifests.secret(healing.namespace, name, {"value": "theirs"}, labels=label))
    prod = healing.provider("taken", cluster=False, **WANTED)
    assert name in healing.becomes(prod.secret_name, "Mirrored", "NameTaken")["message"]
    healing.delete("Secret", prod.secret_name)
    healing.goes("CredentialHealth", prod.secret_name)
    assert healing.get("Secret", name) == theirs


def test_a_certificate_is_mirrored_too_and_a_name_that_leaves_no_room_is_reported(healing):
    value = samples.kubeconfig(samples.certificate_user())
    for name in ("short", "n" * 250):
        healing.api.create(
            manifests.secret(healing.namespace, name, {"config": value}, labels=WATCHED, **WANTED)
        )
    healing.becomes("short", "Mirrored", "Current")
    assert healing.value("short-mirror") == value
    assert manifests.user_of(healing.value("short-mirror", "relative")) == manifests.user_of(value)
    healing.becomes("n" * 250, "Mirrored", "NameTooLong")
    wait_for(lambda: healing.events("n" * 250) == [("Warning", "NameTooLong")], "its Event")


def test_a_fight_over_it_is_given_up_while_rotations_still_reach_it(site):
    site.lease()
    site.start("--link-interval=3600")
    prod, name = mirrored(site)
    for _ in range(5):
        site.write(name, "theirs", "extra")
        wait_for(lambda: "extra" not in site.get("Secret", name)["data"], "the edit to be undone")
    prod.wait_for_condition("Mirrored", "Contested")

    site.write(name, "theirs", "extra")
    site.settle()
    assert site.value(name, "extra") == b"theirs"
    token = prod.rotate()
    wait_for(lambda: site.value(name, "token-file").decode() == token, "the new token")
