"""Each layout is judged as its readers would, and its remedies are in their words."""

import json
import time

import pytest

from e2e.local import manifests
from e2e.local.manifests import dump, encode, secret
from tests import fleets, samples
from tests.command import check, found_in, items_of
from tests.samples import LINK, MARKER, certificate_user, exec_user, jwt, kubeconfig
from tests.unit.core.health.story import checked

CA = {"caData": encode(samples.authority().certificate)}
PLUGIN = {"command": "argocd-k8s-auth", "apiVersion": samples.EXEC_VERSION, "env": {"A": MARKER}}


def status_of(*objects, **scope):
    [found] = found_in(json.dumps(objects).encode(), **scope)
    status = checked(found.subject, time.time())
    assert MARKER not in repr(status)
    return status


def summary(*objects, **scope):
    findings = status_of(*objects, **scope).findings
    return " ".join(one.reason + "?" * (one.severity == "Warning") for one in findings)


def test_a_mixed_fleet_in_a_file_gives_each_verdict_with_its_source_and_readers():
    objects, expected = fleets.mixed_fleet("good", "bad")
    text = b"---\n".join(map(dump, objects))
    items, table = items_of(check("-", "-ojson", stdin=text)), check("-", stdin=text).stdout
    del expected["bad/no-fleet"], expected["bad/plugin"]
    assert expected.items() <= fleets.verdicts(items).items()
    good = [one["status"] for one in items if one["metadata"]["namespace"] == "good"]
    assert [one for one in good if one["findings"] and one["source"] != "Istio"] == []
    assert "Overdue" not in repr(good)
    assert "Read by: Kustomization bad/apps" in table
    assert MARKER not in table + repr(items)


@pytest.mark.parametrize(
    ("config", "expected", "words"),
    [
        ({"bearerToken": MARKER, "tlsClientConfig": CA, "unknown": 1}, "", ""),
        ({"BEARERTOKEN": MARKER, "TlsClientConfig": {"CADATA": CA["caData"]}, "awsAuthConfig": None}, "", ""),
        ({"execProviderConfig": PLUGIN}, "", ""),
        ({"awsAuthConfig": {}, "bearerToken": jwt(exp=1)}, "", ""),
        ({"bearerToken": MARKER, "password": MARKER}, "", ""),
        (
            {"tlsClientConfig": {"insecure": True}, "bearerToken": MARKER},
            "InsecureTransport?",
            "Config.caData",
        ),
        (
            {"tlsClientConfig": CA | {"insecure": True}, "bearerToken": MARKER},
            "Malformed InsecureTransport?",
            "",
        ),
        ({"tlsClientConfig": {"insecure": "false"}}, "Malformed", "tlsClientConfig.insecure is not true or"),
        ({"tlsClientConfig": {"caData": "-----BEGIN"}}, "Malformed", "tlsClientConfig.caData is not PEM"),
        (
            {"tlsClientConfig": {"caData": "eA=="}, "bearerToken": MARKER},
            "Malformed",
            "Config.caData holds no",
        ),
        ({"execProviderConfig": PLUGIN | {"apiVersion": "a/v1alpha1"}}, "Malformed", "v1beta1"),
        ({"bearerToken": jwt(exp=1)}, "TokenExpired", "argocd cluster add"),
        ({"token": MARKER}, "NoCredentials", "Give it bearerToken"),
        (f"bearerToken: {MARKER}", "Malformed", "not JSON"),
        (f'\ufeff{{"bearerToken": "{MARKER}"}}', "Malformed", "not JSON"),
        (f'{{"bearerToken": "{MARKER}",\n}}', "Malformed", "from line 2"),
        (kubeconfig(), "Malformed", "not YAML"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_argo_cds_json_is_read_as_go_reads_it(config, expected, words):
    manifest = fleets.argo_cd("argocd", "east", config)
    said = " ".join(one.message for one in status_of(manifest).findings)
    assert (summary(manifest), words in said) == (expected, True)
    assert [
        word for word in ("kubectl", "Store a kubeconfig", "-data", "current context") if word in said
    ] == []


@pytest.mark.parametrize(
    ("server", "config"),
    [
        ("https://kubernetes.default.svc/", ""),
        ("192.0.2.1:6443", {"bearerToken": MARKER, "tlsClientConfig": CA}),
    ],
)
def test_argo_cd_needs_no_credential_for_its_own_cluster_and_no_scheme_beside_a_ca(server, config):
    assert summary(fleets.argo_cd("argocd", "east", config, server)) == ""


@pytest.mark.parametrize("discover", [True, False])
def test_our_label_does_not_turn_another_layout_into_a_broken_kubeconfig(discover):
    for manifest in (
        fleets.argo_cd("a", "s", {"bearerToken": MARKER}),
        fleets.istio("a", "s", east=kubeconfig()),
    ):
        manifest["metadata"]["labels"]["credhealer.io/watch"] = "true"
        assert summary(manifest, discover=discover) == ""


def test_each_of_several_credentials_is_reported_and_the_first_to_end_stands_for_them():
    now = time.time()
    ends = {"east": jwt(exp=now + 9000), "west": jwt(exp=now + 5000), "south": jwt(exp=now - 60)}
    status = status_of(
        fleets.istio("a", "s", north=b"[", **{key: kubeconfig(one) for key, one in ends.items()})
    )
    by_key = {one.key: one.expiration_time for one in status.credentials}
    assert sorted(by_key, key=lambda key: by_key[key] or "9") == ["south", "west", "east", "north"]
    assert status.expiration_time == by_key["south"]
    assert [(one.reason, one.message[:10]) for one in status.findings] == [
        ("Malformed", "Key north:"),
        ("TokenExpired", "Key south:"),
    ]


def test_it_is_a_rotation_when_another_credential_comes_to_end_first():
    def status(east_ends, previous=None):
        east, west = kubeconfig(jwt(exp=east_ends)), kubeconfig(jwt(exp=5e9), "https://west.test")
        [found] = found_in(dump(fleets.istio("a", "s", east=east, west=west)))
        return checked(found.subject, time.time(), previous)

    after = status(6e9, status(4e9))
    assert (after.server, after.last_change.type) == ("https://west.test", "TokenOnly")


def test_past_100_keys_the_rest_are_checked_and_counted():
    status = status_of(fleets.istio("a", "s", **{f"c{n}": kubeconfig(ca=None) for n in range(103)}))
    assert (len(status.credentials), status.credentials_omitted, status.findings) == (100, 3, [])


def read_by(reader, value, status=None):
    naming = {
        "Flux": manifests.flux_object(fleets.KUEUE, "o", "s", key="kubeconfig"),
        "Kueue": fleets.kueue("o", "s"),
        "Sveltos": fleets.sveltos(fleets.KUEUE, "o", kubeconfigName="s"),
    }
    if reader == "Istio":
        return summary(fleets.istio("a", "s", east=value))
    return summary(secret(fleets.KUEUE, "s", {"kubeconfig": value}), naming[reader] | {"status": status})


@pytest.mark.parametrize(
    ("value", "flux", "kueue", "istio", "sveltos"),
    [
        (kubeconfig({"token": MARKER, "tokenFile": LINK}), *["FileReference CopiedLink?"] * 3, "CopiedLink?"),
        (kubeconfig() + b"- {name: other, user: {tokenFile: /t}}\n", *["FileReference"] * 3, ""),
        (kubeconfig(exec_user("aws")), *["ExecPlugin"] * 3, "ExecPlugin?"),
        (kubeconfig(exec_user("aws") | {"token": MARKER}), "ExecPlugin?", *["ExecPlugin"] * 2, "ExecPlugin?"),
        (
            kubeconfig(ca=None, insecure_skip_tls_verify=True),
            "InsecureTransport?",
            "InsecureTransport",
            *["InsecureTransport?"] * 2,
        ),
        (kubeconfig({"username": "a"}), "BasicAuth?", "BasicAuth", "BasicAuth?", "BasicAuth?"),
    ],
    ids=[
        "a copy of our link",
        "a tokenFile elsewhere",
        "a plugin",
        "a spare plugin",
        "insecure",
        "a password",
    ],
)
def test_the_same_kubeconfig_is_an_error_only_for_the_readers_that_refuse_it(
    value, flux, kueue, istio, sveltos
):
    assert [read_by(one, value) for one in ("Flux", "Kueue", "Istio", "Sveltos")] == [
        flux,
        kueue,
        istio,
        sveltos,
    ]


def test_a_reader_that_is_ready_has_a_setting_that_allows_it():
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    assert read_by("Flux", kubeconfig(exec_user("aws")), ready) == "ExecPlugin?"


def test_the_remedy_for_a_vcluster_that_another_reads_leaves_its_secret_alone():
    manifest, naming = (
        fleets.vcluster("a", "team", certificate_user()),
        manifests.flux_object("a", "o", "vc-team"),
    )
    assert summary(manifest) == ""
    assert summary(manifest, naming) == "LoopbackServer KeyMissing"
    assert "Leave this Secret to `vcluster connect`" in status_of(manifest, naming).findings[0].message


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([fleets.crossplane("a", "gke", {"kubeconfig": kubeconfig({})})], "NoCredentials?"),
        (
            [
                fleets.crossplane("a", "gke", {"kubeconfig": kubeconfig({})}),
                manifests.flux_object("a", "o", "gke", key="kubeconfig"),
            ],
            "NoCredentials",
        ),
        (
            [
                secret(
                    "a",
                    "hub-kubeconfig-secret",
                    {"kubeconfig": kubeconfig({"client-certificate": "tls.crt"})},
                )
            ],
            "KeyMissing",
        ),
        ([secret("a", "hub-kubeconfig-secret", {"kubeconfig": kubeconfig(exec_user("aws"))})], ""),
        ([secret("a", "m", {"caBundle": "x"}), fleets.karmada("a", "m")], "KeyMissing"),
        ([secret("a", "m", {"token": MARKER, "caBundle": "x"}), fleets.karmada("a", "m")], "Malformed"),
        (
            [
                secret("a", "m", {"token": MARKER, "caBundle": "x"}),
                fleets.karmada("a", "m", insecureSkipTLSVerification=True),
            ],
            "InsecureTransport?",
        ),
        (
            [
                secret("a", "s", {"value": kubeconfig(), "x": ""}),
                fleets.sveltos("a", "o", kubeconfigName="s"),
            ],
            "KeyMissing?",
        ),
        ([secret("a", "s", {"kubeconfig": kubeconfig()}), fleets.fleet("a", "o", "s")], "KeyMissing"),
    ],
    ids=range(9),
)
def test_what_depends_on_a_projects_own_ways(objects, expected):
    assert summary(*objects) == expected


def test_a_readers_complaint_does_not_unmake_a_clusters_secret():
    naming = manifests.flux_object("a", "o", "prod-kubeconfig", key="misspelt")
    assert summary(manifests.cluster_secret("a", "prod", kubeconfig()), naming) == "KeyMissing?"


@pytest.mark.parametrize(
    ("name", "labels", "is_a_row"),
    [
        ("east-kubeconfig", {manifests.CLUSTER_LABEL: "East"}, True),
        ("east-kubeconfig", {manifests.CLUSTER_LABEL: ""}, True),
        ("east-kubeconfig", {"cluster.x-k8s.io/clustername": "east"}, True),
        ("east-user-kubeconfig", {manifests.CLUSTER_LABEL: "east"}, False),
        ("east-viewer-kubeconfig", {manifests.CLUSTER_LABEL: "east"}, False),
    ],
)
def test_any_mistake_in_the_cluster_label_is_an_error(name, labels, is_a_row):
    found = found_in(dump(secret("a", name, {"value": kubeconfig()}, labels=labels)))
    reasons = [checked(each.subject, time.time()).condition("Ready").reason for each in found]
    assert reasons == ["MissingClusterLabel"] * is_a_row
