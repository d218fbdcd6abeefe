"""`credhealer check` on files and standard input."""

import contextlib
import json
import os
import pty
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.invariants import condition
from e2e.local.manifests import dump
from e2e.local.services import CREDHEALER
from tests.cases import assert_verdicts, bystanders, cases, objects_of, sops, summary
from tests.command import assert_could_not_run, check, found_in, items_of
from tests.samples import MARKER, exec_user, kubeconfig


def stream(*objects):
    return b"---\n".join(map(dump, objects))


def found(*files):
    """The name of each credential, and the reasons of what is wrong with its text."""
    subjects = [each.subject for each in found_in(*files)]
    return [(each.name, *(finding.reason for finding in each.inspection.findings)) for each in subjects]


def test_every_reported_case_gets_its_verdict_and_bystanders_get_no_row():
    made = cases("fleet", management_on_loopback=False)
    text = stream(*objects_of(made, "fleet"))
    done, table = check("-", "-o", "json", stdin=text), check("-", stdin=text)
    assert_verdicts(made, items_of(done))
    assert (done.returncode, table.returncode, done.stderr, table.stderr) == (1, 1, "", "")
    for health in items_of(done):
        assert all(finding["message"] in table.stdout for finding in health["status"]["findings"])
    assert MARKER not in table.stdout


def secret(name="a", value=None, key="value"):
    return manifests.secret("fleet", name, {key: value or kubeconfig()})


def with_string_data(manifest):
    return {key: value for key, value in manifest.items() if key != "data"} | {
        "stringData": {"value": kubeconfig().decode()}
    }


def as_json(value):
    return json.dumps(value).encode()


def listed(kind, *items):
    return {"apiVersion": "v1", "kind": kind, "items": list(items)}


FORMS = {
    "documents": lambda a, b: (
        b"---\n# comment\n---\n" + stream(a, {"apiVersion": "v1", "kind": "Pod"}, b) + b"---\n"
    ),
    "stringData": lambda a, b: stream(with_string_data(a), with_string_data(b) | {"data": {"value": "b2xk"}}),
    "a List": lambda a, b: dump(listed("List", a, listed("List", b))),
    "a JSON List": lambda a, b: as_json(listed("List", a, b)),
    "the API's SecretList": lambda a, b: as_json(
        listed("SecretList", *({"metadata": s["metadata"], "data": s["data"]} for s in (a, b)))
    ),
    "jq's array": lambda a, b: as_json([a, b]),
    "jq's stream": lambda a, b: as_json(a) + b"\n" + as_json(b),
    "JSON with escaped slashes": lambda a, b: as_json([with_string_data(a), b]).replace(b"/", b"\\/"),
    "PowerShell's redirection": lambda a, b: stream(a, b).decode().replace("\n", "\r\n").encode("utf-16"),
    "values before the manifests": lambda a, b: stream({"Pulled": "chart"}, a, b),
}


@pytest.mark.parametrize("form", FORMS)
def test_manifests_are_read_in_any_form(form):
    assert found(FORMS[form](secret("a"), secret("b"))) == [("a",), ("b",)]


@pytest.mark.parametrize("field", ["data", "stringData"])
def test_a_manifest_that_sops_encrypted_is_encrypted_and_not_malformed(field):
    manifest = dump(secret() if field == "data" else with_string_data(secret()))
    assert found(sops(manifest, "--encrypted-regex=^(data|stringData)$")) == [("a", "Encrypted")]
    assert found(sops(manifest)) == [("file", "Encrypted")]


def test_a_secret_with_no_label_gets_a_row_only_if_it_seems_to_hold_a_kubeconfig():
    others = [secret("password", "hunter2"), secret("tls", "x", "tls.key"), *bystanders("fleet")]
    ours = [secret("flux"), secret("kamaji", key="admin.conf"), secret("my-kubeconfig", "x")]
    assert found(stream(*others, *ours)) == [
        ("flux",),
        ("kamaji",),
        ("my-kubeconfig", "Malformed"),
    ]
    assert found(dump(secret("alone", "x"))) == [("alone", "Malformed")]


def test_a_clusters_secret_is_known_by_its_type_when_its_label_is_gone():
    manifest = secret("prod-kubeconfig") | {"type": "cluster.x-k8s.io/secret"}
    assert list(map(summary, items_of(check("-", "-ojson", stdin=dump(manifest))))) == ["MissingClusterLabel"]


@pytest.mark.parametrize("field", ["data", "stringData"])
def test_a_value_that_the_api_would_refuse_is_malformed(field):
    value = kubeconfig().decode() if field == "data" else manifests.load(kubeconfig())
    assert found(dump(secret() | {field: {"value": value}})) == [("a", "Malformed")]


@pytest.mark.parametrize("kind", ["secret", "SECRET", "Secret "])
def test_a_secret_with_a_misspelt_kind_is_not_passed_over(kind):
    assert found(dump(secret() | {"kind": kind})) == [("file", "Malformed")]


def test_a_broken_document_hides_neither_itself_nor_those_before_it():
    assert found(dump(secret()) + b"---\na:\n\tb: c\n") == [("file", "Malformed"), ("a",)]


def test_a_secret_is_paired_with_a_cluster_in_another_file(tmp_path):
    (tmp_path / "secret").write_bytes(dump(manifests.cluster_secret("fleet", "prod", kubeconfig())))
    (tmp_path / "cluster").write_bytes(dump(manifests.cluster("fleet", "prod", "https://b.test", "v1beta1")))
    done = check("secret", "cluster", "-ojson", cwd=tmp_path)
    assert (done.returncode, list(map(summary, items_of(done)))) == (0, ["EndpointMismatch?"])


def test_a_cluster_that_is_provisioning_has_no_finding_and_is_not_ready():
    done = check("-", "-ojson", stdin=dump(manifests.cluster("fleet", "new", provisioned=False)))
    [health] = items_of(done)
    assert (done.returncode, summary(health), condition(health, "Ready")["status"]) == (1, "", "Unknown")


def test_a_plugin_is_only_a_warning_in_a_file_and_is_never_run(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = f"https://127.0.0.1:{listener.getsockname()[1]}"
        raw = kubeconfig(exec_user("touch", str(tmp_path / "ran")), server=server)
        done = check("-", "-ojson", "--probe", stdin=raw)
    assert (done.returncode, list(map(summary, items_of(done)))) == (0, ["ExecPlugin? LoopbackServer?"])
    assert not (tmp_path / "ran").exists()


def test_a_file_gives_no_fingerprint_from_which_a_password_could_be_guessed():
    [health] = items_of(check("-", "-ojson", stdin=kubeconfig({"username": "a", "password": "weak"})))
    assert (health["status"]["authType"], health["status"].get("fingerprints")) == ("Basic", None)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["absent.yaml"], "absent.yaml does not exist"),
        (["."], "is a folder"),
        (["-", "-A"], "either it or files"),
        (["-A"], "does not exist: correct --kubeconfig or KUBECONFIG"),
    ],
)
def test_what_cannot_be_checked_gives_one_sentence_and_exit_2(args, words, tmp_path):
    assert_could_not_run(check(*args, cwd=tmp_path), words)


def test_manifests_with_no_kubeconfig_raise_no_alarm():
    done = check("-", stdin=stream(*bystanders("fleet")))
    assert (done.returncode, done.stdout) == (0, "")
    assert "No kubeconfig was found" in done.stderr


def on_a_terminal(*args, **environment):
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*CREDHEALER, "check", *args], stdout=terminal, stderr=terminal, env=os.environ | environment
    ):
        os.close(terminal)
        shown = b""
        # Linux ends a terminal's output with an error.
        with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as output:
            while piece := output.read(4096):
                shown += piece
    return shown.decode()


def test_the_table_has_colour_only_on_a_terminal_and_none_from_a_name(tmp_path):
    path = tmp_path / "secret.yaml"
    path.write_bytes(dump(secret("[red]\x1b[2J\nx", kubeconfig(eks_token(-150)))))
    coloured, piped = on_a_terminal(path, NO_COLOR=""), check(path).stdout
    assert "\x1b[31mTokenExpired" in coloured
    assert "\x1b[2J" not in coloured
    assert "\x1b" not in piped + on_a_terminal(path, NO_COLOR="1")
    heading, row = piped.splitlines()[:2]
    assert row.split()[:5] == ["fleet", r"[red]\x1b[2J\nx", "False", "TokenExpired", "EKSToken"]
    assert row[heading.index("EXPIRES") :].split()[1] == "ago"


def test_a_long_run_shows_its_progress_on_a_terminal(tmp_path):
    def stall():
        with listener.accept()[0]:
            time.sleep(1)  # longer than a run may be and show no progress

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=stall, daemon=True).start()
        (tmp_path / "config").write_bytes(kubeconfig(server=f"https://127.0.0.1:{listener.getsockname()[1]}"))
        shown = on_a_terminal(tmp_path / "config", "--probe")
    assert "Probed 1 of 1\r\x1b[KNAME" in shown


def test_checking_a_file_as_a_kubectl_plugin_imports_no_api_client():
    command = [Path(sys.executable).with_name("kubectl-credhealer"), "check", "-"]
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(command, input=kubeconfig(), capture_output=True, env=environment, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert "yaml" in imported
    assert not imported & {"aiohttp", "kubernetes", "kopf"}
