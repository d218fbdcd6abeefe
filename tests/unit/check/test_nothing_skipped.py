"""Every document and context is checked, or is said to have been passed over."""

import json
import os

import pytest

from e2e.local import manifests
from e2e.local.consumers import client_go_parse
from e2e.local.invariants import condition
from e2e.local.manifests import dump, load
from tests.cases import summary
from tests.command import assert_could_not_run, check, found_in, items_of
from tests.samples import MARKER, SERVER, jwt, kubeconfig

GOOD, ANONYMOUS = kubeconfig(), kubeconfig({})
SECRET = dump(manifests.cluster_secret("fleet", "prod", GOOD))
POD = b"apiVersion: v1\nkind: Pod\n"


def verdicts(raw):
    subjects = [each.subject for each in found_in(raw)]
    return [(one.name, *(found.reason for found in one.inspection.findings)) for one in subjects]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_document_is_checked_in_any_mix_and_after_a_broken_one(encoding):
    text = b"---\n".join([GOOD, SECRET, b"a:\n\tb: c\n", POD, ANONYMOUS, b"# the end\n"]).decode()
    assert verdicts(text.replace("\n", "\r\n").encode(encoding)) == [
        ("file",),
        ("file", "Malformed"),
        ("file#2", "NoCredentials"),
        ("prod-kubeconfig",),
    ]


def test_a_stream_of_json_kubeconfigs_is_too():
    text = "\n".join(json.dumps(load(one)) for one in (GOOD, ANONYMOUS))
    assert verdicts(text.encode()) == [("file",), ("file#2", "NoCredentials")]


@pytest.mark.parametrize("broken", [b"a:\n\tb: c\n", b"contexts: []\nusers: 1\n"])
def test_a_fault_has_its_line_in_the_file(broken):
    [_, second] = found_in(GOOD + b"---\n" + broken)
    assert second.subject.inspection.findings[0].message.startswith(f"Line {len(GOOD.splitlines()) + 3} ")


def test_manifests_that_were_appended_are_refused_for_the_missing_separator():
    done = check("-", stdin=dump(manifests.cluster_secret("fleet", "lost", ANONYMOUS)) + SECRET)
    assert (done.returncode, "Put a line with --- between" in done.stdout) == (1, True)


def test_kubeconfigs_that_were_appended_work_as_the_last_and_it_says_so():
    done = check("-", stdin=ANONYMOUS + GOOD)
    assert (done.returncode, "only the last is read" in done.stderr) == (0, True)


def test_the_summary_says_what_was_passed_over():
    password = dump(manifests.secret("fleet", "db", {"password": MARKER}))
    text = b"---\n".join([SECRET, POD, POD, password, b"replicas: 1\n"])
    said = "Passed over: 2 Pod objects; 1 document of no kind; 1 other Secret."
    assert check("-", stdin=text).stdout.splitlines()[-2:] == [said, "1 of 1 ready."]
    assert json.loads(check("-", "-ojson", stdin=text).stdout)["notes"] == [said]
    assert "Passed over: 1 Pod object." in check("-", stdin=POD).stderr


def fifty_contexts():
    config = load(GOOD)
    config["users"] = [
        {"name": f"u{n}", "user": {"token": jwt(exp=1 if n == 37 else 5e9)}} for n in range(50)
    ]
    config["contexts"] = [
        {"name": f"c{n}", "context": {"cluster": "test", "user": f"u{n}"}} for n in range(50)
    ]
    return dump(config | {"current-context": "c1"})


def test_the_context_is_named_and_another_or_all_can_be_chosen():
    def checked(*flags):
        items = items_of(check("-", "-ojson", *flags, stdin=fifty_contexts()))
        return {one["metadata"]["annotations"]["credhealer.io/context"]: summary(one) for one in items}

    table = check("-", stdin=fifty_contexts()).stdout.splitlines()
    assert (table[1].split()[-1], table[-2]) == (
        "c1",
        "Passed over: 49 other contexts, which --all-contexts checks.",
    )
    assert checked("--context=c37") == {"c37": "TokenExpired"}
    assert checked("--all-contexts") == {f"c{n}": "TokenExpired" * (n == 37) for n in range(50)}
    assert_could_not_run(check("-", "--context=c50", stdin=fifty_contexts()), "has a context c50")
    assert_could_not_run(check("-", "--context=c1", "--all-contexts"), "give one of them")


def test_all_contexts_of_a_secrets_kubeconfig_too():
    text = dump(manifests.cluster_secret("fleet", "prod", fifty_contexts()))
    done = check("-", "--all-contexts", stdin=text)
    assert (check("-", stdin=text).returncode, done.returncode) == (0, 1)
    assert "Key value, context c37: The token expired" in done.stdout


def test_a_path_list_is_merged_and_the_first_to_define_anything_wins(tmp_path):
    config = load(GOOD)
    parts = {
        "context": {"current-context": config["current-context"], "contexts": config["contexts"]},
        "user": {"users": config["users"], "current-context": "not-this"},
        "rest": load(kubeconfig(jwt(exp=1))),
    }
    for name, part in parts.items():
        (tmp_path / name).write_bytes(dump(part))
    (tmp_path / "empty").touch()

    def merged(*names):
        done = check(os.pathsep.join(names), "-ojson", cwd=tmp_path)
        [health] = items_of(done)
        return condition(health, "Ready")["reason"], health["status"].get("server"), done.stderr

    assert merged("context", "empty", "user", "absent", "rest") == (
        "Valid",
        SERVER,
        "Note: absent does not exist.\n",
    )
    assert merged("rest", "user") == ("TokenExpired", SERVER, "")
    assert merged("user", "rest") == ("ContextMissing", None, "")


def test_client_go_does_read_only_the_first_document_and_the_last_of_two_appended():
    users = [
        one["user"].get("token") for one in client_go_parse([GOOD + b"---\n" + ANONYMOUS, ANONYMOUS + GOOD])
    ]
    assert users == [MARKER, MARKER]
