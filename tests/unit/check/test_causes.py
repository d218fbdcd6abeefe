"""Causes that come from other projects' source and documentation, each beside a healthy twin."""

import json

import pytest

from e2e.local.invariants import condition
from e2e.local.manifests import cluster_secret, control_plane_owner, flux_object, secret
from tests import fleets
from tests.cases import summary
from tests.command import check, items_of
from tests.samples import MARKER, authority, jwt, kubeconfig


def checked(*objects):
    done = check("-ojson", "-", stdin=json.dumps({"kind": "List", "items": objects}).encode())
    assert MARKER not in done.stdout + done.stderr
    return done.returncode, {one["metadata"]["name"]: one for one in items_of(done)}


def argo(name, config):
    return fleets.argo_cd("a", name, config, f"https://{name}.example.test")


def findings_by_token(tokens):
    _, healths = checked(*(argo(f"c{n}", {"bearerToken": token}) for n, token in enumerate(tokens)))
    return {token: summary(healths[f"c{n}"]) for n, token in enumerate(tokens)}


def test_a_persons_token_is_warned_of_and_a_machines_is_not():
    prefixes = "sha256~ kubeconfig-u-62cf: kubeconfig-user-x7k2pq9v4m: ext/token-b8n2w: token-b8n2w: ya29."
    persons = [f"{prefix}{MARKER}" for prefix in f"{prefixes} dop_v1_ pat:12: ci:12:".split()]
    machines = [f"{prefix}{MARKER}" for prefix in ("u-62cf:", "token-", "kubeconfig-", "abcdef.", "pat-")]
    expected = dict.fromkeys(persons, "LoginToken?") | dict.fromkeys(machines, "")
    assert findings_by_token(list(expected)) == expected


def test_a_google_token_that_a_controller_replaces_is_no_fault():
    value, owner = kubeconfig(f"ya29.{MARKER}"), control_plane_owner("gke", "GCPManagedControlPlane")
    _, healths = checked(
        cluster_secret("a", "gke", value, ownerReferences=[owner]),
        fleets.crossplane("a", "composed", {"kubeconfig": value}),
        secret("a", "pasted", {"kubeconfig": value}),
    )
    said = {name: summary(health) for name, health in healths.items()}
    assert said == {"gke-kubeconfig": "", "composed": "", "pasted": "LoginToken?"}


def test_what_a_script_wrote_by_mistake_is_no_token():
    sound = jwt(sub="a")
    words = "null NULL None nil undefined false <nil> bnVsbA== *** ****** xxxx [MASKED] [REDACTED] $TOKEN"
    mistakes = [
        *words.split(),
        "<no value>",
        "(sensitive value)",
        "$token",
        "__TOKEN__",
        "changeme",
        "{}",
        "\ufffd\ufffde",
    ]
    mistakes += [f'"{sound}"', f"b'{sound}'", f"{sound}%", f"{sound}\\n"]
    tokens = [sound, "nullable", "none-of-it", "x1", "a*b", "$2a$10$abc"]
    expected = dict.fromkeys(mistakes, "TokenMalformed") | dict.fromkeys(tokens, "")
    assert findings_by_token(list(expected)) == expected


@pytest.mark.parametrize(
    ("token", "reason", "says"),
    [("null", "TokenMalformed", "a script writes"), ("***", "Malformed", "masked")],
)
def test_such_a_mistake_is_named_even_without_quotes(token, reason, says):
    [health] = items_of(check("-ojson", "-", stdin=kubeconfig().replace(MARKER.encode(), token.encode())))
    assert (summary(health), says in condition(health, "Ready")["message"]) == (reason, True)


def test_a_server_that_a_script_wrote_by_mistake_is_an_error():
    servers = {"bare": "null", "url": "https://None:6443", "sound": "https://null.example.test"}
    _, healths = checked(
        *(fleets.argo_cd("a", name, {"bearerToken": MARKER}, one) for name, one in servers.items())
    )
    reasons = {name: condition(health, "Ready")["reason"] for name, health in healths.items()}
    assert reasons == {"bare": "Malformed", "url": "Malformed", "sound": "Valid"}


def test_a_plugin_that_argo_cds_image_lacks_is_warned_of():
    expected = dict.fromkeys(("aws", "/usr/local/bin/kubelogin", "gcloud", f"/opt/{MARKER}"), "ExecPlugin?")
    expected |= dict.fromkeys(("argocd-k8s-auth", "/usr/local/bin/argocd-k8s-auth", "sh", "/bin/cat"), "")
    plugin = {"apiVersion": "client.authentication.k8s.io/v1beta1", "args": ["--login", "msi"]}
    secrets = [
        argo(f"c{n}", {"execProviderConfig": plugin | {"command": one}}) for n, one in enumerate(expected)
    ]

    code, healths = checked(*secrets, argo("iam", {"awsAuthConfig": {"clusterName": "prod"}}))

    assert {command: summary(healths[f"c{n}"]) for n, command in enumerate(expected)} == expected
    assert (code, summary(healths["iam"])) == (0, "")
    assert (
        "(aws) that Argo CD's stock image does not have" in healths["c0"]["status"]["findings"][0]["message"]
    )


def failing_readers(error):
    """Returns a Secret for each reader that has a status, and its object, which reports that error."""

    def with_condition(manifest, type_):
        said = {"type": type_, "status": "False", "reason": "Failed", "message": error}
        return manifest | {"status": {"conditions": [said]}}

    down = {"status": {"connectionStatus": "Down", "failureMessage": error}}
    return [
        *(secret("a", name, {"value": kubeconfig()}) for name in ("flux", "fleet", "sveltos")),
        secret(fleets.KUEUE, "kueue", {"kubeconfig": kubeconfig()}),
        secret("a", "karmada", {"token": MARKER, "caBundle": authority().certificate}),
        with_condition(flux_object("a", "apps", "flux"), "Ready"),
        with_condition(fleets.kueue("worker", "kueue"), "Active"),
        with_condition(fleets.karmada("a", "karmada"), "Ready"),
        with_condition(fleets.fleet("a", "edge", "fleet"), "Imported"),
        fleets.sveltos("a", "edge", kubeconfigName="sveltos") | down,
    ]


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("x509: certificate signed by unknown authority", "not signed by the CA in the kubeconfig"),
        ("x509: certificate has expired or is not yet valid", "has expired, or a clock is wrong"),
        ("Unauthorized", "refuses the credential (401)"),
        ('forbidden: User "system:anonymous" cannot get path "/api"', "anonymous"),
        ('pods is forbidden: User "system:serviceaccount:a:b" cannot list resource "pods"', "lacks a right"),
        ("Namespace/sops-operator dry-run failed: Unauthorized", "refuses the credential (401)"),
        ("getting credentials: exec: executable aws not found", "exec plugin"),
    ],
)
def test_a_reader_that_blames_the_credential_is_believed(error, cause):
    code, healths = checked(*failing_readers(f"{error} {MARKER}"))
    assert (code, len(healths)) == (1, 5)
    for health in healths.values():
        ready = condition(health, "Ready")
        assert (summary(health), ready["status"], ready["reason"]) == (
            "ReaderFailing",
            "False",
            "ReaderFailing",
        )
        assert cause in ready["message"]


@pytest.mark.parametrize(
    "error",
    [
        'failed calling webhook "a.example.test": x509: certificate signed by unknown authority',
        "decryption failed for 'db': x509: certificate signed by unknown authority",
        'admission webhook "a.test" denied the request: x509: certificate signed by unknown authority',
        "metrics.k8s.io/v1beta1: error trying to reach service: x509: certificate has expired",
        "dial tcp 192.0.2.1:6443: i/o timeout",
    ],
)
def test_a_reader_that_fails_for_another_cause_blames_no_credential(error):
    code, healths = checked(*failing_readers(error))
    assert (code, list(map(summary, healths.values()))) == (0, [""] * 5)


@pytest.mark.parametrize(("level", "failures"), [("error", 0), ("warning", 1)])
def test_a_strict_gate_that_finds_nothing_fails_in_junit_too(level, failures):
    unrelated = json.dumps(secret("a", "db", {"password": MARKER})).encode()
    done = check("-ojunit", f"--fail-on={level}", "-", stdin=unrelated)
    assert (done.returncode, done.stdout.count("<failure ")) == (failures, failures)


def test_the_advice_for_a_rancher_token_does_not_lock_its_reader_out_of_ranchers_proxy():
    _, healths = checked(argo("edge", {"bearerToken": f"token-b8n2w:{MARKER}"}))
    assert "together with the API server's own address" in healths["edge"]["status"]["findings"][0]["message"]


def test_other_services_in_a_cluster_are_not_taken_for_clusters_and_no_secret_stops_the_check():
    def keys(name, address):
        token = jwt(sub="system:serviceaccount:a:b")
        return secret("a", name, {"url": address, "token": token, "ca.crt": authority().certificate})

    labels = {"cluster.core.oam.dev/cluster-credential-type": "Dynamic"}
    _, healths = checked(
        keys("thanos", "https://thanos-querier.monitoring.svc:9091"),
        keys("etcd", "https://192.0.2.1:2379,https://192.0.2.2:2379"),
        keys("nats", "nats-0:4222"),
        keys("cluster", "https://api.example.test:8443"),
        secret("a", "nested", {"endpoint": "https://api.example.test", "exec": "[" * 5000}, labels=labels),
    )
    assert {name: summary(one) for name, one in healths.items()} == {"cluster": "", "nested": "Malformed"}
