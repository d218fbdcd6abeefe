"""An administrator's certificate is exchanged for a token of an account of ours, which outlasts it."""

import json
import time

import pytest

from credhealer.core.expiry import read_token
from e2e.local import manifests
from e2e.local.hand_made import ARGO_CD, RENEW, HandMadeAccount, answer_to, argo_cd_data
from e2e.local.wait import holds_for, wait_for
from tests.integration.hand_made import renewing
from tests.integration.hand_made.renewing import DAY, next_token, renewal, seconds, token_in

pytestmark = pytest.mark.xdist_group(__name__)

SECRET_BASED = {"credhealer.io/token-type": "SecretBased"}


def certificate(fleet, lasting):
    return fleet.workload.authority.client(end=time.time() + lasting)


def test_readers_keep_their_access_past_the_certificates_end(fleet, site, clock):
    renewing.start(fleet, clock=clock)
    workload, pair = fleet.workload, certificate(fleet, 12)
    control = fleet.kubeconfig(pair)
    fleet.store("plain", {"value": control}, RENEW)
    fleet.store("argo", argo_cd_data(workload.server, workload.ca, pair), ARGO_CD | RENEW)
    plain, argo = next_token(site, "plain", None), next_token(site, "argo", None, "config")
    assert manifests.load(site.value("plain")) == manifests.load(fleet.kubeconfig(plain))
    assert site.value("argo", "config").decode() == argo_cd_data(workload.server, workload.ca, argo)["config"]

    wait_for(lambda: answer_to(control) == 401, "the certificate to expire")
    assert (answer_to(site.value("plain")), fleet.answer_to_token(argo)) == (200, 200)
    clock.skew(1810)
    renewed = next_token(site, "plain", plain)
    assert (read_token(renewed).claims, fleet.answer_to_token(renewed)) == (read_token(plain).claims, 200)
    assert len(fleet.ours("ServiceAccount")) == 2


def test_too_short_a_life_is_reported_and_only_the_annotation_allows_a_secret_based_token(fleet, site, clock):
    value = fleet.kubeconfig(certificate(fleet, 7200))
    for name in ("waits", "allowed"):
        fleet.store(name, {"value": value}, RENEW)
    renewing.start(fleet, clock=clock)
    for name in ("waits", "allowed"):
        message = site.becomes(name, "Renewed", "LifeTooShort")["message"]
        assert ("at most 1h" in message, "token-type=SecretBased" in message) == (True, True)
    assert (fleet.ours("ClusterRoleBinding"), site.value("waits")) == ([], value)
    fleet.wait_until_clean()
    assert (
        seconds(renewal(site, "waits")["renewalTime"])
        == seconds(site.status("waits")["expirationTime"]) - 1800
    )

    site.patch("Secret", "allowed", {"metadata": {"annotations": SECRET_BASED}})
    first = next_token(site, "allowed", None)
    assert (read_token(first).validity.end, fleet.answer_to_token(first)) == (None, 200)
    clock.skew(46 * DAY)
    assert read_token(next_token(site, "allowed", first)).claims[:3] == read_token(first).claims[:3]


def test_our_account_stays_while_the_secret_has_its_token_anywhere_and_goes_after_that(fleet, site):
    fleet.store("prod", {"value": fleet.kubeconfig(certificate(fleet, 600))}, RENEW)
    renewing.start(fleet)
    token = next_token(site, "prod", None)
    config = manifests.load(site.value("prod"))
    config["clusters"][0]["cluster"]["proxy-url"] = "http://127.0.0.1:9"
    site.write("prod", manifests.dump(config))
    site.becomes("prod", "Renewed", "CannotRenew")
    holds_for(lambda: fleet.ours("ServiceAccount"), 4, "the account to stay")
    done = fleet.run("revoke", "prod", "--yes", "--timeout=2s")
    assert (done.returncode, "cannot replace" in done.stdout, fleet.answer_to_token(token)) == (1, True, 200)

    site.write("prod", fleet.kubeconfig(HandMadeAccount(fleet.workload, rules=[]).time_bound_token()))
    fleet.wait_until_clean()
    wait_for(lambda: "accounts" not in renewal(site, "prod"), "the account to leave the record")


def test_revoke_ends_what_can_be_ended_and_names_what_cannot(fleet, site):
    account, pair = HandMadeAccount(fleet.workload), certificate(fleet, 600)
    originals = {
        "exchanged": None,
        "lasting": account.secret_based_token(),
        "short": account.time_bound_token(),
    }
    for name, token in originals.items():
        fleet.store(name, {"value": fleet.kubeconfig(token or pair)}, RENEW)
    operator = renewing.start(fleet)
    leaked = {name: next_token(site, name, token) for name, token in originals.items()}
    for name in originals:
        site.becomes(name, "Renewed", "Renewed")

    listed = json.loads(fleet.run("access", "-n", site.namespace, "-o", "json").stdout)["accounts"]
    assert [(one["cluster"], one["tokenType"], one["selfRenewal"]["isOwnAccount"]) for one in listed] == [
        ("exchanged", "TimeBound", True),
        ("lasting", "SecretBased", False),
        ("short", "TimeBound", False),
    ]
    table = fleet.run("access", "-n", site.namespace).stdout
    print(table)
    assert table.count("It cannot be revoked.") == 1

    done = fleet.run("revoke", "--all", "--yes")
    print(done.stdout)
    assert (done.returncode, "The old tokens are refused in 2 of 3 clusters." in done.stdout) == (1, True)
    for words in ("/long-lived-token, last used", "is not credhealer's", "Nothing can revoke it"):
        assert words in " ".join(done.stdout.split())
    old = (leaked["exchanged"], leaked["lasting"], originals["lasting"], leaked["short"])
    assert [fleet.answer_to_token(one) for one in old] == [401, 401, 401, 200]
    present = {name: token_in(site, name) for name in originals}
    assert [fleet.answer_to_token(one) for one in present.values()] == [200, 200, 200]
    assert (len(account.token_secrets()), len(fleet.ours("ServiceAccount", "ClusterRoleBinding"))) == (1, 2)

    # A restore without the reports shows the request again. That must not delete a later original.
    later = account.secret_based_token("later")
    site.write("lasting", fleet.kubeconfig(later))
    present["lasting"] = next_token(site, "lasting", later)
    assert operator.stop() == 0
    for name in originals:
        site.delete("CredentialHealth", name)
    renewing.start(fleet)
    accounts = fleet.uids()
    for name in ("exchanged", "lasting"):
        site.becomes(name, "Revoked", "Revoked")
    assert (fleet.uids(), token_in(site, "lasting"), fleet.answer_to_token(later)) == (
        accounts,
        present["lasting"],
        200,
    )
