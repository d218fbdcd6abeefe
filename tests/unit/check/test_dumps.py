"""A dump or a repository, in which much is another tool's and is no fault."""

import pytest

from e2e.local import manifests
from e2e.local.manifests import dump, load, secret
from tests import fleets
from tests.command import check, items_of
from tests.samples import MARKER, certificate_user, exec_user, jwt, kubeconfig

GOOD, EXPIRED = kubeconfig(), kubeconfig(jwt(exp=1))


def checked(*objects, flags=()):
    return check("-", *flags, stdin=b"---\n".join(map(dump, objects)))


def findings(*objects):
    return {
        item["metadata"]["name"]: [one["reason"] + "?" * (one["severity"] == "Warning") for one in found]
        for item in items_of(checked(*objects, flags=["-ojson"]))
        for found in [item["status"]["findings"]]
    }


def flux(secret_name, key=None):
    return manifests.flux_object("a", "apps", secret_name, key=key)


def test_in_a_dump_a_secret_that_nothing_claims_is_judged_as_in_a_cluster():
    with_a_file = kubeconfig({"tokenFile": "/var/run/token"})
    template = secret("a", "generic-token-kubeconfig-1", {"kubeconfig": with_a_file})
    assert findings(
        template,
        secret("a", "bootstrap-hub-kubeconfig", {"kubeconfig": EXPIRED}),
        secret("a", "kubeconfig-password", {"password": MARKER}, uid="1"),
        secret("a", "mine", {"value": with_a_file}, uid="2"),
        secret("a", "mangled", {"value": GOOD.replace(b"users:", b"users: [")}, uid="3"),
    ) == {
        "generic-token-kubeconfig-1": ["FileReference?"],
        "mine": ["FileReference?"],
        "mangled": ["Malformed"],
    }
    assert findings(template) == {"generic-token-kubeconfig-1": ["FileReference?"]}
    assert findings(template, secret("a", "by-hand", {"value": with_a_file}))["by-hand"] == ["FileReference"]


def test_an_argo_cd_secret_without_its_label_is_not_told_to_become_a_kubeconfig():
    unlabelled = fleets.argo_cd("a", "east", {"bearerToken": MARKER})
    del unlabelled["metadata"]["labels"]
    done = checked(unlabelled)
    assert (done.returncode, "LabelMissing" in done.stdout, "Malformed" in done.stdout) == (1, True, False)


def test_an_add_ons_certificate_is_read_from_the_key_that_its_kubeconfig_names():
    pair = load(kubeconfig(certificate_user(age_days=400)))["users"][0]["user"]
    add_on = secret(
        "a",
        "policy-hub-kubeconfig",
        {"kubeconfig": kubeconfig({"client-certificate": "tls.crt", "client-key": "tls.key"})},
    )
    add_on["data"] |= {"tls.crt": pair["client-certificate-data"], "tls.key": pair["client-key-data"]}
    assert findings(add_on) == {"policy-hub-kubeconfig": ["CertificateExpired"]}


def test_no_key_of_a_secret_goes_unmentioned():
    data = {"value": GOOD, "staging": EXPIRED}
    assert findings(secret("a", "both", data)) == {"both": ["TokenExpired"]}
    watched = secret("a", "both", data, labels={"credhealer.io/watch": "true"})
    assert findings(watched, flux("both", "staging")) == {"both": ["KeyMissing?"]}
    assert findings(watched, flux("both")) == {"both": []}


def test_a_reader_refuses_only_the_key_that_it_reads():
    both = secret("a", "both", {"plain": GOOD, "plugin": kubeconfig(exec_user("aws"))})
    sveltos = fleets.sveltos("a", "east", kubeconfigName="both", kubeconfigKeyName="plugin")
    assert findings(both, sveltos, flux("both", "plain")) == {"both": ["ExecPlugin?"]}
    assert findings(both, sveltos, flux("both", "plugin")) == {"both": ["ExecPlugin"]}


@pytest.mark.parametrize(("insecure", "expected"), [(False, ["KeyMissing"]), (True, ["InsecureTransport?"])])
def test_karmada_needs_a_ca_unless_its_cluster_verifies_nothing(insecure, expected):
    member = fleets.karmada("a", "east", insecureSkipTLSVerification=insecure)
    assert findings(member, secret("a", "east", {"token": MARKER})) == {"east": expected}


def test_a_secret_that_a_repository_only_names_fails_no_gate_for_errors():
    assert checked(flux("written-later")).returncode == 0
    assert checked(flux("written-later"), flags=["--fail-on=warning"]).returncode == 1


def test_a_name_that_no_secret_can_have_is_noted():
    assert "a/apps names 'Prod_Config', which no Secret can be" in checked(flux("Prod_Config")).stderr


@pytest.mark.parametrize(("age_days", "exit_code"), [(250, 0), (340, 1)])
def test_another_tools_certificate_is_not_due_at_kubeadms_pace(age_days, exit_code):
    labels = {"hive.openshift.io/secret-type": "kubeconfig"}
    hive = secret("a", "east", {"kubeconfig": kubeconfig(certificate_user(age_days))}, labels=labels)
    assert checked(hive, flags=["--fail-on=warning"]).returncode == exit_code


def test_a_secrets_other_contexts_and_an_unknown_end_are_said_to_be_passed_over():
    config = load(GOOD)
    config["contexts"].append(config["contexts"][0] | {"name": "other"})
    said = checked(manifests.cluster_secret("a", "east", dump(config)), flags=["--expires-within=30d"]).stdout
    assert "1 other context, which --all-contexts checks" in said
    assert "1 credential in --expires-within, for stating no end" in said


def test_a_path_list_loses_neither_a_second_document_nor_its_being_empty(tmp_path):
    for name, text in {"two": GOOD + b"---\n" + EXPIRED, "empty": b""}.items():
        (tmp_path / name).write_bytes(text)
    assert "Only the first document" in check(f"{tmp_path}/two:{tmp_path}/empty").stderr
    assert check(f"{tmp_path}/empty:{tmp_path}/absent").returncode == 1
