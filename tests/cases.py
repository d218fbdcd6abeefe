"""Faults that users have reported, as manifests, with the verdict that `check` and the operator both owe."""

import base64
import subprocess
import time
from typing import NamedTuple

from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.invariants import condition
from e2e.local.pki import key_pem
from e2e.tools import tool
from tests import samples
from tests.samples import MARKER, SERVER, auth_provider_user, certificate_user, exec_user, jwt, kubeconfig

# The public half of an age key whose private half was thrown away: nothing here is ever decrypted.
AGE_RECIPIENT = "age1t6cvw398ue62m7ce56ces5yfugsz9jeq48f4ucgl86zery0wa4fs5w9zpd"
ID_TOKEN_END = "2099-01-01T00:00:00Z"


class Case(NamedTuple):
    """`findings` has Errors by their reason and Warnings with a question mark. `words` are in its status."""

    secret: dict | None
    cluster: dict | None
    findings: str = ""
    words: tuple[str, ...] = ()
    fresh: str | None = None


def sops(text, *flags, form="yaml"):
    command = [tool("sops"), "encrypt", f"--age={AGE_RECIPIENT}", f"--input-type={form}", *flags]
    command += [f"--output-type={'json' if form == 'binary' else form}", "--filename-override=input"]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, check=True).stdout


def owned_by(kind, name):
    owner = {"apiVersion": "controlplane.cluster.x-k8s.io/v1beta2", "kind": kind, "name": name, "uid": "1"}
    return {"ownerReferences": [owner | {"controller": True}]}


def cases(namespace, management_on_loopback):
    """By the name of the Secret."""
    made = {}

    def add(name, value, findings="", *words, fresh=None, server=SERVER, paused=False, **metadata):
        secret = None if value is None else manifests.cluster_secret(namespace, name, value, **metadata)
        cluster = manifests.cluster(namespace, name, server, paused=paused)
        made[f"{name}-kubeconfig"] = Case(secret, cluster, findings, words, fresh)
        return made[f"{name}-kubeconfig"]

    def token(lifetime=900):
        return kubeconfig(eks_token(lifetime, MARKER))

    add("healthy", token(), fresh="OnTime")
    azure = auth_provider_user("azure", apiserver_id=MARKER, config_mode="1")
    add("aks", kubeconfig(azure), "InteractiveLogin AuthProvider", "needs a person")
    device_code = exec_user("kubelogin", "get-token", "--login", "devicecode", "--server-id", MARKER)
    add("kubelogin", kubeconfig(device_code), "InteractiveLogin ExecPlugin")
    loopback = "LoopbackServer?" if management_on_loopback else "LoopbackServer"
    for name, server in (
        ("docker", "https://kubernetes.docker.internal:6443"),
        ("kind", "https://127.0.0.1:1"),
    ):
        add(name, kubeconfig(server=server), loopback, "pod itself", server=server)
    aws = exec_user("aws", "eks", "get-token", env=[{"name": "AWS_SECRET_ACCESS_KEY", "value": MARKER}])
    add("aws-exec", kubeconfig(aws), "ExecPlugin", "Flux drops it", "Cluster API 1.14 rejects it")
    oidc = auth_provider_user("oidc", id_token=jwt(exp=4_070_908_800), client_secret=MARKER)
    add(
        "ibm",
        kubeconfig(oidc, ca=None, certificate_authority="ca.pem"),
        "AuthProvider FileReference",
        ID_TOKEN_END,
    )

    sealed = manifests.dump({"stringData": {"value": token().decode()}})
    add("sops-value", manifests.load(sops(sealed))["stringData"]["value"], "Encrypted", "SOPS")
    add("sops-file", sops(token()), "Encrypted")
    add("sops-binary", sops(token(), form="binary"), "Encrypted")
    add("sops-token-only", sops(token(), "--encrypted-regex=^token$"), "Encrypted")

    old_certificate = kubeconfig(certificate_user(age_days=270))
    add(
        "talos",
        old_certificate,
        "",
        "TalosControlPlane/cp",
        fresh="RenewalOverdue",
        **owned_by("TalosControlPlane", "cp"),
    )
    add("kubeadm", kubeconfig(certificate_user(age_days=150)), fresh="OnTime")
    eks_owner = owned_by("AWSManagedControlPlane", "eks")
    add("stalled", token(175), "", "AWSManagedControlPlane/eks", fresh="RotationOverdue", **eks_owner)
    add("paused", token(175), "", "unpause", fresh="Paused", paused=True, **eks_owner)
    add(
        "expired",
        token(-60),
        "TokenExpired",
        "AWSManagedControlPlane/eks",
        fresh="RotationOverdue",
        **eks_owner,
    )

    mend = (
        f"kubectl label secret unlabelled-kubeconfig -n {namespace} cluster.x-k8s.io/cluster-name=unlabelled"
    )
    add("unlabelled", token(), "MissingClusterLabel", mend).secret["metadata"]["labels"] = {}
    add("wrong-key", {"kubeconfig": token()}, "KeyMissing", "it has `kubeconfig`")
    add("twice", base64.b64encode(token()), "DoubleEncoded")
    add("moved", token(), "EndpointMismatch?", "elsewhere.test:443", server="https://elsewhere.test")
    add("scheme", token()).cluster["spec"]["controlPlaneEndpoint"]["host"] = "https://api.example.test"
    add("missing", None, "SecretMissing", "AWSManagedControlPlane/missing-control-plane")

    add("empty", b"", "Malformed", "is empty")
    add("binary", bytes(range(256)), "Malformed", "binary data")
    add("tab", token().replace(b"    token", b"\ttoken"), "Malformed", "has a tab")
    add("huge", token().ljust(300_000), "TooLarge")
    add("no-context", token().replace(b"current-context", b"context"), "ContextMissing")
    add("anonymous", kubeconfig({}), "NoCredentials")
    add("cut", kubeconfig(f"k8s-aws-v1.{MARKER}"), "TokenMalformed")
    add("old", kubeconfig(certificate_user(age_days=400)), "CertificateExpired")
    add("early", kubeconfig(certificate_user(age_days=-2)), "CertificateNotYetValid")
    add(
        "mixed",
        kubeconfig(certificate_user() | {"client-key-data": manifests.encode(key_pem())}),
        "KeyMismatch",
    )
    ended = samples.authority().server("a.test", start=1, end=time.time() - 60).certificate
    add("old-ca", kubeconfig(ca=ended), "CAExpired")
    add("insecure", kubeconfig(ca=None, insecure_skip_tls_verify=True), "InsecureTransport?")

    add(
        "no-scheme",
        kubeconfig(server="192.0.2.10:6443"),
        "InsecureTransport",
        "Start it with https://",
        server=None,
    )
    add("password", kubeconfig({"username": "admin", "password": MARKER}), "BasicAuth?", "since 1.19")
    old_plugin = exec_user("aws", apiVersion="client.authentication.k8s.io/v1alpha1")
    add(
        "v1alpha1",
        kubeconfig(old_plugin),
        "Malformed ExecPlugin",
        "Change it to client.authentication.k8s.io/v1beta1",
    )
    servers = manifests.certificate_user(samples.authority().server("a.test"))
    add("servers", kubeconfig(servers), "CertificateUnusable", "clientAuth")
    add("new-ca", token(), "CAMismatch?", "new-ca-ca")
    mistyped = manifests.cluster_secret(
        namespace, "mistyped", token(), labels={manifests.CLUSTER_LABEL: "Mistyped"}
    )
    made["mistyped-kubeconfig"] = Case(
        mistyped, None, "MissingClusterLabel", ("cluster-name=mistyped --overwrite",)
    )

    watched = {"credhealer.io/watch": "true"}
    made["crossplane"] = Case(
        manifests.secret(namespace, "crossplane", {"kubeconfig": token()}, labels=watched), None
    )
    return made


def bystanders(namespace):
    """Secrets that carry a Cluster's label, and are not its kubeconfig."""
    contents = {
        "healthy-user-kubeconfig": {"value": kubeconfig(exec_user("aws-iam-authenticator", "token"))},
        "healthy-ca": {"tls.crt": samples.authority().certificate, "tls.key": key_pem()},
        "healthy-md-0-abcde": {"value": f"#cloud-config\ntoken: {MARKER}", "format": "cloud-config"},
    }
    return [
        manifests.cluster_secret(namespace, "healthy", data)
        | {"metadata": {"namespace": namespace, "name": name, "labels": {manifests.CLUSTER_LABEL: "healthy"}}}
        for name, data in contents.items()
    ]


def objects_of(made, namespace):
    replaced = {"tls.crt": samples.authority().server("another.test").certificate, "tls.key": MARKER}
    new_ca = manifests.secret(namespace, "new-ca-ca", replaced, labels={manifests.CLUSTER_LABEL: "new-ca"})
    own = [part for case in made.values() for part in (case.secret, case.cluster) if part]
    return [*own, new_ca, *bystanders(namespace)]


def summary(health):
    found = health["status"]["findings"]
    return " ".join(finding["reason"] + "?" * (finding["severity"] == "Warning") for finding in found)


def assert_verdicts(made, items):
    by_name = {health["metadata"]["name"]: health for health in items}
    assert {name: summary(health) for name, health in by_name.items()} == {
        name: case.findings for name, case in made.items()
    }
    for name, case in made.items():
        assert case.fresh in (None, condition(by_name[name], "Fresh")["reason"]), name
        assert [words for words in case.words if words not in repr(by_name[name]["status"])] == [], name
    assert MARKER not in repr(items)
