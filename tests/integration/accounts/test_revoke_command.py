"""`credhealer revoke` and its annotation cut off every old token, once, and say what is not done."""

import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from credhealer.core.expiry import read_token
from e2e.local import manifests
from e2e.local.api import Api, ApiError, path_of
from e2e.local.invariants import condition
from e2e.local.wait import PATIENCE, holds_for, wait_for
from tests.integration.accounts.granting import ADMIN, KIND
from tests.integration.issuing.fleet import token_in

ANNOTATION = "credhealer.io/revoke-requested-at"
FIRST, SECOND = "2027-01-31T09:30:00Z", "2020-01-01T00:00:00Z"
READ_REPORTS = {"apiGroups": ["credhealer.io"], "resources": ["credentialhealths"], "verbs": ["list"]}


def ready(fleet, *clusters, way="writes", access=None, flags=()):
    """Starts an operator, and waits until each cluster has an issued token and a grant's."""
    fleet.grant(access=access)
    operator = fleet.start_issuing(way, *flags)
    for one in clusters:
        fleet.issued(one)
    fleet.status(matched=len(clusters), ready=len(clusters))
    fleet.created_when_ready = created(fleet)
    return operator


def tokens_of(fleet, provider):
    """Returns the tokens in the Cluster's Secret and in the grant's."""
    return [token_in(provider), manifests.user_of(fleet.site.value(f"{provider.name}-tool"))["token"]]


def answers(fleet, tokens):
    return [fleet.answer_to_token(one) for one in tokens]


def created(fleet):
    writes = fleet.workload.writes()
    return sum((one.verb, one.resource, one.code) == ("create", "serviceaccounts", 201) for one in writes)


def replacements(fleet):
    """Returns how many ServiceAccounts were created since the fleet was ready, by the audit log."""
    return created(fleet) - fleet.created_when_ready


@contextmanager
def minting(fleet, stolen):
    """Keeps using a stolen token to get tokens of all our accounts, and gives the list of those."""
    api = Api.from_kubeconfig(manifests.kubeconfig(fleet.workload.server, fleet.workload.ca, stolen))
    minted, has_ended = [], threading.Event()

    def mint():
        while not has_ended.wait(0.5):
            for name in fleet.uids():
                with suppress(ApiError):
                    path = path_of("ServiceAccount", "kube-system", name, "token")
                    minted.append((name, api.request("POST", path, {"spec": {}})["status"]["token"]))

    with ThreadPoolExecutor(1) as pool:
        thief = pool.submit(mint)
        try:
            wait_for(lambda: minted, "the thief's first token")
            yield minted
        finally:
            has_ended.set()
        thief.result()


def message_of(provider, reason):
    return condition(provider.wait_for_condition("Revoked", reason), "Revoked")["message"]


def wait_until_done(provider, value):
    def is_done():
        listed = (provider.health() or {}).get("status", {}).get("revocations", ())
        return any(one["requestedAt"] == value and "completionTime" in one for one in listed)

    wait_for(is_done, f"the request {value} to be done")


@pytest.mark.parametrize("way", ["writes", "webhook"])
def test_every_token_of_a_named_cluster_is_refused_when_it_returns_even_a_thiefs_own(fleet, site, way):
    prod, other = fleet.cluster(), fleet.cluster()
    ready(fleet, prod, other, way=way)
    leaked, spared, account = tokens_of(fleet, prod), tokens_of(fleet, other), fleet.account(prod)
    disguise = {
        "finalizers": ["example.test/keep"],
        "labels": {"credhealer.io/account": None},
        "annotations": {"credhealer.io/made-after": "0" * 12},
    }
    fleet.workload.api.patch("ServiceAccount", "kube-system", account, {"metadata": disguise})
    site.delete("Secret", f"{prod.name}-tool")  # the control: this is what people try first
    wait_for(lambda: site.find("Secret", f"{prod.name}-tool"), "the grant's Secret to return")
    leaked += tokens_of(fleet, prod)
    assert set(answers(fleet, leaked)) == {200}

    with minting(fleet, leaked[0]) as minted:
        done = fleet.run("revoke", prod.name, "-n", site.namespace, answer="y\n")

    # One server stands in for both clusters, so the thief has also reached the other's accounts.
    leaked += [token for name, token in minted if name not in {read_token(one).account for one in spared}]
    assert len(leaked) > 4
    assert set(answers(fleet, leaked)) == {401}
    assert answers(fleet, [*tokens_of(fleet, prod), *spared]) == [200] * 4
    assert read_token(token_in(prod)).account not in ("", account)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "This replaces 2 ServiceAccounts in 1 cluster" in done.stdout
    assert "refused in 1 of 1 cluster.\n\nRevoking does not undo" in done.stdout
    assert "Waiting: 0 of 1 cluster done." in done.stderr
    assert replacements(fleet) == 2
    assert condition(prod.health(), "Revoked")["status"] == "True"
    assert not [one for one in site.events(prod.secret_name) if "Warning" in one]


def test_a_grant_is_revoked_in_each_cluster_and_nothing_else_is(fleet):
    clusters = fleet.cluster(), fleet.cluster()
    ready(fleet, *clusters)
    issued, granted = zip(*(tokens_of(fleet, one) for one in clusters), strict=True)

    done = fleet.run("revoke", "--grant=tool", "--yes")

    assert answers(fleet, [*granted, *issued]) == [401, 401, 200, 200]
    assert answers(fleet, [tokens_of(fleet, one)[1] for one in clusters]) == [200, 200]
    assert (done.returncode, "refused in 2 of 2 clusters" in done.stdout) == (0, True), done.stdout
    # A Cluster that joins later has nothing from before the request.
    fleet.cluster().wait_for_condition("Revoked", "Revoked")
    fleet.status(matched=3, ready=3)
    wait_for(lambda: len(fleet.uids()) == 6, "the third Cluster's accounts")
    assert replacements(fleet) == 2 + 2


@pytest.mark.parametrize(
    ("method", "resource"),
    [("DELETE", "serviceaccounts"), ("POST", "clusterrolebindings"), ("POST", "/token")],
    ids=["before the deletion", "with the successor unbound", "before the new token"],
)
def test_a_kill_and_a_cluster_that_is_down_leave_no_old_token_and_replace_nothing_twice(
    fleet, site, method, resource
):
    to_prod, to_down = fleet.proxy(), fleet.proxy()
    prod, down = fleet.cluster(at=to_prod), fleet.cluster(at=to_down)
    operator = ready(fleet, prod, down, flags=["--lease-duration=10"])
    leaked, leaked_there = tokens_of(fleet, prod), tokens_of(fleet, down)
    for one in (prod, down):
        fleet.answer_renewal_requests(one)
    command = fleet.command("revoke", "--all", "-n", site.namespace, "--yes", "--timeout=5s")

    with to_down.refusing(503):
        with to_prod.holding(lambda one: one.method == method and resource in one.path) as caught:
            running = site.cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            assert caught.wait(PATIENCE)
            down.wait_for_condition("Revoked", "RevokeFailed")
            operator.kill()
        said = running.communicate(timeout=PATIENCE)[0].partition("Not done")[2]
        assert running.returncode == 1
        assert f"{site.namespace}/{prod.name}\n" in said
        assert f"{site.namespace}/{down.name}\n" in said
        site.annotate("Cluster", down.name, ANNOTATION, None)  # as a GitOps tool might
        fleet.start(issuing=True)
        prod.wait_for_condition("Revoked", "Revoked")
        assert answers(fleet, [*leaked, *leaked_there]) == [401, 401, 200, 200]
        assert "answered 503" in message_of(down, "RevokeFailed")

    down.wait_for_condition("Revoked", "Revoked")
    assert answers(fleet, leaked_there) == [401, 401]
    for one in (prod, down):
        fleet.issued(one)
        wait_for(lambda one=one: answers(fleet, tokens_of(fleet, one)) == [200, 200], "new tokens")
    assert (replacements(fleet), len(fleet.uids())) == (4, 4)


@pytest.mark.parametrize("access", [None, ADMIN], ids=["beside a narrow grant", "beside an administrator's"])
def test_without_the_providers_credential_it_revokes_and_says_that_readers_are_out(fleet, site, access):
    prod = fleet.cluster()
    assert ready(fleet, prod, access=access).stop() == 0
    fleet.start(issuing=True)
    leaked = tokens_of(fleet, prod)

    done = fleet.run("revoke", prod.name, "-n", site.namespace, "--yes")

    assert answers(fleet, leaked) == [401, 401]
    assert fleet.ours() == []
    assert done.returncode == 0, done.stdout
    assert "readers are out until the provider writes" in done.stdout
    wait_for(lambda: fleet.asked_at(prod), "a request for the provider's token")
    prod.rotate()
    fleet.issued(prod, other_than=leaked[0])
    fleet.status(matched=1, ready=1)
    assert answers(fleet, [*tokens_of(fleet, prod), *leaked]) == [200, 200, 401, 401]


def test_each_new_value_revokes_once_and_no_restore_repeats_it(fleet, site):
    prod = fleet.cluster()
    operator = ready(fleet, prod)
    fleet.answer_renewal_requests(prod)
    backup = prod.health()["status"]
    for value, made in ((FIRST, 2), (SECOND, 4)):  # the second is the earlier time
        site.annotate("Cluster", prod.name, ANNOTATION, value)
        wait_until_done(prod, value)
        assert replacements(fleet) == made
    current = tokens_of(fleet, prod)

    def restore_the_status():
        path = path_of("CredentialHealth", site.namespace, prod.secret_name, "status")
        site.api.request("PUT", path, prod.health() | {"status": backup})

    def lose_the_status():
        site.delete("CredentialHealth", prod.secret_name)

    for restore, at_start in (
        (restore_the_status, FIRST),
        (restore_the_status, None),
        (lose_the_status, FIRST),
    ):
        assert operator.stop() == 0
        restore()
        site.annotate("Cluster", prod.name, ANNOTATION, at_start)
        operator = fleet.start(issuing=True)
        wait_for(
            lambda: (
                {one.get("uid") for one in site.status(prod.secret_name).get("accounts", ())}
                == set(fleet.uids().values())
            ),
            "the accounts to be found",
        )
        site.annotate("Cluster", prod.name, ANNOTATION, FIRST)  # Git may bring it only later
        wait_until_done(prod, FIRST)
        assert replacements(fleet) == 4
        assert answers(fleet, current) == [200, 200]


def test_with_no_operator_it_says_so_without_waiting_and_the_next_operator_revokes(fleet, site):
    prod = fleet.cluster()
    assert ready(fleet, prod).stop() == 0
    leaked = tokens_of(fleet, prod)
    site.delete("Cluster", prod.name)  # so the request goes on the Secret

    done = fleet.run("revoke", prod.name, "-n", site.namespace, "--yes", "--timeout=1h")

    assert (done.returncode, "No operator is running" in done.stdout) == (1, True), done.stdout
    assert answers(fleet, leaked) == [200, 200]
    fleet.start(issuing=True)
    prod.wait_for_condition("Revoked", "Revoked")
    assert answers(fleet, leaked) == [401, 401]


def test_an_account_that_cannot_be_deleted_stays_unbound_and_readers_keep_their_access(fleet, site):
    proxy = fleet.proxy()
    prod = fleet.cluster(at=proxy)
    ready(fleet, prod)
    leaked = tokens_of(fleet, prod)
    command = fleet.command("revoke", prod.name, "-n", site.namespace, "--yes")
    with proxy.refusing(403, lambda one: one.method == "DELETE" and "serviceaccounts" in one.path):
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as running:
            assert any("ROSA refuses that" in line for line in running.stderr)
            running.send_signal(signal.SIGINT)
            assert "kubectl delete clusterrolebindings" in running.stdout.read()
        assert running.returncode == 1
        fleet.issued(prod, other_than=leaked[0])
        wait_for(lambda: answers(fleet, tokens_of(fleet, prod)) == [200, 200], "new tokens")
        leaked += tokens_of(fleet, prod)
        assert answers(fleet, leaked) == [403, 403, 200, 200]

        site.annotate("Cluster", prod.name, ANNOTATION, FIRST)  # as when somebody runs the command again
        wait_for(
            lambda: answers(fleet, leaked + tokens_of(fleet, prod)) == [403] * 4 + [200] * 2,
            "more new tokens",
        )
    wait_until_done(prod, FIRST)
    assert answers(fleet, leaked + tokens_of(fleet, prod)) == [401] * 4 + [200] * 2
    assert (replacements(fleet), len(fleet.uids())) == (4, 2)


def test_a_restore_that_loses_the_record_hides_no_token_from_a_request(fleet, site):
    """The reports, the Lease and the grant's Secret are not restored, and the cluster is down at first."""
    proxy = fleet.proxy()
    prod = fleet.cluster(at=proxy)
    assert ready(fleet, prod).stop() == 0
    leaked, stray = tokens_of(fleet, prod), fleet.account_of(prod)
    site.delete("CredentialHealth", prod.secret_name)
    site.delete("Secret", f"{prod.name}-tool")
    site.api.request("DELETE", path_of("Lease", site.namespace))
    site.annotate("Cluster", prod.name, ANNOTATION, FIRST)
    fleet.answer_renewal_requests(prod)
    with proxy.refusing(503):
        fleet.start(issuing=True)
        assert "answered 503" in message_of(prod, "RevokeFailed")

    wait_for(
        lambda: "another management cluster" in message_of(prod, "RevokeFailed"), "the stray to be named"
    )
    assert stray in message_of(prod, "RevokeFailed")
    wait_for(lambda: answers(fleet, leaked) == [401, 200], "our own old token to be refused")
    fleet.workload.kubectl(*message_of(prod, "RevokeFailed").rpartition("kubectl ")[2].split())
    wait_until_done(prod, FIRST)
    wait_for(lambda: answers(fleet, leaked + tokens_of(fleet, prod)) == [401, 401, 200, 200], "new tokens")


def test_a_token_that_is_revoked_while_it_is_being_withdrawn_leaves_the_secret(fleet, site):
    prod = fleet.cluster()
    ready(fleet, prod)
    leaked = token_in(prod)
    site.annotate("Cluster", prod.name, "credhealer.io/link", "never")
    prod.wait_for_condition("Issued", "Withdrawing")
    site.annotate("Cluster", prod.name, ANNOTATION, FIRST)
    wait_for(lambda: token_in(prod) == prod.token, "the provider's token to return")
    wait_until_done(prod, FIRST)
    assert (fleet.answer_to_token(leaked), replacements(fleet)) == (401, 1)


def test_bad_input_gets_a_clear_error_and_revokes_nothing(fleet, site):
    prod, plain = fleet.cluster(labels={"tool": "yes"}), fleet.cluster()
    fleet.grant(selector={"tool": "yes"})
    fleet.start()
    fleet.status(matched=1, ready=1)
    plain.wait_for_condition("Ready", "Valid")
    before, here = fleet.uids(), ("-n", site.namespace)
    viewer = site.plane.account(site.namespace, "viewer", [READ_REPORTS]).kubeconfig

    for arguments, settings, code, words in (
        ((), {}, 2, "Give either"),
        ((prod.name, "--all"), {}, 2, "Give either"),
        (("--grant=tool", "--grant=other"), {}, 2, "Give either"),
        (("--grant=tool", *here), {}, 2, "drop -n"),
        (("--grant=", "-y"), {}, 2, "is not the name of a CredentialGrant"),
        (("", "-y"), {}, 2, "is not the name of a Cluster"),
        ((prod.name, "--timeout=5"), {}, 2, "a time with its unit"),
        ((prod.name, "typo", "-y", *here), {}, 2, "no report on a Cluster or Secret typo"),
        ((prod.name, plain.name, "-y", *here), {}, 2, f"no account in {plain.name}"),
        (("--all", "-y", "-n", "typo"), {}, 2, "The namespace typo does not exist"),
        (("--grant=typo", "-y"), {}, 2, "There is no CredentialGrant typo"),
        (("--all", "-y"), {"kubeconfig": viewer}, 2, "narrow the scope with --namespace"),
        (("--all", "-y", *here), {"kubeconfig": viewer}, 2, "the right to patch clusters"),
        (("--all", *here), {}, 2, "give --yes"),
        (("--all", *here), {"answer": "n\n"}, 1, "Nothing was revoked"),
        (("--all", "-y", "--dry-run", *here), {}, 0, f"{site.namespace}/{prod.name}-tool"),
    ):
        done = fleet.run("revoke", *arguments, **settings)
        assert (done.returncode, words in done.stdout + done.stderr) == (code, True), (arguments, done)

    for kind, namespace, name, value in (
        ("Cluster", site.namespace, prod.name, "now\x1b[31m"),
        ("Secret", site.namespace, prod.secret_name, "20270131T09Z"),
        (KIND, None, "tool", ""),
    ):
        site.api.patch(kind, namespace, name, {"metadata": {"annotations": {ANNOTATION: value}}})
        message = message_of(prod, "InvalidRequest")
        assert (f"on the {kind}" in message, "now" in message) == (True, False)
        if kind == KIND:
            assert fleet.status(matched=1, ready=0, failed=1)["failures"][0]["reason"] == "InvalidRequest"
        site.api.patch(kind, namespace, name, {"metadata": {"annotations": {ANNOTATION: None}}})
        wait_for(lambda: not condition(prod.health(), "Revoked"), "the condition to go")
    holds_for(lambda: fleet.uids() == before, 1)
    assert "revocations" not in prod.health()["status"]


def test_it_says_when_it_cannot_know_what_an_uninstall_has_left(fleet, site):
    ready(fleet, fleet.cluster())
    patch = {"apiGroups": ["cluster.x-k8s.io"], "resources": ["clusters"], "verbs": ["patch"]}
    tenant = site.plane.account(site.namespace, "tenant", [READ_REPORTS, patch]).kubeconfig
    dry_run = ("revoke", "--all", "-n", site.namespace, "--dry-run")
    assert "You may not list ConfigMaps" in fleet.run(*dry_run, kubeconfig=tenant).stdout

    assert fleet.run(*dry_run).returncode == 0
    metadata = {
        "namespace": site.namespace,
        "name": "left",
        "labels": {"credhealer.io/remaining-accounts": "true"},
    }
    site.api.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"record.json": "{"}}
    )
    done = fleet.run(*dry_run)
    assert (done.returncode, f"{site.namespace}/left cannot be read" in done.stdout) == (1, True)
