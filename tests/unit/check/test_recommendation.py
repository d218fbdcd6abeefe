"""What `credhealer check -A` recommends after its table."""

import json
import re
import time

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from credhealer.check.cluster import Scan
from credhealer.check.recommendation import recommendation
from credhealer.check.rows import judged
from credhealer.cli.check import check
from credhealer.core.api.times import duration
from credhealer.core.health.verdict import assess
from credhealer.core.models import Status
from credhealer.core.subjects.census import Census, Scope
from credhealer.core.subjects.files import Files
from credhealer.core.writes.webhook import WebhookState
from credhealer.remedies import new_inspectors
from credhealer.remedies.accounts.issued_token.rules import Policy, obstacle
from e2e import ROOT
from e2e.local import manifests
from e2e.local.eks import eks_token
from tests.integration.workloads import CORE, deployment
from tests.samples import SERVER, certificate_user, jwt, kubeconfig

CHART = ROOT / "charts" / "credhealer"
TOKEN_FILE = {"mode": "heal", "consumers.clusterAPI.enabled": "true"}
ISSUING = {"mode": "heal", "issuing.enabled": "true", "webhook.enabled": "true"}
OBSERVE = {"mode": "observe"}
APPLIED = [{"manager": "provider", "operation": "Apply", "fieldsV1": {"f:data": {"f:value": {}}}}]


def cluster(user=None, name="prod", **metadata):
    value = kubeconfig(user or eks_token())
    secret = manifests.cluster_secret("fleet", name, value, uid=f"uid-{name}", **metadata)
    return [manifests.cluster("fleet", name, SERVER), secret]


def lasting(hours, **claims):
    return jwt(iat=int(time.time()), exp=int(time.time()) + hours * 3600, **claims)


def flux():
    return manifests.flux_object("fleet", "apps", "prod-kubeconfig")


def argo_cd(token):
    data = {"name": "prod", "server": SERVER, "config": json.dumps({"bearerToken": token})}
    return manifests.secret("argocd", "prod", data, labels={"argocd.argoproj.io/secret-type": "cluster"})


def istio(token):
    labels = {"istio/multiCluster": "true"}
    return manifests.secret("istio-system", "remote", {"prod": kubeconfig(token)}, labels=labels)


def census_of(objects):
    census = Census(Scope(), is_from_files=True)
    files = Files(census)
    if objects:
        files.read("file", b"---\n".join(map(manifests.dump, objects)))
    files.finish()
    return census


def advice(objects, **settings):
    return recommendation(
        judged(new_inspectors(), census_of(objects), {}, False, None), time.time(), **settings
    )


def values_in(text):
    return dict(re.findall(r"--set (\S+)=(\S*)", text))


def linked():
    token = eks_token()
    [found] = census_of(cluster(token)).found()
    path = f"/var/run/credhealer/{found.subject.credential.token_file_name}"
    connected, secret = cluster({"token": token, "tokenFile": path})
    connected["status"]["conditions"] = [{"type": "RemoteConnectionProbe", "status": "True"}]
    return [connected, secret]


def issued():
    return cluster(lasting(24, sub="system:serviceaccount:kube-system:credhealer-issued-0123456789ab"))


def rosa():
    """Its token rotates, and does not say when it ends."""
    return cluster("opaque", "rosa", ownerReferences=[{"kind": "ROSAControlPlane", "name": "rosa"}])


def core(tag):
    return deployment("capi-system", CORE, f"capi:{tag}")


NEEDED, NOTHING, HEALED = "needs credhealer:", "nothing to heal", "already healed"
FLEETS = {
    "EKS alone": (cluster, NEEDED, ISSUING),
    "EKS with Flux": (lambda: [*cluster(), flux()], NEEDED, ISSUING),
    "EKS with Flux on one of two": (lambda: [*cluster(), *cluster(name="test"), flux()], NEEDED, ISSUING),
    "EKS with Argo CD": (
        lambda: [*cluster(), argo_cd(eks_token())],
        NEEDED,
        ISSUING | {"grants.enabled": "true"},
    ),
    "EKS with Argo CD on a long-lived token": (lambda: [*cluster(), argo_cd(lasting(999))], NEEDED, ISSUING),
    "ROSA": (lambda: [*rosa(), core("v1.14.3")], NEEDED, TOKEN_FILE),
    "ROSA with a Cluster API that refuses links": (lambda: [*rosa(), core("v1.14.4")], "cannot heal", {}),
    "linked, with a Cluster API that refuses links": (lambda: [*linked(), core("v1.13.8")], NEEDED, ISSUING),
    "Istio": (
        lambda: [*cluster(certificate_user()), istio(lasting(1))],
        NEEDED,
        {"mode": "heal", "grants.enabled": "true"},
    ),
    "an applier": (lambda: cluster(managedFields=APPLIED), NEEDED, ISSUING),
    "Flux and a day's token": (
        lambda: [*cluster(lasting(24)), flux()],
        NEEDED,
        ISSUING | {"issuing.tokenLife": "49h"},
    ),
    "GKE, whose token states no expiry": (
        lambda: cluster("opaque", ownerReferences=[{"kind": "GCPManagedControlPlane", "name": "prod"}]),
        NEEDED,
        ISSUING,
    ),
    "kubeadm only": (lambda: cluster(certificate_user()), NOTHING, OBSERVE),
    "kubeadm with Flux": (lambda: [*cluster(certificate_user()), flux()], NOTHING, OBSERVE),
    "a token of unknown life": (lambda: cluster("opaque"), "not yet clear", OBSERVE),
    "opted out": (lambda: cluster(annotations={"credhealer.io/link": "never"}), "cannot heal", {}),
    "linked": (linked, "newer releases of Cluster API refuse", ISSUING),
    "linked, and then read by Flux": (lambda: [*linked(), flux()], NEEDED, ISSUING),
    "issued, and no operator reports": (lambda: [*issued(), flux()], NEEDED, ISSUING),
    "empty": (list, NOTHING, {}),
}


@pytest.mark.parametrize(("objects", "headline", "values"), FLEETS.values(), ids=FLEETS)
def test_each_fleet_gets_its_remedy(objects, headline, values):
    text = advice(objects())
    assert headline in text.splitlines()[0]
    assert values_in(text) == values


@pytest.mark.parametrize("fleet", FLEETS)
def test_the_printed_values_fit_the_schema_of_the_chart(fleet):
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    for path, value in values_in(advice(FLEETS[fleet][0]())).items():
        *parents, key = path.split(".")
        section = values
        for parent in parents:
            section = section[parent]
        assert key in section
        section[key] = yaml.safe_load(value)
    jsonschema.validate(values, json.loads((CHART / "values.schema.json").read_text()))


@pytest.mark.parametrize(
    "fleet", ["EKS alone", "EKS with Flux", "EKS with Argo CD", "an applier", "kubeadm only"]
)
def test_the_notes_of_the_chart_name_the_same_values(fleet):
    notes = (CHART / "templates" / "NOTES.txt").read_text()
    for name, value in values_in(advice(FLEETS[fleet][0]())).items():
        assert f"--set {name}={value}" in notes


def test_an_issued_token_that_an_operator_reports_on_is_healed():
    rows = judged(
        new_inspectors(), census_of([*issued(), flux()]), {"fleet/prod-kubeconfig": Status()}, False, None
    )
    assert HEALED in recommendation(rows, time.time())


def test_the_values_issue_tokens_for_exactly_the_clusters_that_it_names():
    objects = [
        *linked(),
        *cluster(name="eks"),
        *cluster(lasting(24), "daily"),
        *cluster(lasting(30), "long-lived"),
        *cluster(name="opted-out", annotations={"credhealer.io/link": "never"}),
        *cluster(certificate_user(), "kubeadm"),
        *rosa(),
    ]
    text, now = advice(objects), time.time()
    named = re.findall(r"fleet/(\S+)-kubeconfig", " ".join(re.findall(r".* issued tokens for .*", text)))
    policy = Policy(True, (), duration(values_in(text)["issuing.tokenLife"]))
    issued_for = [
        subject.cluster_name
        for subject, *_ in census_of(objects).found()
        if not obstacle(subject, [], assess(subject, now, None).history, policy, WebhookState.WORKING)
    ]

    assert sorted(named) == sorted(issued_for) == ["daily", "eks", "prod"]
    assert "every Cluster that has a short-lived token" in " ".join(text.split())


def test_where_only_some_clusters_have_an_issued_token_the_values_clear_the_selector():
    rows = judged(
        new_inspectors(),
        census_of([*issued(), *cluster(name="test")]),
        {"fleet/prod-kubeconfig": Status()},
        False,
        None,
    )
    assert values_in(recommendation(rows, time.time())) == ISSUING | {"issuing.clusterSelector": ""}


def test_it_names_only_the_first_few_secrets():
    assert "fleet/c2-kubeconfig and 2 more." in advice(
        [one for n in range(5) for one in cluster(name=f"c{n}")]
    )


def test_an_expired_token_needs_both_a_repair_and_a_remedy():
    text = advice(cluster(eks_token(-3600)))
    assert "Fix the errors above" in text
    assert values_in(text) == ISSUING


def test_it_admits_that_a_scan_was_partial():
    assert ["may have missed" in advice(cluster(), is_partial=one) for one in (True, False)] == [True, False]


@pytest.mark.parametrize(
    ("flags", "is_shown"),
    [(["-A"], True), (["-A", "-o", "json"], False), (["-A", "-o", "junit"], False), (["-n", "fleet"], False)],
)
def test_only_the_table_of_a_whole_cluster_has_it_and_the_exit_code_is_unchanged(
    monkeypatch, flags, is_shown
):
    async def run(scan, *_):
        scan.census = census_of(cluster())

    monkeypatch.setattr(Scan, "run", run)
    monkeypatch.setattr("credhealer.logs.configure", lambda *_: None)
    done = CliRunner().invoke(check, flags)
    assert (done.exit_code, NEEDED in done.output) == (0, is_shown)
