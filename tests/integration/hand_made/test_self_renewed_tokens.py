"""A labelled Secret's token gets its own successor, and nothing else in the Secret changes."""

import json
import time

import pytest

from credhealer.core.expiry import read_token
from e2e.chaos.proxy import Proxy
from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.hand_made import ARGO_CD, ISTIO, RENEW, HandMadeAccount, argo_cd_data
from e2e.local.invariants import condition
from e2e.local.wait import holds_for, wait_for
from tests import fleets
from tests.integration.hand_made import renewing
from tests.integration.hand_made.renewing import DAY, next_token, renewal, seconds, token_in
from tests.integration.rig import is_secret_write

pytestmark = pytest.mark.xdist_group(__name__)

READ_PODS = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]
AUDIENCES = ["https://kubernetes.default.svc", "vault"]


def test_a_time_bound_token_is_replaced_at_once_and_at_half_of_its_life(fleet, site, clock):
    account = HandMadeAccount(fleet.workload)
    original = account.time_bound_token(1800, audiences=AUDIENCES)
    text = b"# mine\n" + fleet.kubeconfig(original)
    name = fleet.store("prod", {"value": text, "notes": "keep"}, RENEW, annotations={"team": "a"})
    control = fleet.store("control", {"value": text}, {})
    operator = renewing.start(fleet, clock=clock)

    first = next_token(site, name, original)
    site.becomes(name, "Renewed", "Renewed")
    before, after = read_token(original), read_token(first)
    assert after.claims == before.claims
    assert after.validity.end - after.validity.start == 1800
    stored = site.get("Secret", name)
    assert site.value(name) == text.replace(original.encode(), first.encode())
    assert (site.value(name, "notes"), stored["metadata"]["annotations"]) == (b"keep", {"team": "a"})
    assert 860 <= seconds(renewal(site, name)["renewalTime"]) - after.validity.start <= 905

    # A restart writes nothing, and a renewal costs one write of the Secret and one of its status.
    assert operator.stop() == 0
    written = len(site.writes(name))
    renewing.start(fleet, clock=clock)
    wait_for(lambda: site.running.metric("credhealer_leader") == 1, "a leader")
    holds_for(lambda: len(site.writes(name)) == written, 2)
    clock.skew(910)
    second = next_token(site, name, first)
    wait_for(lambda: seconds(renewal(site, name)["renewalTime"]) > time.time() + 1500, "the next renewal")
    assert site.writes(name)[written:] == ["patch secrets", "update credentialhealths/status"]
    assert (fleet.answer_to_token(second), site.value(control), site.events(name)) == (200, text, [])


def test_each_layout_keeps_all_but_its_tokens(fleet, site):
    workload, account = fleet.workload, HandMadeAccount(fleet.workload)
    tokens = {name: account.secret_based_token(name) for name in ("argo", "east", "west", "karmada")}
    site.api.install_crds(one for one in fleets.reader_crds() if "karmada" in one["spec"]["group"])
    member = fleets.karmada(site.namespace, "member", apiEndpoint=workload.server)
    site.api.request("POST", "/apis/cluster.karmada.io/v1alpha1/clusters", member)
    site.cleanup.callback(site.api.request, "DELETE", "/apis/cluster.karmada.io/v1alpha1/clusters")
    secrets = {
        "argo": (argo_cd_data(workload.server, workload.ca, tokens["argo"]) | {"project": "a"}, ARGO_CD),
        "istio": ({key: fleet.kubeconfig(tokens[key]) for key in ("east", "west")}, ISTIO),
        "member": ({"token": tokens["karmada"], "caBundle": workload.ca}, {"karmada.io/system": "true"}),
    }
    for name, (data, labels) in secrets.items():
        fleet.store(name, data, labels | RENEW)
    before = {name: site.get("Secret", name)["data"] for name in secrets}
    renewing.start(fleet)

    places = {
        "argo": ("argo", "config"),
        "east": ("istio", "east"),
        "west": ("istio", "west"),
        "karmada": ("member", "token"),
    }
    for which, (name, key) in places.items():
        successor = next_token(site, name, tokens[which], key)
        site.becomes(name, "Renewed", "Renewed")
        assert [fleet.answer_to_token(one) for one in (tokens[which], successor)] == [200, 200]
        original = manifests.secret_value({"data": before[name]}, key)
        before[name][key] = manifests.encode(original.replace(tokens[which].encode(), successor.encode()))
    assert {name: site.get("Secret", name)["data"] for name in secrets} == before
    assert len(account.token_secrets()) == 8


def test_a_secret_based_token_is_rotated_but_neither_the_original_nor_one_in_use_is_deleted(
    fleet, site, clock
):
    account = HandMadeAccount(fleet.workload)
    original = account.secret_based_token()
    data = argo_cd_data(fleet.workload.server, fleet.workload.ca, original)
    name = fleet.store("prod", data, ARGO_CD | RENEW)
    renewing.start(fleet, clock=clock)
    first = next_token(site, name, original, "config")
    today = time.strftime("%Y-%m-%d", time.gmtime())
    wait_for(lambda: f"was last used on {today}" in site.becomes(name, "Renewed", "Renewed")["message"])

    clock.skew(46 * DAY)
    second = next_token(site, name, first, "config")
    wait_for(lambda: renewal(site, name).get("replacedTokens"), "the first to be listed")
    clock.skew(89.1 * DAY)
    wait_for(lambda: renewing.is_watched(fleet, first), "the first to be watched")
    renewing.use_until_recorded(fleet, first)
    clock.skew(90.2 * DAY)
    assert "Restart Argo CD." in site.becomes(name, "Retired", "TokenInUse")["message"]
    assert site.running.metric("credhealer_credential_replaced_token_in_use", readers="Argo CD") == 1

    clock.skew(91.3 * DAY)
    wait_for(lambda: not renewing.token_secret(fleet, first), "the first to be deleted, once it is unused")
    wait_for(lambda: not site.status(name).get("tokensInUse"), "the report to clear")
    wait_for(lambda: fleet.answer_to_token(first) == 401, "the first to be refused")
    assert [fleet.answer_to_token(one) for one in (original, second)] == [200, 200]


@pytest.mark.parametrize("make", [HandMadeAccount.time_bound_token, HandMadeAccount.secret_based_token])
def test_the_role_in_the_message_lets_an_account_renew_itself(fleet, site, make):
    account = HandMadeAccount(fleet.workload, "istio-reader", READ_PODS)
    original = make(account)
    name = fleet.store("remote", {"value": fleet.kubeconfig(original)}, RENEW)
    renewing.start(fleet)
    message = site.becomes(name, "Renewed", "NotPermitted")["message"]
    assert (token_in(site, name), len(account.token_secrets())) == (
        original,
        int(not read_token(original).validity.end),
    )

    for command in message.partition("run in its cluster: ")[2].split(" && "):
        fleet.workload.kubectl(*command.split()[1:])
    site.becomes(name, "Renewed", "Renewed")
    assert token_in(site, name) != original


def test_what_cannot_be_renewed_is_left_alone_and_says_why(fleet, site):
    workload, account = fleet.workload, HandMadeAccount(fleet.workload)
    token = account.time_bound_token()
    deleted = HandMadeAccount(workload)
    refused = deleted.time_bound_token()
    workload.api.delete("ServiceAccount", deleted.namespace, deleted.name)
    owner = {"apiVersion": "external-secrets.io/v1", "kind": "ExternalSecret", "name": "vault", "uid": "1"}
    unverified = manifests.kubeconfig(
        workload.server, None, token, cluster={"insecure-skip-tls-verify": True}
    )
    cases = {
        "eks": (fleet.kubeconfig(eks_token()), {}, "CannotRenew", "CredentialGrant"),
        "unverified": (unverified, {}, "CannotRenew", "does not verify"),
        "broken": (b"{", {}, "CannotRenew", "see Ready"),
        "viewer": (fleet.kubeconfig(workload.authority.client("jo", ())), {}, "CannotRenew", "more rights"),
        "refused": (fleet.kubeconfig(refused), {}, "RenewalFailing", "refuses the credential"),
        "synced": (
            fleet.kubeconfig(token),
            {"ownerReferences": [owner]},
            "Contested",
            "ExternalSecret/vault",
        ),
        "frozen": (fleet.kubeconfig(token), {}, "Immutable", "immutable"),
    }
    for name, (value, metadata, _, _) in cases.items():
        fleet.store(name, {"value": value}, RENEW, **metadata)
    site.patch("Secret", "frozen", {"immutable": True})
    operator = fleet.start(grants=False)
    assert "selfRenewal.enabled" in site.becomes("eks", "Renewed", "NotEnabled")["message"]
    assert operator.stop() == 0

    renewing.start(fleet)
    for name, (_, _, reason, words) in cases.items():
        assert words in site.becomes(name, "Renewed", reason)["message"]
    assert [one for one in site.writes() if one.endswith(" secrets")] == []
    assert fleet.ours() == []


def test_a_guarded_address_is_not_contacted(fleet, site):
    proxy = fleet.proxy()
    token = HandMadeAccount(fleet.workload).time_bound_token()
    name = fleet.store("prod", {"value": fleet.kubeconfig(token, at=proxy)}, RENEW)
    site.start("--self-renewal")
    assert "probing.allow" in site.becomes(name, "Renewed", "RenewalFailing")["message"]
    assert proxy.requests == []


def test_it_stops_when_an_applier_keeps_writing_and_resumes_with_a_new_label(fleet, site):
    account = HandMadeAccount(fleet.workload)
    original = account.secret_based_token()
    from_git = manifests.secret(site.namespace, "prod", {"value": fleet.kubeconfig(original)}, labels=RENEW)
    renewing.start(fleet)
    for _ in range(2):
        site.api.apply(from_git, manager="gitops")  # not forced: our write must cause no conflict
        next_token(site, "prod", original)
    site.api.apply(from_git, manager="gitops")
    message = site.becomes("prod", "Renewed", "Contested")["message"]
    assert ("gitops keeps replacing" in message, "CredentialGrant" in message) == (True, True)
    holds_for(lambda: token_in(site, "prod") == original, 2)
    assert len(account.token_secrets()) == 2

    for value in (None, "true"):
        site.patch("Secret", "prod", {"metadata": {"labels": {"credhealer.io/renew": value}}})
    next_token(site, "prod", original)


def test_a_failing_write_makes_one_token_and_a_restored_dead_one_is_replaced(fleet, site, cleanup):
    account = HandMadeAccount(fleet.workload)
    original = account.secret_based_token()
    backup = {"value": fleet.kubeconfig(original)}
    name = fleet.store("prod", backup, RENEW)
    proxy = cleanup.enter_context(Proxy(site.plane))
    with proxy.refusing(403, is_secret_write):
        renewing.start(fleet, via=proxy)
        site.becomes(name, "Renewed", "WriteFailed")
        wait_for(lambda: sum(map(is_secret_write, list(proxy.requests))) > 1, "a second try")
    successor = next_token(site, name, original)
    assert len(account.token_secrets()) == 2

    fleet.workload.api.delete("Secret", account.namespace, "long-lived-token")
    site.delete("Secret", name)
    fleet.store(name, backup, RENEW)
    assert next_token(site, name, original) == successor


def test_an_opt_out_and_a_revert_leave_the_credential_and_say_when_it_ends(fleet, site):
    account = HandMadeAccount(fleet.workload)
    tokens = {"short": account.time_bound_token(), "lasting": account.secret_based_token()}
    for name, token in tokens.items():
        fleet.store(name, {"value": fleet.kubeconfig(token)}, RENEW)
    operator = renewing.start(fleet, "--no-discover")
    tokens = {name: next_token(site, name, token) for name, token in tokens.items()}
    site.becomes("lasting", "Renewed", "Renewed")
    site.becomes("short", "Renewed", "Renewed")
    end, secret = (
        site.status("short")["expirationTime"],
        "{namespace}/{name}".format(**renewal(site, "lasting")["tokenSecret"]),
    )
    site.patch("Secret", "short", {"metadata": {"labels": None}})
    assert f"works until {end}" in site.becomes("short", "Renewed", "OptedOut")["message"]
    assert operator.stop() == 0

    done = fleet.revert()
    record = site.get("ConfigMap", "credhealer-remaining-accounts")["data"]["accounts"]
    assert done.returncode == 0, done.stdout + done.stderr
    for said in (done.stdout, record):
        assert (f"works until {end}" in said, f"until the Secret {secret} is deleted" in said) == (True, True)
    assert {name: token_in(site, name) for name in tokens} == tokens
    assert [fleet.answer_to_token(one) for one in tokens.values()] == [200, 200]

    assert fleet.revert().returncode == 0  # the reports are gone, and this must not lose their record
    (listed,) = json.loads(fleet.run("access", "-n", site.namespace, "-o", "json").stdout)["accounts"]
    assert (listed["cluster"], listed["state"]) == ("lasting", "NotRenewed")
    done = fleet.run("revoke", "lasting", "--yes")
    assert (done.returncode, "kubectl delete secret -n" in done.stdout) == (1, True)


def test_a_token_stays_on_record_when_its_secret_goes_or_points_elsewhere(fleet, site):
    account, proxy = HandMadeAccount(fleet.workload), fleet.proxy()
    originals = {name: account.secret_based_token(name) for name in ("deleted", "repointed")}
    for name, token in originals.items():
        fleet.store(name, {"value": fleet.kubeconfig(token)}, RENEW)
    renewing.start(fleet)
    ours = {
        name: read_token(next_token(site, name, token)).claims.secret for name, token in originals.items()
    }
    site.becomes("deleted", "Renewed", "Renewed")

    site.delete("Secret", "deleted")
    site.write("repointed", fleet.kubeconfig(HandMadeAccount(fleet.workload).secret_based_token(), at=proxy))
    assert ours["deleted"] in site.becomes("deleted", "Renewed", "OptedOut")["message"]
    assert ours["repointed"] in site.becomes("repointed", "Retired", "RevokeFailed")["message"]
    assert set(ours.values()) <= set(account.token_secrets())
    for name in ours:
        site.delete("CredentialHealth", name)
    site.becomes("repointed", "Renewed", "Renewed")
    holds_for(
        lambda: (
            not (site.status("deleted") or condition(site.find("CredentialHealth", "repointed"), "Retired"))
        ),
        2,
    )


def test_failing_checks_and_reads_make_no_more_tokens_and_no_flood_of_requests(fleet, site, cleanup):
    account, proxy, management = (
        HandMadeAccount(fleet.workload),
        fleet.proxy(),
        cleanup.enter_context(Proxy(site.plane)),
    )
    original = account.secret_based_token()
    name = "prod"
    renewing.start(fleet, "--no-discover", via=management)
    wait_for(lambda: site.running.metric("credhealer_leader") == 1, "a leader")

    def is_read(request):
        return request.method == "GET" and request.path.endswith(f"/secrets/{name}")

    def count(requests, match):
        return sum(map(match, list(requests)))

    with proxy.refusing(503, lambda request: request.path == "/api"):
        with management.refusing(403, is_read):
            fleet.store(name, {"value": fleet.kubeconfig(original, at=proxy)}, RENEW)
            wait_for(lambda: count(management.requests, is_read), "a read")
            holds_for(lambda: count(management.requests, is_read) < 5, 3)
        site.becomes(name, "Renewed", "RenewalFailing")
        wait_for(lambda: count(proxy.requests, lambda request: request.path == "/api") > 1, "a second check")
        (made,) = renewal(site, name)["replacedTokens"]
    assert read_token(next_token(site, name, original)).claims.secret == made["name"]
    assert len(account.token_secrets()) == 2


def test_a_key_that_is_not_renewed_is_not_passed_off_as_revoked(fleet, site):
    may, may_not = HandMadeAccount(fleet.workload), HandMadeAccount(fleet.workload, rules=READ_PODS)
    originals = {"east": may.secret_based_token(), "west": may_not.secret_based_token()}
    name = fleet.store("istio", {key: fleet.kubeconfig(one) for key, one in originals.items()}, ISTIO | RENEW)
    renewing.start(fleet)
    next_token(site, name, originals["east"], "east")
    assert site.becomes(name, "Renewed", "NotPermitted")["message"].startswith("Key west:")

    done = fleet.run("revoke", name, "--yes", "--timeout=1s")
    assert (done.returncode, "its self-renewed key west" in done.stdout) == (1, True)
    assert "may not make and delete" in site.becomes(name, "Revoked", "RevokeFailed")["message"]
    fleet.workload.account(may_not.namespace, may_not.name)  # an administrator, from now on
    site.annotate("Secret", name, "example.com/note", "which ends the back-off")
    site.becomes(name, "Revoked", "Revoked")
    assert [fleet.answer_to_token(one) for one in originals.values()] == [401, 401]


def test_it_stops_for_a_controller_that_undoes_each_write_at_once(fleet, site):
    value = fleet.kubeconfig(HandMadeAccount(fleet.workload).time_bound_token())
    name = fleet.store("prod", {"value": value}, RENEW)
    renewing.start(fleet)

    def is_contested():
        site.write(name, value)
        return condition(site.find("CredentialHealth", name), "Renewed").get("reason") == "Contested"

    wait_for(is_contested, "the operator to stop")
    stored = [one for one in site.plane.writes(namespace=site.namespace) if one.code == 200]
    assert sum(one.resource == "secrets" and one.user.endswith(":operator") for one in stored) == 2
