"""Verdicts, held against client-go's requests to a real API server."""

import base64
import json
import time

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID as Usage

from credhealer.core.findings.in_context import findings
from e2e.local import manifests
from e2e.local.consumers import client_go_request
from e2e.local.eks import eks_token
from e2e.local.pki import DAY, Authority, key_pem
from e2e.local.process import Process, free_port
from e2e.tools import tool
from tests.command import found_in
from tests.samples import auth_provider_user, base64url, exec_user

WORKS, FAILS = True, False


@pytest.fixture
def kubectl_proxy(plane, tmp_path):
    port = free_port()
    command = [tool("kubectl"), f"--kubeconfig={plane.kubeconfig}", "proxy", f"--port={port}"]
    with Process(command, tmp_path / "proxy.log") as running:
        running.wait_for(lambda: "Starting to serve" in running.log, "it listened")
        yield f"127.0.0.1:{port}"


def signed_again(plane, **changes):
    """Returns a ServiceAccount's token with those claims changed, signed with the API server's own key."""
    header, claims, _ = plane.account("default", "signed-again").token.split(".")
    claims = json.loads(base64.urlsafe_b64decode(claims + "==")) | changes
    text = f"{header}.{base64url(json.dumps(claims))}"
    key = load_pem_private_key((plane.folder / "accounts.key").read_bytes(), None)
    halves = decode_dss_signature(key.sign(text.encode(), ec.ECDSA(hashes.SHA256())))
    signature = base64.urlsafe_b64encode(b"".join(half.to_bytes(32) for half in halves))
    return f"{text}.{signature.decode().rstrip('=')}"


def cases(plane, proxy, folder):
    """Each with its findings, Warnings with a question mark, and what becomes of its request."""
    now, good, dead = time.time(), {"token": plane.admin_token}, {"token": eks_token(-60)}
    (folder / "token").write_text(plane.admin_token)
    (folder / "wrong").write_text("wrong")

    def config(user=good, server=plane.server, ca=plane.ca, **cluster):
        return manifests.kubeconfig(
            server, ca, user, cluster={k.replace("_", "-"): v for k, v in cluster.items()}
        )

    def certificate(**settings):
        return manifests.certificate_user(plane.authority.client(**settings))

    def odd(*options, **settings):
        return manifests.certificate_user(plane.authority.odd_client(*options, **settings))

    def plugin(version, **fields):
        version = f"client.authentication.k8s.io/{version}"
        answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": good})
        return exec_user("echo", answer, apiVersion=version, **fields)

    old, bare = certificate(start=1, end=now - DAY), plane.server.removeprefix("https://")
    servers = certificate(usages=[Usage.SERVER_AUTH])
    return {
        "a token": (config(), "", WORKS),
        "a token with a blank after it": (config({"token": f"{plane.admin_token} "}), "", WORKS),
        "a token with a line break": (config({"token": f"{plane.admin_token}\n"}), "TokenMalformed", FAILS),
        "a token with Bearer": (config({"token": f"Bearer {plane.admin_token}"}), "TokenMalformed", FAILS),
        "an expired token": (config(dead), "TokenExpired", FAILS),
        "no credential": (config({}), "NoCredentials", FAILS),
        "a password": (config({"username": "admin", "password": "a"}), "BasicAuth?", FAILS),
        "a password with no name": (config({"password": "a"}), "NoCredentials", FAILS),
        "a password and a token": (config(good | {"username": "a"}), "Malformed", FAILS),
        "a password and a certificate": (
            config(certificate() | {"username": "a", "password": "a"}),
            "",
            WORKS,
        ),
        "a certificate": (config(certificate()), "", WORKS),
        "one with no usages": (config(certificate(usages=[])), "", WORKS),
        "one for any usage": (config(certificate(usages=[Usage.ANY_EXTENDED_KEY_USAGE])), "", WORKS),
        "one for servers": (config(servers), "CertificateUnusable", FAILS),
        "one for servers, and a token": (config(servers | good), "CertificateUnusable?", WORKS),
        "one for servers, and an expired token": (
            config(servers | dead),
            "TokenExpired CertificateUnusable?",
            FAILS,
        ),
        "one with no common name": (config(certificate(user="")), "CertificateUnusable", FAILS),
        "one from openssl": (config(odd("-sha256")), "", WORKS),
        "one signed with SHA-1": (config(odd("-sha1")), "CertificateUnusable", FAILS),
        "one signed with SHA-1, and a token": (config(odd("-sha1") | good), "CertificateUnusable?", WORKS),
        "one with a key of 1,024 bits": (config(odd(key_bits=1024)), "", WORKS),
        "one with a key of 768 bits": (config(odd(key_bits=768)), "CertificateUnusable", FAILS),
        "one with a negative serial": (config(odd("-set_serial", "-7")), "CertificateUnusable", FAILS),
        "the same, and a token": (config(odd("-set_serial", "-7") | good), "CertificateUnusable", FAILS),
        "a JWT": (config({"token": signed_again(plane, nbf=now - 5)}), "", WORKS),
        "a JWT before its nbf": (
            config({"token": signed_again(plane, nbf=now + 900)}),
            "TokenNotYetValid",
            FAILS,
        ),
        "one that has ended": (config(old), "CertificateExpired", FAILS),
        "one that has ended, and a token": (config(old | good), "CertificateExpired?", WORKS),
        "one that has ended, and an expired token": (config(old | dead), "CertificateExpired", FAILS),
        "one yet to begin": (config(certificate(start=now + DAY)), "CertificateNotYetValid", FAILS),
        "one beside an expired token": (config(certificate() | dead), "TokenExpired?", WORKS),
        "one beside a placeholder": (config(certificate() | {"token": "REDACTED"}), "TokenMalformed?", WORKS),
        "one beside a line break": (config(certificate() | {"token": "a\n"}), "TokenMalformed", FAILS),
        "one with another's key": (
            config(certificate() | {"client-key-data": manifests.encode(key_pem())}),
            "KeyMismatch",
            FAILS,
        ),
        "a key that no certificate needs": (
            config(good | {"client-key-data": "eA==", "client-key": "/no"}),
            "",
            WORKS,
        ),
        "a plugin": (config(plugin("v1beta1")), "ExecPlugin?", WORKS),
        "a plugin of v1": (config(plugin("v1", interactiveMode="Never")), "ExecPlugin?", WORKS),
        "a plugin of v1 with no mode": (config(plugin("v1")), "Malformed ExecPlugin?", FAILS),
        "a plugin of v1alpha1": (config(plugin("v1alpha1")), "Malformed ExecPlugin?", FAILS),
        "the same beside a token": (config(plugin("v1alpha1") | good), "Malformed ExecPlugin?", FAILS),
        "a removed auth-provider": (config(auth_provider_user("gcp")), "AuthProvider", FAILS),
        "a tokenFile": (config({"tokenFile": str(folder / "token")}), "FileReference?", WORKS),
        "an absent one beside a token": (config(good | {"tokenFile": "/no"}), "FileReference?", WORKS),
        "a wrong one beside a token": (
            config(good | {"tokenFile": str(folder / "wrong")}),
            "FileReference?",
            FAILS,
        ),
        "groups with no user to act as": (config(good | {"as-groups": ["a"]}), "Malformed", FAILS),
        "no CA": (config(ca=None), "CAMissing?", FAILS),
        "a CA that is no PEM": (config(ca=b"text"), "Malformed", FAILS),
        "a CA beside an old one": (
            config(ca=Authority(start=1, end=now - DAY).certificate + plane.ca),
            "",
            WORKS,
        ),
        "no verification": (config(ca=None, insecure_skip_tls_verify=True), "InsecureTransport?", WORKS),
        "the same beside a CA": (
            config(insecure_skip_tls_verify=True),
            "Malformed InsecureTransport?",
            FAILS,
        ),
        "no scheme, and a CA": (config(server=bare), "InsecureTransport", FAILS),
        "no scheme, and no verification": (
            config(server=bare, ca=None, insecure_skip_tls_verify=True),
            "InsecureTransport",
            FAILS,
        ),
        "a scheme in capitals": (config(server=f"HTTPS://{bare}"), "", WORKS),
        "http to a TLS server": (config(server=f"http://{bare}"), "InsecureTransport?", FAILS),
        "kubectl proxy": (config({}, f"http://{proxy}", None), "", WORKS),
        "kubectl proxy with no scheme": (config({}, proxy, None), "", WORKS),
        "what plain HTTP ignores": (
            config(old | dead | plugin("v1alpha1"), f"http://{proxy}", b"text"),
            "InsecureTransport?",
            WORKS,
        ),
        "what it still refuses": (
            config(good | {"username": "a"}, f"http://{proxy}", None),
            "Malformed InsecureTransport?",
            FAILS,
        ),
    }


def test_an_error_always_fails_and_whatever_fails_has_a_finding(plane, kubectl_proxy, tmp_path):
    def summary(raw):
        [found] = found_in(raw)
        said = [one for one in findings(found.subject, time.time()) if one.reason != "LoopbackServer"]
        return " ".join(one.reason + "?" * (one.severity == "Warning") for one in said)

    made = cases(plane, kubectl_proxy, tmp_path)
    answers = client_go_request([raw for raw, _, _ in made.values()])
    seen = {name: (summary(made[name][0]), not answer) for name, answer in zip(made, answers, strict=True)}

    assert seen == {name: case[1:] for name, case in made.items()}
    errors = {name for name, (said, _) in seen.items() if any(word[-1] != "?" for word in said.split())}
    assert [name for name, (said, works) in seen.items() if (name in errors if works else not said)] == []
