"""The rules for linking that turn on the Secret, its Cluster and Flux."""

import time

import pytest

from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.wait import wait_for
from tests import samples
from tests.integration.rig import LINK, TOKEN_DIR, WATCHED, eks_kubeconfig

pytestmark = pytest.mark.xdist_group("operator-link-rules")

ALWAYS = {"annotations": {LINK: "always"}}


def lasting(seconds):
    return samples.kubeconfig(samples.jwt(iat=int(time.time()), exp=int(time.time()) + seconds))


# The kubeconfig, the rest of its Secret, and what Reloadable then says.
CASES = {
    "an EKS token": (eks_kubeconfig, {}, "Linked"),
    "a JWT for a day": (lambda: lasting(86_000), {}, "Linked"),
    "a JWT for longer": (lambda: lasting(90_000), {}, "NotNeeded"),
    "a JWT for longer, always": (lambda: lasting(90_000), ALWAYS, "Linked"),
    "an opaque token": (samples.kubeconfig, {}, "AwaitingRotation"),
    "an opaque token, always": (samples.kubeconfig, ALWAYS, "Linked"),
    "a certificate, always": (lambda: samples.kubeconfig(samples.certificate_user()), ALWAYS, "NotNeeded"),
    "never": (eks_kubeconfig, {"annotations": {LINK: "never"}}, "OptedOut"),
    "never, misspelt": (eks_kubeconfig, {"annotations": {LINK: "nevre"}}, "OptedOut"),
    "immutable, always": (eks_kubeconfig, {"immutable": True, **ALWAYS}, "Immutable"),
    "expired, always": (lambda: eks_kubeconfig(-60), ALWAYS, "NotReady"),
    "somebody else's tokenFile, always": (
        lambda: samples.kubeconfig({"token": eks_token(), "tokenFile": "/var/run/theirs"}),
        ALWAYS,
        "OptedOut",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_secret_is_written_only_if_every_rule_holds(healing, case):
    make, rest, reason = CASES[case]
    name = healing.secret(value := make(), **rest)
    healing.becomes(name, "Reloadable", reason)
    if reason == "Linked":
        assert healing.link(name).startswith(f"{TOKEN_DIR}/credhealer-")
    else:
        assert healing.value(name) == value
        assert "patch secrets" not in healing.writes(name)


@pytest.mark.parametrize("kind", ["Secret", "Cluster"])
def test_never_takes_the_link_out_and_its_removal_puts_it_back(healing, kind):
    prod = healing.linked()
    name = prod.secret_name if kind == "Secret" else prod.name
    healing.annotate(kind, name, LINK, "never")
    prod.wait_for_condition("Reloadable", "OptedOut")
    assert prod.value() == prod.written
    healing.annotate(kind, name, LINK, None)
    prod.wait_for_link()


def test_the_clusters_annotation_counts_unless_the_secret_has_its_own(healing):
    name = healing.secret(samples.kubeconfig())
    healing.api.create(manifests.cluster(healing.namespace, name.removesuffix("-kubeconfig"), **ALWAYS))
    healing.becomes(name, "Reloadable", "Linked")
    healing.annotate("Secret", name, LINK, "never")
    healing.becomes(name, "Reloadable", "OptedOut")
    healing.annotate("Cluster", name.removesuffix("-kubeconfig"), LINK, "never")
    healing.annotate("Secret", name, LINK, "always")
    healing.becomes(name, "Reloadable", "Linked")


def test_an_opaque_token_is_linked_once_it_alone_has_changed(healing):
    name = healing.secret(samples.kubeconfig("first"))
    healing.becomes(name, "Reloadable", "AwaitingRotation")
    healing.write(name, samples.kubeconfig("second", "https://moved.example.test"))
    wait_for(lambda: healing.status(name).get("lastChange", {}).get("type") == "Endpoint")
    assert healing.link(name) is None
    healing.write(name, samples.kubeconfig("third", "https://moved.example.test"))
    healing.becomes(name, "Reloadable", "Linked")


def test_an_opted_in_secret_is_linked_only_on_request_and_released_with_its_label(healing):
    value, name = eks_kubeconfig(), healing.new_name()
    healing.api.create(manifests.secret(healing.namespace, name, {"config": value}, labels=WATCHED))
    assert f"{LINK}=always" in healing.becomes(name, "Reloadable", "OptedOut")["message"]
    healing.annotate("Secret", name, LINK, "always")
    healing.becomes(name, "Reloadable", "Linked")
    assert healing.link(name, "config")
    healing.patch("Secret", name, {"metadata": {"labels": None}})
    wait_for(lambda: healing.status(name).get("source") == "Kubeconfig", "it to count as discovered")
    assert healing.value(name, "config") == value
    healing.patch("Secret", name, {"metadata": {"labels": {"credhealer.io/watch": "false"}}})
    healing.goes("CredentialHealth", name)


def test_a_key_owned_by_apply_is_left_so_that_the_next_apply_works(healing):
    cluster = healing.new_name()
    name = f"{cluster}-kubeconfig"

    def apply():
        healing.api.apply(manifests.cluster_secret(healing.namespace, cluster, eks_kubeconfig()), "gitops")

    apply()
    message = healing.becomes(name, "Reloadable", "ManagedByApply")["message"]
    assert "gitops" in message
    assert "webhook.enabled=true" in message
    apply()
    healing.counts(name, 1)
    healing.annotate("Secret", name, LINK, "always")
    healing.becomes(name, "Reloadable", "Linked")
    apply()
    healing.counts(name, 2)


@pytest.mark.parametrize("kind", manifests.FLUX_VERSIONS)
def test_a_secret_that_flux_reads_is_linked_only_on_request_or_once_flux_lets_go(healing, kind):
    prod = healing.linked()
    healing.api.create(manifests.flux_object(healing.namespace, prod.name, prod.secret_name, kind))
    message = healing.becomes(prod.secret_name, "Reloadable", "StrictConsumer")["message"]
    assert f"{kind} {healing.namespace}/{prod.name}" in message
    assert f"{prod.secret_name}-mirror" in message
    assert prod.value() == prod.written
    healing.annotate("Secret", prod.secret_name, LINK, "always")
    prod.wait_for_condition("Reloadable", "Linked")
    healing.annotate("Secret", prod.secret_name, LINK, None)
    prod.wait_for_condition("Reloadable", "StrictConsumer")
    healing.delete(kind, prod.name)
    prod.wait_for_condition("Reloadable", "Linked")


def test_an_erased_link_comes_back_the_same_but_not_for_a_new_server(healing):
    prod = healing.linked()
    first = prod.link()
    prod.rotate()
    assert prod.wait_for_link() == first
    prod.server = "https://moved.example.test"
    prod.rotate()
    assert prod.wait_for_link() != first
    wait_for(lambda: ("Normal", "EndpointChanged") in healing.events(prod.secret_name), "the Event")


def test_a_link_into_another_folder_or_from_another_uid_is_repaired(healing):
    prod = healing.linked()
    right, linked = prod.link(), prod.value()
    healing.write(prod.secret_name, linked.replace(TOKEN_DIR.encode(), b"/elsewhere"))
    wait_for(lambda: prod.value() == linked, "the folder to be corrected")

    healing.delete("Secret", prod.secret_name)
    healing.api.create(manifests.cluster_secret(healing.namespace, prod.name, linked))
    wait_for(lambda: prod.link() != right, "a link for the new UID")
    assert prod.value().replace(prod.link().encode(), right.encode()) == linked


def test_a_moved_opaque_token_keeps_the_link_that_it_earned(healing):
    name = healing.secret(samples.kubeconfig({"token": "opaque", "tokenFile": samples.LINK}))
    healing.becomes(name, "Reloadable", "Linked")
    assert healing.link(name) != samples.LINK


def test_a_user_that_cannot_be_edited_alone_is_left_and_the_status_says_why(healing):
    value = eks_kubeconfig().replace(b"  user:\n    token", b"  user: &shared\n    token")
    name = healing.secret(value := value + b"- name: other\n  user: *shared\n")
    assert "anchor" in healing.becomes(name, "Reloadable", "WriteFailed")["message"]
    assert healing.value(name) == value
