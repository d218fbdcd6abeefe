"""The inventory of what ends soon, and `check` as a gate in CI."""

import time
from xml.etree import ElementTree

import pytest

from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.manifests import dump
from e2e.local.pki import DAY, Authority
from tests.cases import summary
from tests.command import check, items_of
from tests.samples import MARKER, certificate_user, jwt, kubeconfig


@pytest.fixture(scope="module")
def fleet():
    now = time.time()
    ending = Authority(start=now - 20 * DAY, end=now + 20 * DAY).certificate
    values = {
        "eks": kubeconfig(eks_token()),
        "token": kubeconfig(jwt(iat=now, exp=now + 10 * DAY)),
        "certificate": kubeconfig(certificate_user(days=5)),
        "both": kubeconfig(certificate_user(days=25) | {"token": eks_token()}),
        "trusting": kubeconfig(ca=ending),
        "far": kubeconfig(certificate_user(days=31)),
    }
    secrets = [manifests.cluster_secret("fleet", name, value) for name, value in values.items()]
    for suffix in ("ca", "etcd", "proxy", "sa"):
        ca = manifests.secret(
            "fleet", f"trusting-{suffix}", {"tls.crt": ending}, labels={manifests.CLUSTER_LABEL: "trusting"}
        )
        secrets.append(ca | {"data": ca["data"] | {"tls.key": f"not base64: {MARKER}"}})
    return b"---\n".join(map(dump, secrets))


def test_it_lists_what_ends_in_time_soonest_first_but_no_token_that_is_renewed_anyway(fleet):
    done = check("-", "--expires-within=30d", stdin=fleet)
    inventory = done.stdout.partition("\nENDS ")[2].partition("\n\n")[0].splitlines()[1:]
    assert [" ".join(line.split()[3:]) for line in inventory] == [
        "client certificate fleet/certificate-kubeconfig",
        "token fleet/token-kubeconfig",
        *(f"certificate authority fleet/trusting-{name}" for name in ("ca", "etcd", "kubeconfig", "proxy")),
        "client certificate fleet/both-kubeconfig",
    ]
    assert "2 short-lived tokens" in done.stdout
    assert MARKER not in done.stdout


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--expires-within=30d", 0),
        ("--fail-on=warning", 0),
        ("--fail-on=warning --expires-within=4d12h", 0),
        ("--fail-on=warning --expires-within=1w", 1),
        ("--expires-within=30", 2),
    ],
)
def test_warnings_fail_only_when_asked_to(fleet, flags, status):
    assert check("-", *flags.split(), stdin=fleet).returncode == status


def test_a_late_renewal_is_a_warning_to_fail_on_and_so_is_a_short_token_that_nothing_renews():
    late = dump(manifests.cluster_secret("fleet", "prod", kubeconfig(eks_token(100))))
    assert [check("-", *flags, stdin=late).returncode for flags in ((), ("--fail-on=warning",))] == [0, 1]
    [health] = items_of(check("-", "-ojson", "--expires-within=1h", stdin=kubeconfig(eks_token())))
    assert summary(health) == "ExpiresSoon?"


def test_a_ca_that_has_ended_is_an_error_in_its_own_words():
    ended = {"tls.crt": Authority(start=1, end=time.time() - DAY).certificate}
    text = dump(manifests.secret("fleet", "a-etcd", ended, labels={manifests.CLUSTER_LABEL: "a"}))
    [health] = items_of(check("-", "-ojson", "--expires-within=1d", stdin=text))
    assert (summary(health), "authority-data" in repr(health)) == ("CAExpired", False)


@pytest.mark.parametrize(
    ("fail_on", "failures"), [("error", ["TokenExpired"]), ("warning", ["TokenExpired", "BasicAuth"])]
)
def test_junit_has_a_case_for_each_credential_whatever_its_name(fail_on, failures):
    values = {"a <&\x1b>\u00e9": jwt(exp=1), "b": MARKER, "c": {"username": "a"}}
    secrets = [manifests.secret("fleet", name, {"value": kubeconfig(user)}) for name, user in values.items()]
    done = check("-", "-ojunit", f"--fail-on={fail_on}", stdin=b"---\n".join(map(dump, secrets)))
    [suite] = ElementTree.fromstring(done.stdout)
    assert [case.get("name") for case in suite] == ["fleet/a <&\\x1b>\u00e9", "fleet/b", "fleet/c"]
    assert [failure.get("type") for failure in suite.iter("failure")] == failures
    assert (suite.get("tests"), suite.get("failures"), done.returncode) == ("3", str(len(failures)), 1)
