"""Credentials in separate keys, lost labels and mangled kubeconfigs, in files, a cluster and the operator."""

import json
import shlex
import time

import pytest

from e2e.local.consumers import client_go_request
from e2e.local.invariants import condition
from e2e.local.manifests import dump, encode, load, secret
from e2e.local.manifests import kubeconfig as kubeconfig_for
from e2e.local.pki import Authority
from e2e.local.wait import wait_for
from tests import fleets
from tests.cases import summary
from tests.command import check, items_of
from tests.samples import EXEC_VERSION, MARKER, authority, certificate_user, jwt, kubeconfig

API = "https://api.example.test:6443"
ARGO_CD = "argocd.argoproj.io/secret-type"
MANGLINGS = {
    "echoed": (lambda text: " ".join(text.split()) + "\n", "joined into one"),
    "echoed-crlf": (lambda text: "\r ".join(map(str.strip, text.splitlines())), "joined into one"),
    "echoed-comment": (lambda text: "# prod " + " ".join(text.split()), "joined into one"),
    "echoed-dashes": (lambda text: "--- " + " ".join(text.split()), "joined into one"),
    "breaks-deleted": (lambda text: text.replace("\n", ""), "joined into one"),
    "escaped": (lambda text: text.replace("\n", r"\n"), r"a literal \n"),
    "escaped-crlf": (lambda text: text.replace("\n", r"\r\n") + "\n", r"a literal \n"),
    "escaped-twice": (lambda text: text.replace("\n", r"\\n"), r"a literal \n"),
    "escaped-json": (lambda text: json.dumps(json.dumps(load(text), indent=2))[1:-1], r"a literal \n"),
    "escaped-quotes": (lambda text: json.dumps(json.dumps(load(text)))[1:-1], "backslash before each quote"),
    "json-string": (json.dumps, "inside quotes"),
    "json-in-a-string": (lambda text: json.dumps(json.dumps(load(text))), "inside quotes"),
    "single-quotes": (lambda text: f"'{text}'", "inside quotes"),
    "heredoc": (lambda text: f"<<EOT\n{text}\nEOT\n", "terraform output -raw"),
}


def cases(at):
    """Returns each Secret with its source and findings. Those with no source must get no report."""
    ca, pair, old = authority().certificate, authority().client(), jwt(exp=1)
    expired_ca = Authority(start=time.time() - 86400, end=time.time() - 60).certificate
    private = Authority("internal")
    app = private.client("app", ())
    tls = {"ca.crt": ca, "tls.crt": pair.certificate, "tls.key": pair.key}
    others_tls = {"ca.crt": private.certificate, "tls.crt": app.certificate, "tls.key": app.key}
    token = {"endpoint": API + "\n", "ca.crt": ca, "token": MARKER}
    plugin = {"Command": "get-token", "apiVersion": EXEC_VERSION, "PluginPolicy": {}}
    tunnel = {"cluster.core.oam.dev/cluster-endpoint-type": "ClusterProxy"}
    add_on = {"apiVersion": "addon.open-cluster-management.io/v1alpha1", "kind": "A", "name": "a", "uid": "1"}
    made = []

    def add(source, findings, name, data, labels=None, type_="Opaque", **metadata):
        made.append(
            (secret(at, name, data, labels=labels or {}, **metadata) | {"type": type_}, source, findings)
        )

    def vela(findings, name, type_, data, labels=None, **metadata):
        add("KubeVela", findings, name, data, {fleets.KUBEVELA: type_} | (labels or {}), **metadata)

    vela("", "vela-pair", "X509Certificate", tls | {"endpoint": API, "token": old})
    vela("CAExpired", "vela-ca", "X509Certificate", tls | {"endpoint": API, "ca.crt": expired_ca})
    vela("KeyMismatch", "vela-key", "X509Certificate", tls | {"endpoint": API, "tls.key": app.key})
    vela("KeyMissing", "vela-wrong-type", "X509Certificate", token)
    vela("Malformed", "vela-unknown-type", "serviceaccounttoken", token)
    vela("", "vela-token", "ServiceAccountToken", {"endpoint": API, "ca": ca, "token": MARKER})
    vela("TokenMalformed", "vela-newline", "ServiceAccountToken", token | {"token": MARKER + "\n"})
    vela("InsecureTransport?", "vela-no-ca", "ServiceAccountToken", {"endpoint": API, "token": MARKER})
    vela("KeyMissing", "vela-no-endpoint", "ServiceAccountToken", {"ca.crt": ca, "token": MARKER})
    vela("Malformed", "vela-no-scheme", "ServiceAccountToken", token | {"endpoint": "192.0.2.1:6443"})
    vela("", "vela-tunnel", "ServiceAccountToken", {"ca.crt": expired_ca, "token": MARKER}, tunnel)
    vela("TokenExpired", "vela-add-on", "ServiceAccountToken", {"token": old}, ownerReferences=[add_on])
    vela("ExecPlugin?", "vela-plugin", "Dynamic", token | {"exec": json.dumps(plugin)})
    vela("Malformed", "vela-bad-plugin", "Dynamic", token | {"exec": "command: a"})

    terraform = {"host": "192.0.2.1", "cluster_ca_certificate": encode(private.certificate), "token": MARKER}
    crossplane = {"endpoint": "https://a.test", "clusterCA": ca, "clientCert": pair.certificate}
    add("SeparateKeys", "", "keys-terraform", terraform | {"client_certificate": "", "client_key": ""})
    add("SeparateKeys", "TokenExpired", "keys-token", token | {"token": old + "\n"})
    add(
        "SeparateKeys",
        "TokenExpired",
        "keys-watched",
        token | {"token": old},
        {"credhealer.io/watch": "true"},
    )
    add("SeparateKeys", "", "keys-subject", tls | {"server": "https://a.test"})
    add("SeparateKeys", "CAExpired", "keys-port", others_tls | {"server": API, "ca.crt": expired_ca})
    add(
        "SeparateKeys",
        "KeyMismatch",
        "keys-crossplane",
        crossplane,
        type_="connection.crossplane.io/v1alpha1",
    )
    add("Kubeconfig", "", "keys-and-kubeconfig", token | {"token": old, "kubeconfig": kubeconfig()})
    add(None, "", "keys-opted-out", token | {"token": old}, {"credhealer.io/watch": "false"})
    add(None, "", "ingress", tls, type_="kubernetes.io/tls")
    add(None, "", "account", {"ca.crt": ca, "token": old, "namespace": at})
    add(None, "", "postgres", tls | {"host": "db.test", "port": "5432", "password": MARKER})
    add(None, "", "mysql", others_tls | {"host": "db.test", "password": MARKER})
    add(None, "", "etcd", tls | {"endpoint": "https://etcd.test:2379"})
    add(None, "", "broker", tls | {"endpoint": "amqps://broker.test"})
    add(None, "", "vault", {"server": "https://vault.test", "ca.crt": private.certificate, "token": old})

    def argo(token):
        config = {"bearerToken": token, "tlsClientConfig": {"caData": encode(ca)}}
        return {"name": "east", "server": API, "config": json.dumps(config)}

    add("ArgoCD", "", "argo-labelled", argo(MARKER), {ARGO_CD: "cluster"})
    add("ArgoCD", "LabelMissing", "argo-lost", argo(MARKER))
    add("ArgoCD", "LabelMissing TokenExpired", "argo-expired", argo(old))
    add("ArgoCD", "LabelMissing", "argo-value", argo(MARKER), {ARGO_CD: "Cluster"})
    add("ArgoCD", "LabelMissing", "argo-generated", argo(MARKER), {"cluster.x-k8s.io/cluster-name": "a"})
    own = {"server": "https://kubernetes.default.svc"}
    add("ArgoCD", "LabelMissing", "argo-key", own, {"argocd.argoproj.io/secret_type": "cluster"})
    add(None, "", "repository", {"url": "https://git.test", "bearerToken": old}, {ARGO_CD: "repository"})
    add(None, "", "settings", {"server": API, "config": json.dumps({"username": "a", "password": MARKER})})

    def kamaji(findings, name, key, age_days, labels, server="https://localhost:6443"):
        labels = {f"kamaji.clastix.io/{label}": value for label, value in labels.items()}
        add("Kamaji", findings, name, {key: kubeconfig(certificate_user(age_days), server)}, labels)

    for part, key in (
        ("scheduler",) * 2,
        ("controller-manager",) * 2,
        ("konnectivity", "konnectivity-server"),
    ):
        kamaji("", f"a-{part}-kubeconfig", f"{key}.conf", 360, {"component": f"{part}-kubeconfig"})
    kamaji("CertificateExpired", "b-scheduler", "scheduler.conf", 366, {"component": "scheduler-kubeconfig"})
    kamaji("", "generated", "value", 360, {"certificate_lifecycle_controller": "kubeconfig"}, API)

    for name, (mangle, _) in MANGLINGS.items():
        add("Kubeconfig", "Malformed", name, {"kube_config": mangle(kubeconfig().decode())})
    add("Kubeconfig", "", "one-line-json", {"kube_config": json.dumps(load(kubeconfig()))})
    add(None, "", "script", {"config": f"cat <<END\n{kubeconfig().decode()}END\n"})
    return made


def judged(items):
    return {
        one["metadata"]["name"]: (one["status"]["source"], summary(one)) for one in items if one.get("status")
    }


def test_check_and_the_operator_agree_on_each_layout_and_pass_over_its_lookalikes(site):
    made = cases(site.namespace)
    expected = {one["metadata"]["name"]: (source, findings) for one, source, findings in made if source}
    for manifest, _, _ in made:
        site.api.create(manifest)
    site.start()
    # In a file, a script that embeds a kubeconfig is taken to be one that the user wants checked.
    dumped = [one for one in site.api.items("Secret", site.namespace) if one["metadata"]["name"] != "script"]
    as_list = json.dumps({"kind": "SecretList", "apiVersion": "v1", "items": dumped}).encode()
    assert judged(items_of(check("-ojson", "-", stdin=as_list))) == expected
    scanned = items_of(check("-ojson", f"--kubeconfig={site.plane.kubeconfig}", "-n", site.namespace))
    assert judged(scanned) == expected
    assert MARKER not in repr(scanned)
    healthy = [one for one in scanned if expected[one["metadata"]["name"]] == ("Kamaji", "")]
    assert [condition(one, "Fresh")["reason"] for one in healthy] == ["OnTime"] * 4

    wait_for(
        lambda: judged(site.api.items("CredentialHealth", site.namespace)) == expected, "the same verdicts"
    )

    command = site.becomes("argo-value", "Ready", "LabelMissing")["message"].partition(" Run: ")[2]
    assert shlex.split(command) == (
        f"kubectl label secret argo-value -n {site.namespace} {ARGO_CD}=cluster --overwrite".split()
    )
    site.patch("Secret", "argo-value", {"metadata": {"labels": {ARGO_CD: "cluster"}}})
    site.becomes("argo-value", "Ready", "Valid")
    site.patch("Secret", "argo-labelled", {"metadata": {"labels": None}})
    site.becomes("argo-labelled", "Ready", "LabelMissing")
    site.write("keys-token", MARKER, "token")
    site.becomes("keys-token", "Ready", "Valid")


def test_client_go_refuses_each_mangled_kubeconfig_and_the_finding_names_the_cause(plane, tmp_path):
    text = kubeconfig_for(plane.server, plane.ca, plane.admin_token).decode()
    forms = {name: mangle(text) for name, (mangle, _) in MANGLINGS.items()}
    forms |= {"whole": text, "one-line-json": json.dumps(load(text))}
    answers = client_go_request([one.encode() for one in forms.values()])
    assert [name for name, answer in zip(forms, answers, strict=True) if answer.get("refused")] == [
        *MANGLINGS
    ]

    for name, form in forms.items():
        (tmp_path / name).write_bytes(form.encode())
        (tmp_path / f"{name}.yaml").write_bytes(dump(secret("a", name, {"kubeconfig": form})))
    done = check("-ojson", *sorted(one.name for one in tmp_path.iterdir()), cwd=tmp_path)
    items = items_of(done)
    assert (len(items), plane.admin_token in done.stdout) == (2 * len(forms), False)
    for health in items:
        said = [one["message"] for one in health["status"]["findings"] if one["reason"] == "Malformed"]
        mangling = MANGLINGS.get(health["metadata"]["name"])
        assert [mangling[1] in one for one in said] == [True] if mangling else said == [], health


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            f"kind: Secret\nstringData:\n  value: {' '.join(kubeconfig().decode().split())}\n",
            "Line 3 is a kube",
        ),
        ("apiVersion: v1\n clusters: []\n", "indentation"),
        (r'{"clusters": 1, "users": [{"name": "a\n b"}]}', "clusters"),
    ],
    ids=["unquoted in a manifest", "misindented", "one line of JSON"],
)
def test_lost_line_breaks_are_told_from_other_faults(text, words):
    [health] = items_of(check("-ojson", "-", stdin=text.encode()))
    message = condition(health, "Ready")["message"]
    assert (words in message, "is a kubeconfig" in message) == (True, "Secret" in text), message


@pytest.mark.parametrize("output", ["table", "json", "junit"])
def test_finding_nothing_fails_only_the_strict_gate(site, output):
    in_cluster = (f"--kubeconfig={site.plane.kubeconfig}", "-n", site.namespace)
    unrelated = dump(secret("a", "database", {"password": MARKER}))
    for place in (in_cluster, ("-",)):
        strict = check(*place, "-o", output, "--fail-on=warning", stdin=unrelated)
        assert (strict.returncode, "nothing was checked" in strict.stderr) == (1, True)
        assert ("nothing was checked" in strict.stdout) == (output != "table")
    assert check("-", "-o", output, stdin=unrelated).returncode == 0
