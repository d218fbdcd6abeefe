"""No file outlives the watch that keeps it true, and the agent finds its way back by itself."""

import itertools

import pytest

from e2e.chaos.proxy import Proxy, scans, watches
from e2e.chaos.tokens import token_files
from e2e.local import manifests
from e2e.local.provider import Provider
from e2e.local.wait import wait_for

QUICK = ("--stale-after=4", "--lease-interval=0.2")
PATIENT = "--stale-after=600"


def later_pages(request):
    return "continue" in request.query


def test_an_idle_watch_is_not_taken_for_a_dead_one(agent, provider, proxy, proxied, files_become):
    prod = provider()
    running = agent("--stale-after=12", kubeconfig=proxied)
    wait_for(lambda: sum(map(watches, proxy.requests)) >= 12, "each watch to be renewed three times")
    files_become(prod.token)
    assert running.metric("credhealer_agent_file_writes_total") == 1


def test_files_go_when_the_watch_is_silently_dead(agent, provider, proxy, proxied, files_become, renewed):
    prod = provider()
    running = agent(*QUICK, kubeconfig=proxied)
    with proxy.partitioned(watches):
        prod.rotate()
        wait_for(lambda: "nothing was heard for 4 s" in running.log, "the silence to be noticed")
        files_become()
    files_become(prod.token)
    renewed()


@pytest.mark.parametrize("status", [401, 403, 503])
def test_files_go_while_it_is_refused_and_return_after(status, agent, provider, proxy, proxied, files_become):
    prod = provider()
    proxy.echo = prod.token
    running = agent(*QUICK, kubeconfig=proxied)
    with proxy.refusing(status):
        proxy.cut()
        files_become()
        wait_for(lambda: f"answered {status}" in running.log, "the status to be logged")
        assert running.http("/readyz")[0] == 503
        assert running.http("/healthz")[0] == 200
        prod.rotate()
    files_become(prod.token)
    assert proxy.echo[-40:] not in running.log


def test_a_watch_that_is_refused_brings_no_files_though_lists_work(
    agent, provider, proxy, proxied, token_dir
):
    provider()
    with proxy.refusing(403, watches):
        running = agent(*QUICK, kubeconfig=proxied, wait=False)
        wait_for(lambda: sum(map(watches, proxy.requests)) >= 8, "several tries")
        assert not token_files(token_dir)
        assert not running.ready()
    running.wait_until_ready()


def test_files_come_where_a_scan_of_the_secrets_outlasts_a_watchs_silence(
    agent, provider, proxy, proxied, files_become
):
    prod = provider()
    with proxy.slowed(scans, 5):
        agent(*QUICK, kubeconfig=proxied)
        files_become(prod.token)


def test_a_broken_watch_is_resumed_without_a_list(agent, provider, proxy, proxied, files_become):
    prod = provider()
    agent(PATIENT, kubeconfig=proxied)
    proxy.requests.clear()
    with proxy.refusing(503, watches):
        proxy.cut()
        prod.rotate()
    files_become(prod.token)
    # Its look for a restore of etcd is by a name that no Secret has.
    lists = [one for one in proxy.requests if one.path.endswith("/secrets") and not one.is_watch]
    assert all(one.query.get("fieldSelector") == "metadata.name=credhealer-none" for one in lists)


def test_a_deletion_in_a_compacted_gap_is_not_missed(api, agent, provider, proxy, proxied, files_become):
    kept, deleted = provider("kept"), provider("deleted")
    running = agent(PATIENT, kubeconfig=proxied)
    with proxy.refusing(503, watches):
        proxy.cut()
        api.delete("Secret", deleted.namespace, deleted.secret_name)
        kept.rotate()
        proxy.compact()
    files_become(kept.token)
    assert "cannot resume it" in running.log


def test_a_deletion_that_a_restarted_server_has_forgotten_is_not_missed(
    new_plane, agent, namespace, files_become, cleanup, tmp_path
):
    own = new_plane()
    own.api.new_namespace(namespace)
    kept, deleted = (Provider(own.api, namespace, name, own.server, own.ca).create(False) for name in "ab")
    proxy, proxied = cleanup.enter_context(Proxy(own)), tmp_path / "proxied"
    proxied.write_bytes(manifests.kubeconfig(proxy.server, own.ca, own.admin_token))
    running = agent(PATIENT, kubeconfig=proxied)
    with proxy.refusing(503):
        proxy.cut()
        own.api.delete("Secret", namespace, deleted.secret_name)
        kept.rotate()
        own.restart()
    files_become(kept.token)
    assert "cannot resume it" in running.log


def test_changes_during_a_list_win_over_its_older_pages(
    api, agent, provider, namespace, proxy, proxied, files_become
):
    for number in range(70):
        labels = {manifests.CLUSTER_LABEL: "a"}
        api.create(manifests.secret(namespace, f"a-bootstrap-{number}", {"value": "x"}, labels=labels))
    rotated, deleted, untouched = provider("x"), provider("y"), provider("z")
    with proxy.holding(later_pages) as caught:
        running = agent(PATIENT, kubeconfig=proxied, wait=False)
        wait_for(caught.is_set, "the second page to be asked for")
        api.delete("Secret", namespace, deleted.secret_name)
        rotated.rotate()
        wait_for(lambda: f"{rotated.secret_name} has its file" in running.log, "the rotation to be staged")
        assert not running.ready()
    running.wait_until_ready()
    files_become(rotated.token, untouched.token)


def test_a_list_whose_place_has_expired_starts_again(agent, provider, proxy, proxied, files_become):
    tokens = [provider(f"c{number}", cluster=False).token for number in range(70)]
    with proxy.refusing(410, later_pages):
        agent(PATIENT, kubeconfig=proxied, wait=False)
        wait_for(lambda: any(request.status == 410 for request in proxy.requests), "the refusal")
    files_become(*tokens)


def test_huge_labelled_secrets_do_not_exhaust_the_watcher(api, agent, provider, namespace, files_become):
    for number in range(24):
        labels = {manifests.CLUSTER_LABEL: "prod"}
        api.create(manifests.secret(namespace, f"big-{number}", {"value": bytes(10**6)}, labels=labels))
    prod = provider()
    running = agent(f"--memory-limit={64 * 2**20}")
    files_become(prod.token)
    assert running.metric("credhealer_agent_watcher_restarts_total") == 0
    api.request("DELETE", f"/api/v1/namespaces/{namespace}/secrets")


def test_it_waits_as_long_as_retry_after_asks(agent, provider, proxy, proxied, files_become):
    def tries():
        return [r.time for r in proxy.requests if r.query.get("labelSelector") == manifests.CLUSTER_LABEL]

    prod = provider()
    with proxy.refusing(429, retry_after=2):
        agent(kubeconfig=proxied, wait=False)
        wait_for(lambda: len(tries()) >= 3, "three tries")
        assert all(later - earlier >= 2 for earlier, later in itertools.pairwise(tries()))
    files_become(prod.token)
