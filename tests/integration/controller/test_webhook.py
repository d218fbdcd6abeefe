"""Linking at admission, beside producers that apply or watch their Secrets."""

import base64
import itertools
import ssl
import subprocess
from contextlib import ExitStack

import pytest
import urllib3

from e2e.local import manifests, webhook
from e2e.local.invariants import condition
from e2e.local.pki import Authority
from e2e.local.process import free_port
from e2e.local.producers import Applier, Looper, Watcher
from e2e.local.services import CREDHEALER
from e2e.local.wait import holds_for, wait_for
from tests import samples
from tests.integration.rig import LINK, WATCHED, Site, eks_kubeconfig

pytestmark = pytest.mark.xdist_group("operator-webhook")


def serve(site, *flags, **settings):
    """Starts a replica, and points the configuration at it."""
    site.port = free_port()
    site.configuration = webhook.register(site.api, site.namespace, site.port, [site.namespace])["metadata"][
        "name"
    ]
    return site.start(f"--webhook-listen=127.0.0.1:{site.port}", *flags, **settings)


def producer(site, kind, **metadata):
    place = (site.api, site.namespace, site.new_name(), samples.SERVER, samples.authority().certificate)
    return kind(*place).create(**metadata)


def linked(site, kind, **metadata):
    made = producer(site, kind, **metadata)
    made.wait_for_condition("Reloadable", "Linked")
    return made


def is_stored_linked(provider):
    provider.rotate()
    return "tokenFile" in manifests.user_of(provider.written)


def owners(provider):
    entries = provider.secret()["metadata"]["managedFields"]
    return {(one["manager"], one["operation"]): one["fieldsV1"] for one in entries}


def client_config(site):
    return site.api.get(webhook.KIND, None, site.configuration)["webhooks"][0]["clientConfig"]


def set_client_config(site, **fields):
    change = {"op": "add", "path": "/webhooks/0/clientConfig", "value": client_config(site) | fields}
    site.api.patch(
        webhook.KIND, None, site.configuration, [change], content_type="application/json-patch+json"
    )


@pytest.fixture(scope="module")
def admitting(plane, tmp_path_factory):
    with ExitStack() as stack:
        site = Site(plane, tmp_path_factory.mktemp("webhook"), stack)
        site.lease()
        operator = serve(site, "--link-interval=0.1")
        site.provider()
        wait_for(lambda: operator.metric("credhealer_webhook_working") == 1, "the webhook to be seen to work")
        yield site
        assert '"level": "ERROR"' not in operator.log
        assert "k8s-aws-v1" not in operator.log


def test_an_appliers_rotations_are_stored_linked_and_cost_no_write_to_its_secret(admitting):
    prod = linked(admitting, Applier)
    before = admitting.writes(prod.secret_name).count("patch secrets")

    assert all(is_stored_linked(prod) for _ in range(10))
    prod.rotate(prod.token)
    admitting.counts(prod.secret_name, 10)

    assert (prod.conflicts, prod.stored) == (0, 10)
    assert list(owners(prod)) == [("provider", "Apply")]
    assert admitting.writes(prod.secret_name).count("patch secrets") == before == 1


def test_a_watcher_stores_nothing_but_its_rotations(admitting):
    with linked(admitting, Watcher) as prod:
        assert all(is_stored_linked(prod) for _ in range(10))
        admitting.counts(prod.secret_name, 10)
    assert (prod.conflicts, prod.stored) == (0, 10)


def test_without_it_neither_is_linked_and_the_remedy_names_it(healing):
    applier = producer(healing, Applier)
    with producer(healing, Watcher) as watcher:
        for provider, reason in ((applier, "ManagedByApply"), (watcher, "Contested")):
            assert (
                "webhook.enabled=true"
                in healing.becomes(provider.secret_name, "Reloadable", reason)["message"]
            )
            assert not is_stored_linked(provider)
    assert watcher.stored > 1


def test_a_new_server_gets_a_new_link_in_the_same_write(admitting):
    prod = linked(admitting, Applier)
    first, prod.server = prod.link(), "https://moved.example.test"
    prod.rotate()
    assert manifests.user_of(prod.written)["tokenFile"] != first


@pytest.mark.parametrize("cause", ["never", "flux"])
def test_a_link_that_is_taken_out_stays_out_and_the_key_stays_the_appliers(admitting, cause):
    prod = linked(admitting, Applier)
    if cause == "never":
        admitting.annotate("Cluster", prod.name, LINK, "never")
    else:
        admitting.api.create(manifests.flux_object(admitting.namespace, prod.name, prod.secret_name))
    wait_for(lambda: not prod.link(), "the link to come out")

    assert not is_stored_linked(prod)
    assert (prod.conflicts, list(owners(prod))) == (0, [("provider", "Apply")])


@pytest.mark.parametrize(
    "data",
    [
        {"value": b"\xff{[ not a kubeconfig"},
        {"other": b"x"},
        {"value": eks_kubeconfig(-60)},
        {"value": b"#" * 1_000_000},
    ],
    ids=["junk", "no key", "expired", "huge"],
)
def test_what_it_cannot_link_is_stored_as_it_was_sent(admitting, data):
    secret = admitting.linked().secret() | {"data": {key: manifests.encode(one) for key, one in data.items()}}
    assert admitting.api.update(secret)["data"] == secret["data"]


def test_a_dry_run_shows_the_link_and_counts_for_nothing(admitting):
    prod = admitting.linked()
    secret, reviews = prod.secret(), admitting.running.metric("credhealer_webhook_reviews_total")
    tried = admitting.api.update(secret | {"data": {"value": manifests.encode(prod.written)}}, dryRun="All")

    assert tried["data"]["value"] == secret["data"]["value"]
    assert prod.secret() == secret
    assert admitting.running.metric("credhealer_webhook_reviews_total") == reviews


def test_it_is_not_shown_a_clusters_other_secrets_nor_one_that_opted_in(admitting):
    prod = admitting.linked()
    reviews = admitting.running.metric("credhealer_webhook_reviews_total")
    for name, labels in ((f"{prod.name}-ca", {manifests.CLUSTER_LABEL: prod.name}), ("opted-in", WATCHED)):
        admitting.api.create(manifests.secret(admitting.namespace, name, {"value": b"a"}, labels=labels))
        admitting.write(name, b"b")
    assert admitting.running.metric("credhealer_webhook_reviews_total") == reviews
    prod.rotate()
    assert admitting.running.metric("credhealer_webhook_reviews_total") == reviews + 1


@pytest.mark.parametrize("body", [b"", b"[]", b'{"request": {}}', b"\xff"])
def test_what_is_no_review_is_told_so(admitting, body):
    trusting = ssl.create_default_context(
        cadata=base64.b64decode(client_config(admitting)["caBundle"]).decode()
    )
    trusting.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with urllib3.PoolManager(ssl_context=trusting) as pool:
        assert pool.request("POST", client_config(admitting)["url"], body=body).status == 400


def test_a_producer_that_stamps_each_rewrite_is_not_kept_in_a_loop(admitting):
    prod = producer(admitting, Watcher)
    prod.stamp = map(str, itertools.count()).__next__
    with prod:
        wait_for(
            lambda: "in a loop" in condition(prod.health(), "Reloadable").get("message", ""), "Contested"
        )
    assert prod.stored < 80


@pytest.mark.parametrize("delay", [0, 0.3])
def test_a_producer_that_mints_a_token_for_each_rewrite_is_not_kept_in_a_loop(admitting, delay):
    prod = producer(admitting, Watcher)
    prod.mints_after = delay

    def is_stopped():
        assert prod.stored < 60
        return "in a loop" in condition(prod.health(), "Reloadable").get("message", "")

    with prod:
        wait_for(is_stopped, "the loop to be stopped")
        wait_for(lambda: b"tokenFile" not in prod.written, "its answer to the last edit")
        stored = prod.stored
        holds_for(lambda: prod.stored == stored, 1)


def test_no_write_goes_through_unlinked_for_a_producer_that_writes_once_a_second(admitting):
    prod, seen = linked(admitting, Looper), []
    prod.rest, prod.on_write = 0.95, lambda value: seen.append("tokenFile" in manifests.user_of(value))
    with prod:
        wait_for(lambda: len(seen) >= 45, "more writes than a loop is allowed")

    assert all(seen)
    assert admitting.events(prod.secret_name) == []


def test_a_spoilt_bundle_is_mended(admitting):
    prod = linked(admitting, Applier)
    set_client_config(admitting, caBundle=(spoilt := manifests.encode(Authority().certificate)))
    wait_for(lambda: client_config(admitting)["caBundle"] != spoilt, "the bundle to be mended")
    prod.wait_for_link()
    wait_for(lambda: is_stored_linked(prod), "the webhook to be trusted again")
    assert prod.conflicts == 0


def test_a_standby_answers_and_every_write_is_linked_across_a_renewal(site):
    site.lease()
    leader = serve(site)
    standby = serve(site, "--webhook-cert-lifetime=20")
    prod = linked(site, Applier)
    first = ssl.get_server_certificate(("127.0.0.1", site.port))
    paced = itertools.cycle([True, False, False, False])

    def is_renewed():
        assert not next(paced) or is_stored_linked(prod)
        return ssl.get_server_certificate(("127.0.0.1", site.port)) != first

    wait_for(is_renewed, "a new certificate")
    set_client_config(site, url=client_config(site)["url"] + "anew")  # so that the API server connects anew
    assert all(is_stored_linked(prod) for _ in range(10))
    assert (leader.metric("credhealer_leader"), standby.metric("credhealer_leader")) == (1, 0)
    assert standby.metric("credhealer_webhook_reviews_total", result="linked") > 10


def test_a_restart_writes_nothing_and_when_it_stops_answering_the_rules_hold_again(site):
    site.lease()
    serve(site)
    owner = manifests.control_plane_owner("prod", "AzureASOManagedControlPlane")
    prod = linked(
        site, Applier, annotations={"a": "b"}, finalizers=["example.test/a"], ownerReferences=[owner]
    )
    others = {
        "labels": {"c": "d"},
        "annotations": {"e": "f"},
        "finalizers": ["example.test/a", "example.test/b"],
    }
    site.patch("Secret", prod.secret_name, {"metadata": others, "data": {"more": "bW9yZQ=="}})
    before, owned = prod.secret(), owners(prod)
    site.running.stop()
    operator = serve(site)
    wait_for(lambda: operator.metric("credhealer_webhook_working") == 1, "the webhook to be seen to work")
    assert prod.secret() == before

    set_client_config(site, url=f"https://127.0.0.1:{free_port()}/")
    assert "does not answer" in site.becomes(prod.secret_name, "Reloadable", "ManagedByApply")["message"]

    after = prod.secret()
    assert (prod.link(), owners(prod), after["data"]["more"]) == (None, owned, "bW9yZQ==")
    for part in ("labels", "annotations", "finalizers", "ownerReferences"):
        assert after["metadata"][part] == before["metadata"][part]
    assert not is_stored_linked(prod)
    assert (prod.conflicts, operator.metric("credhealer_webhook_working"), operator.ready()) == (0, 0, True)


def test_a_stuck_agent_takes_an_appliers_link_out_and_so_does_revert(site):
    site.lease()
    operator = serve(site, "--agent-timeout=2", "--link-interval=0.1")
    prod = producer(site, Applier)
    wait_for(lambda: site.lease() or prod.link(), "a link")
    prod.wait_for_condition("Reloadable", "AgentStuck")
    assert not is_stored_linked(prod)
    wait_for(lambda: site.lease() or prod.link(), "the link to come back")
    operator.kill()
    assert prod.link()

    done = site.revert("--install-name=credhealer", f"--own-namespace={site.namespace}")

    assert done.returncode == 0, done.stderr
    assert (prod.link(), list(owners(prod))) == (None, [("provider", "Apply")])
    assert site.api.find(webhook.KIND, None, site.configuration) is None
    prod.rotate()
    assert prod.conflicts == 0


def test_a_certificate_of_the_users_is_served_and_reread_and_its_bundle_left_alone(site, tmp_path):
    def put_new_certificate():
        authority = Authority()
        for name, pem in zip(("tls.crt", "tls.key"), authority.server("127.0.0.1"), strict=True):
            (tmp_path / name).write_bytes(pem)
        return manifests.encode(authority.certificate)

    site.lease()
    bundle = put_new_certificate()
    serve(site, f"--webhook-cert-dir={tmp_path}", "--link-interval=0.1")
    set_client_config(site, caBundle=bundle)
    prod = linked(site, Applier)
    set_client_config(site, caBundle=(bundle := put_new_certificate()))

    wait_for(lambda: prod.link() and is_stored_linked(prod), "the new certificate to be served")
    holds_for(lambda: is_stored_linked(prod), 0.5)
    assert client_config(site)["caBundle"] == bundle


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--webhook-listen=127.0.0.1:0", "--mode=observe"], "leave out --webhook-listen"),
        (["--webhook-cert-dir=."], "add --webhook-listen"),
        (["--webhook-listen=127.0.0.1:0", "--webhook-cert-dir=."], "Cannot use tls.crt and tls.key in ."),
    ],
)
def test_flags_that_cannot_work_are_refused_with_the_remedy(plane, tmp_path, flags, remedy):
    command = [*CREDHEALER, "run", f"--kubeconfig={plane.kubeconfig}", *flags]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60)
    assert (done.returncode, remedy in done.stderr) == (2, True), done.stderr
