"""The operator behind an API server that refuses, forgets or asks for patience."""

import time

from credhealer.kube.client import REQUEST_TIMEOUT
from e2e.chaos.proxy import scans, watches
from e2e.local import manifests
from e2e.local.invariants import condition
from e2e.local.wait import wait_for
from tests.integration.rig import LINK, MIRROR, WATCHED, agents_leases, eks_kubeconfig, is_secret_write


def lists_and_watches(request):
    return watches(request) or "limit" in request.query


def test_a_blind_operator_says_so_and_catches_up_on_deletions_after_a_410(site, proxy):
    site.lease()
    operator = site.start(via=proxy)
    gone, kept, read = site.linked(), site.linked(annotations={MIRROR: "true"}), site.linked()
    site.api.create(manifests.secret(site.namespace, "opted-in", {"value": eks_kubeconfig()}, labels=WATCHED))
    site.api.create(manifests.flux_object(site.namespace, "apps", read.secret_name))
    site.becomes("opted-in", "Ready", "Valid")
    read.wait_for_condition("Reloadable", "StrictConsumer")
    site.settle()

    with proxy.refusing(503, lists_and_watches):
        proxy.cut(watches)
        wait_for(lambda: operator.metric("credhealer_watch_healthy") == 0, "every watch to have failed")
        status, text = operator.http("/readyz")
        assert (status, operator.http("/healthz")[0]) == (503, 200)
        assert all(f"cannot watch {resource}" in text for resource in ("secrets", "clusters", "leases"))
        for kind, name in (
            ("Secret", gone.secret_name),
            ("Cluster", gone.name),
            ("Secret", "opted-in"),
            ("Kustomization", "apps"),
            ("CredentialHealth", kept.secret_name),
            ("Secret", f"{kept.secret_name}-mirror"),
        ):
            site.delete(kind, name)
        site.secret(eks_kubeconfig())
        proxy.compact()

    operator.wait_until_ready()
    site.goes("CredentialHealth", gone.secret_name)
    site.goes("CredentialHealth", "opted-in")
    read.wait_for_condition("Reloadable", "Linked")
    kept.wait_for_condition("Mirrored", "Current")
    wait_for(lambda: site.find("Secret", f"{kept.secret_name}-mirror"), "the mirror to be made again")
    assert operator.samples(secret=gone.secret_name) == []


def test_it_starts_where_a_scan_of_the_secrets_outlasts_any_other_request(site, proxy):
    site.lease()
    with proxy.slowed(scans, REQUEST_TIMEOUT + 1):
        operator = site.start(via=proxy)
        site.linked()
    assert "cannot watch" not in operator.log


def test_an_object_that_came_and_went_while_its_watch_was_down_is_known_to_be_gone(site, proxy):
    """The operator has read or written each of them, and no list or watch ever shows one."""

    def all_but_clusters(request):
        return lists_and_watches(request) and request.path.endswith(("/secrets", "/credentialhealths"))

    site.lease()
    operator = site.start(via=proxy)
    site.settle()
    with proxy.refusing(503, all_but_clusters):
        proxy.cut(all_but_clusters)
        wait_for(lambda: operator.http("/readyz")[1].count("cannot watch") == 5, "those watches to fail")
        brief, kept = site.linked(), site.linked(annotations={MIRROR: "true"})
        site.delete("Secret", brief.secret_name)
        site.delete("Secret", f"{kept.secret_name}-mirror")
        site.delete("CredentialHealth", kept.secret_name)
        site.secret(eks_kubeconfig())
        proxy.compact()
    brief.wait_for_condition("Ready", "SecretMissing")
    wait_for(kept.health, "the CredentialHealth to be made again")
    wait_for(lambda: site.find("Secret", f"{kept.secret_name}-mirror"), "the mirror to be made again")


def test_while_flux_may_not_be_listed_no_new_link_is_made_and_none_is_removed(site):
    site.lease()
    operator = site.start(cluster_api := site.name_cluster_api(), account="earlier")
    old = site.linked()
    site.settle()
    assert operator.stop() == 0

    def rules(*groups):
        own = ["", "apps", "coordination.k8s.io", "credhealer.io", manifests.CLUSTER_GROUP]
        return [{"apiGroups": [*own, *groups], "resources": ["*"], "verbs": ["*"]}]

    operator = site.start(cluster_api, rules=rules("kustomize.toolkit.fluxcd.io"), wait=False)
    new = site.provider()
    assert site.becomes(new.secret_name, "Reloadable", "StrictConsumer")["status"] == "Unknown"
    site.linked(annotations={LINK: "always"})
    assert new.link() is None
    assert (bool(old.link()), site.writes(old.secret_name)) == (True, [])
    assert "cannot watch helmreleases" in operator.http("/readyz")[1]

    site.plane.account(
        site.namespace, "operator", rules("kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io")
    )
    new.wait_for_condition("Reloadable", "Linked")
    operator.wait_until_ready()


def test_a_passing_refusal_of_the_first_list_of_agents_rewrites_no_status(site, proxy):
    """A busy server refuses so, and also one that has not yet taken in the operator's new Role."""
    site.lease()
    operator = site.start(account="earlier")
    old = site.linked()
    site.settle()
    assert operator.stop() == 0

    with proxy.refusing(403, agents_leases):
        operator = site.start(via=proxy, wait=False)
        wait_for(lambda: sum(one.status == 403 for one in proxy.requests) >= 3, "a third try")
    operator.wait_until_ready()
    site.linked()

    assert site.writes(old.secret_name) == []


def test_a_429_is_waited_out_and_a_lasting_refusal_is_reported_until_it_ends(site, proxy):
    site.lease()
    operator = site.start(via=proxy)
    with proxy.refusing(429, is_secret_write, retry_after=2):
        prod = site.provider()
        wait_for(lambda: sum(map(is_secret_write, proxy.requests)) >= 2, "a second try")
    prod.wait_for_condition("Reloadable", "Linked")
    first, second, *_ = filter(is_secret_write, proxy.requests)
    assert second.time - first.time >= 2
    assert operator.metric("credhealer_api_requests_total", verb="patch", code="429") >= 1

    with proxy.refusing(403, is_secret_write):
        prod.rotate()
        health = prod.wait_for_condition("Reloadable", "WriteFailed")
        assert "403" in condition(health, "Reloadable")["message"]
        assert health["status"]["tokenRotations"] == 1
    prod.wait_for_condition("Reloadable", "Linked")


def test_a_link_that_cannot_be_taken_out_is_not_reported_as_gone(site, proxy):
    site.lease()
    site.start(via=proxy)
    prod = site.linked()

    with proxy.refusing(403, is_secret_write):
        site.annotate("Secret", prod.secret_name, LINK, "never")
        assert "OptedOut" in site.becomes(prod.secret_name, "Reloadable", "WriteFailed")["message"]
        assert prod.link()
    prod.wait_for_condition("Reloadable", "OptedOut")
    assert not prod.link()


def test_a_backlog_keeps_to_the_rate_limit_and_links_go_first_by_their_expiry(site, proxy):
    count, qps = 24, 20
    site.lease()
    # Created from the latest expiry to the nearest, so that neither names nor arrival give this order.
    names = [site.secret(eks_kubeconfig(880 - 10 * number)) for number in range(count)]
    # The link of a token that has only just come is held back, in case its producer is still writing.
    calm = time.monotonic() + 4
    wait_for(lambda: time.monotonic() > calm, "the newest token to be at rest")
    site.start(f"--qps={qps}", via=proxy)
    for name in names:
        site.becomes(name, "Reloadable", "Linked")
    done = time.monotonic()

    writes = [sent for sent in proxy.requests if sent.method != "GET" and "/leases" not in sent.path]
    assert len(writes) == 3 * count
    # A second's worth may go at once. No write can have left before the lead was won.
    won = next(sent.time for sent in proxy.requests if sent.method == "POST" and "/leases" in sent.path)
    assert done - won >= (len(writes) - qps - 1) / qps
    # Eight workers run at once, so the order is exact only to within that many.
    order = [sent.path.rpartition("/")[2] for sent in writes if is_secret_write(sent)]
    assert order[0] in names[-8:]
    first_report = next(sent for sent in writes if not is_secret_write(sent))
    assert writes.index(first_report) >= count - 8
