"""Each finding, for each way to earn it, and its absence for every healthy producer."""

import shlex
import time

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed448

from credhealer.core.classify import classify
from credhealer.core.facts import ChangeType, Subject
from credhealer.core.findings.in_context import findings, next_change
from credhealer.core.subjects.cluster import cluster_facts
from credhealer.core.subjects.credential import read_kubeconfig
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import secret_facts
from e2e.local import manifests
from e2e.local.consumers import client_go_validate
from e2e.local.eks import eks_token
from e2e.local.manifests import encode
from e2e.local.pki import DAY, YEAR, Authority, key_pem
from tests import samples
from tests.samples import (
    LINK,
    MARKER,
    SERVER,
    auth_provider_user,
    certificate_user,
    exec_user,
    jwt,
    kubeconfig,
)


def in_secret(raw, cluster=None, **settings):
    manifest = manifests.cluster_secret("fleet", "prod", raw, uid="1")
    facts = cluster and cluster_facts(cluster)
    return Subject(
        "fleet", "prod-kubeconfig", secret_facts(manifest), facts, inspect_secret(manifest)[0], **settings
    )


def in_file(raw):
    return Subject("", "config", None, None, read_kubeconfig(raw)[0])


def summary(subject, now=None):
    """Errors by their reason, and Warnings with a question mark."""
    found = findings(subject, now or time.time())
    return " ".join(finding.reason + "?" * (finding.severity == "Warning") for finding in found)


def with_key(pem):
    return kubeconfig(certificate_user() | {"client-key-data": encode(pem)})


def pkcs8(key, encryption=None):
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    return key.private_bytes(*form, encryption or serialization.NoEncryption())


def rewritten_key(encryption=None):
    pair = samples.authority().client()
    key = pkcs8(serialization.load_pem_private_key(pair.key, None), encryption)
    return kubeconfig(manifests.certificate_user((pair.certificate + samples.authority().certificate, key)))


def expired_authority():
    return Authority(start=time.time() - 2 * YEAR, end=time.time() - DAY).certificate


def kubelogin(*args, **fields):
    return kubeconfig(exec_user("kubelogin", "get-token", "--client-secret", MARKER, *args, **fields))


HEALTHY = {
    "EKS": (lambda: kubeconfig(eks_token()), "EKSToken"),
    "EKS, linked": (lambda: kubeconfig({"token": eks_token(), "tokenFile": LINK}), "EKSToken"),
    "an opaque token, with no CA": (lambda: kubeconfig(MARKER, ca=None), "OpaqueToken"),
    "OKE": (lambda: kubeconfig(samples.oke_token(time.time())), "OKEToken"),
    "Entra": (lambda: kubeconfig(jwt(exp=time.time() + 3600)), "JWT"),
    "Entra beside a certificate": (
        lambda: kubeconfig(certificate_user() | {"token": jwt(exp=time.time() + 3600)}),
        "JWT",
    ),
    "an AKS local account": (lambda: kubeconfig(certificate_user() | {"token": MARKER}), "ClientCertificate"),
    "kubeadm": (lambda: kubeconfig(certificate_user()), "ClientCertificate"),
    "a chain and a PKCS 8 key": (rewritten_key, "ClientCertificate"),
    "Rancher": (lambda: kubeconfig(server="https://rancher.example.test/k8s/clusters/c-1"), "OpaqueToken"),
    "a CA being replaced": (
        lambda: kubeconfig(ca=expired_authority() + samples.authority().certificate),
        "OpaqueToken",
    ),
    "loopback beyond a proxy": (
        lambda: kubeconfig(server="https://127.0.0.1", proxy_url="socks5://bastion.test"),
        "OpaqueToken",
    ),
}


@pytest.mark.parametrize("producer", HEALTHY)
def test_a_healthy_kubeconfig_has_no_finding(producer):
    build, auth_type = HEALTHY[producer]
    subject = in_secret(build())
    assert (summary(subject), subject.inspection.credential.auth_type) == ("", auth_type)
    assert MARKER not in repr(subject)


FAULTY = {
    "no server": (lambda: kubeconfig(server=""), "Malformed"),
    "a server with an escape sequence": (lambda: kubeconfig(server="https://a\x1b[2J"), "Malformed"),
    "a proxy of no known scheme": (lambda: kubeconfig(proxy_url=f"ftp://u:{MARKER}@p"), "Malformed"),
    "kubectl's DATA+OMITTED": (lambda: kubeconfig(certificate_authority_data="DATA+OMITTED"), "Malformed"),
    "a CA and no verification": (
        lambda: kubeconfig(insecure_skip_tls_verify=True),
        "Malformed InsecureTransport?",
    ),
    "a token and a password": (lambda: kubeconfig({"token": MARKER, "password": MARKER}), "Malformed"),
    "a key that is not one": (lambda: with_key(MARKER), "Malformed"),
    "a key that Go cannot use": (lambda: with_key(pkcs8(ed448.Ed448PrivateKey.generate())), "Malformed"),
    "a key with a passphrase": (
        lambda: rewritten_key(serialization.BestAvailableEncryption(b"x")),
        "Malformed",
    ),
    "UTF-16 with its mark": (lambda: kubeconfig().decode().encode("utf-16"), "Malformed?"),
    "an unlisted user": (
        lambda: kubeconfig().replace(b"- name: test-admin\n", b"- name: x\n"),
        "ContextMissing",
    ),
    "an empty user": (lambda: kubeconfig({}), "NoCredentials"),
    "a token under the wrong case": (lambda: kubeconfig({"Token": MARKER}), "NoCredentials"),
    "a token with a line break": (lambda: kubeconfig(MARKER + "\n"), "TokenMalformed"),
    "an old EKS token": (lambda: kubeconfig(eks_token(-1)), "TokenExpired"),
    "an old certificate": (lambda: kubeconfig(certificate_user(age_days=366)), "CertificateExpired"),
    "a future certificate": (lambda: kubeconfig(certificate_user(age_days=-1)), "CertificateNotYetValid"),
    "another's key": (lambda: with_key(key_pem()), "KeyMismatch"),
    "no key": (lambda: with_key(b""), "KeyMismatch"),
    "an old CA and certificate": (
        lambda: kubeconfig(certificate_user(age_days=366), ca=expired_authority()),
        "CertificateExpired CAExpired",
    ),
    "minikube's files": (
        lambda: kubeconfig({"client-certificate": MARKER, "client-key": MARKER}),
        "FileReference",
    ),
    "another's tokenFile": (lambda: kubeconfig({"token": MARKER, "tokenFile": MARKER}), "FileReference?"),
    "only a tokenFile": (lambda: kubeconfig({"tokenFile": MARKER}), "FileReference"),
    "a password": (lambda: kubeconfig({"username": "admin", "password": MARKER}), "BasicAuth?"),
    "a token from the future": (lambda: kubeconfig(jwt(nbf=time.time() + 900)), "TokenNotYetValid"),
    "an unknown plugin": (lambda: kubeconfig(exec_user(MARKER, MARKER)), "ExecPlugin"),
    "a plugin that insists on a terminal": (
        lambda: kubeconfig(exec_user("x", interactiveMode="Always")),
        "InteractiveLogin ExecPlugin",
    ),
    "kubelogin by default": (kubelogin, "InteractiveLogin ExecPlugin"),
    "kubelogin in a browser": (lambda: kubelogin("--login=interactive"), "InteractiveLogin ExecPlugin"),
    "kubelogin as a principal": (lambda: kubelogin("-l", "spn"), "ExecPlugin"),
    "kubelogin set by a variable": (
        lambda: kubelogin(env=[{"name": "AAD_LOGIN_METHOD", "value": "msi"}]),
        "ExecPlugin",
    ),
    "OIDC in a browser": (
        lambda: kubelogin("--oidc-issuer-url=https://i.test"),
        "InteractiveLogin ExecPlugin",
    ),
    "OIDC as a client": (
        lambda: kubelogin("--oidc-issuer-url=https://i.test", "--grant-type=client-credentials"),
        "ExecPlugin",
    ),
    "azure with a token": (
        lambda: kubeconfig(auth_provider_user("azure", access_token=MARKER)),
        "AuthProvider",
    ),
    "gcp": (lambda: kubeconfig(auth_provider_user("gcp")), "AuthProvider"),
    "plain HTTP": (lambda: kubeconfig(server="http://api.example.test"), "InsecureTransport?"),
    "no scheme": (lambda: kubeconfig(server="api.example.test:6443"), "InsecureTransport"),
    "no verification": (lambda: kubeconfig(ca=None, insecure_skip_tls_verify=True), "InsecureTransport?"),
    "a proxy on loopback": (lambda: kubeconfig(proxy_url="socks5://localhost:1080"), "LoopbackServer"),
    "a workstation's name": (lambda: kubeconfig(server="https://host.docker.internal"), "LoopbackServer?"),
}


@pytest.mark.parametrize("fault", FAULTY)
def test_a_fault_earns_its_findings_and_no_others(fault):
    build, expected = FAULTY[fault]
    subject = in_secret(build())
    assert summary(subject) == expected
    assert MARKER not in repr(findings(subject, time.time()))


@pytest.mark.parametrize(
    "host", ["localhost.", "LOCALHOST", "a.localhost", "127.8.9.1", "0.0.0.0", "[::1]", "[::ffff:127.0.0.1]"]
)
def test_loopback_is_an_error_only_for_a_controller_that_runs_elsewhere(host):
    raw = kubeconfig(server=f"https://{host}:6443")
    subjects = [in_secret(raw), in_secret(raw, management_on_loopback=True), in_file(raw)]
    assert [summary(subject) for subject in subjects] == [
        "LoopbackServer",
        "LoopbackServer?",
        "LoopbackServer?",
    ]


def test_a_plain_file_may_use_plugins_and_files_and_lets_kubectl_renew_a_cached_token():
    user = auth_provider_user("oidc", id_token=jwt(exp=1), refresh_token=MARKER)
    raw = kubeconfig(user, ca=None, certificate_authority="ca.pem")
    assert summary(in_secret(raw)) == "AuthProvider FileReference TokenExpired"
    assert summary(in_file(raw)) == "AuthProvider? FileReference? TokenExpired?"


@pytest.mark.parametrize(
    "server",
    [
        f"https://u:{MARKER}@api.example.test/a?token={MARKER}#{MARKER}",
        f"https://u:1/{MARKER}@api.example.test",
        f"https://u:{MARKER}",
    ],
)
def test_a_password_in_the_servers_url_is_kept_nowhere(server):
    subject = in_secret(kubeconfig(server=server), manifests.cluster("fleet", "prod", SERVER))
    assert MARKER not in repr([subject, findings(subject, time.time())])


def test_the_findings_change_exactly_when_next_change_says():
    user = certificate_user(age_days=-1)
    subject, now, seen = in_secret(kubeconfig(user)), time.time(), []
    while moment := next_change(subject, now):
        assert findings(subject, moment - 0.001) == findings(subject, now)
        now = moment
        seen.append(summary(subject, now))
    assert seen == [
        "",
        "CertificateExpired",
        "CertificateExpired CAExpiresSoon?",
        "CertificateExpired CAExpired",
    ]


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({}, "SecretMissing"),
        ({"provisioned": False}, ""),
        ({"paused": True}, ""),
        ({"deletionTimestamp": "2026-01-01T00:00:00Z"}, ""),
    ],
)
def test_a_missing_secret_is_a_fault_only_in_a_running_cluster(state, expected):
    cluster = cluster_facts(manifests.cluster("fleet", "prod", **state))
    assert summary(Subject("fleet", "prod-kubeconfig", None, cluster, None)) == expected


def test_the_command_that_mends_a_label_keeps_a_strange_name_as_one_word():
    name = "a; rm $(x)"
    subject = in_secret(kubeconfig(), manifests.cluster("fleet", name))
    [finding] = findings(subject, time.time())
    words = shlex.split(finding.message.partition("Run: ")[2])
    assert words[-2:] == [f"cluster.x-k8s.io/cluster-name={name}", "--overwrite"]


def test_the_same_endpoint_in_another_spelling_is_no_mismatch():
    cluster = manifests.cluster("fleet", "prod", "https://api.example.test:443")
    assert summary(in_secret(kubeconfig(server="https://API.example.test./"), cluster)) == ""
    assert (
        summary(in_secret(kubeconfig(server="https://api.example.test:444"), cluster)) == "EndpointMismatch?"
    )


def prints(raw, uid="1"):
    return read_kubeconfig(raw, uid)[0].credential.fingerprints


def test_a_password_cannot_be_guessed_from_fingerprints_without_the_secrets_uid():
    raw = kubeconfig({"username": "a", "password": "weak"}, proxy_url="http://u:weak@proxy.test")
    guess, wrong_guess = prints(raw, uid=""), prints(raw.replace(b"weak", b"else"), uid="")
    assert set(prints(raw)) & set(guess) == set(prints(raw)) & set(wrong_guess)


def test_a_secret_that_was_moved_has_not_rotated_but_may_have_a_new_server():
    assert classify(prints(kubeconfig("a")), prints(kubeconfig("b"), "2")) is None
    assert (
        classify(prints(kubeconfig()), prints(kubeconfig(server="https://b.test"), "2"))
        is ChangeType.ENDPOINT
    )


def test_losing_the_token_is_not_a_rotation():
    assert classify(prints(kubeconfig()), prints(kubeconfig({}))) is ChangeType.IDENTITY


def test_client_go_builds_a_client_exactly_when_no_finding_says_that_it_cannot():
    built = {name: build() for name, (build, _) in (HEALTHY | FAULTY).items()}
    reasons = {name: set(summary(in_secret(raw)).split()) for name, raw in built.items()}
    # What becomes of files and auth-providers depends on the machine and on the program.
    names = [name for name in built if not reasons[name] & {"FileReference", "AuthProvider"}]
    answers = dict(zip(names, client_go_validate([built[name] for name in names]), strict=True))
    refused = {name for name in names if "refused" in answers[name]}
    assert refused == {name for name in names if reasons[name] & {"Malformed", "KeyMismatch"}}
