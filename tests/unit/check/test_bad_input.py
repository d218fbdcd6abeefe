"""What is too large is refused early, and a machine's own trouble is never taken for a verdict."""

import json
import resource
import subprocess

import pytest

from e2e.local import manifests
from e2e.local.services import CREDHEALER
from tests.command import assert_could_not_run, check
from tests.samples import kubeconfig

MIB = 2**20


def capped(mebibytes):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (mebibytes * MIB,) * 2)}


def list_of_nothing(count):
    return b'{"apiVersion":"v1","kind":"List","items":[' + b"{}," * count + b"{}]}"


@pytest.mark.parametrize("mebibytes", [134, 200])
def test_a_file_over_the_limit_is_refused_unread_with_that_limit_and_its_remedy(tmp_path, mebibytes):
    with (tmp_path / "list").open("wb") as file:
        file.write(b'{"kind": "List", "items": [')
        file.truncate(mebibytes * MIB)
    done = check(tmp_path / "list", **capped(80))
    assert (done.returncode, "more than 128 MiB" in done.stdout, "minify" in done.stdout) == (1, True, False)


def test_so_is_a_pipe_once_it_has_passed_the_limit():
    done = check("-", stdin=bytes(200 * MIB), **capped(220))
    assert (done.returncode, "more than 128 MiB" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda: list_of_nothing(19 * MIB), "commas and opening brackets"),
        (lambda: b"kind: List\nitems:\n" + b"- {}\n" * 2 * MIB, "1,000,000 YAML values"),
        (lambda: b"---\n" * 4 * MIB, "200,000 documents"),
    ],
    ids=["JSON", "YAML", "documents"],
)
def test_a_file_of_countless_small_things_is_refused_under_a_cap(tmp_path, content, words):
    (tmp_path / "list").write_bytes(content())
    done = check(tmp_path / "list", **capped(200))
    assert (done.returncode, words in done.stdout, "Split the file" in done.stdout) == (1, True, True)


def test_exhausted_memory_is_one_sentence_and_exit_2(tmp_path):
    (tmp_path / "list").write_bytes(list_of_nothing(1_400_000))
    assert_could_not_run(check(tmp_path / "list", **capped(80)), "not enough memory")


@pytest.mark.parametrize("output", ["table", "json", "junit"])
def test_a_full_disk_is_one_sentence_and_exit_2(output):
    with open("/dev/full", "wb") as full:
        command = [*CREDHEALER, "check", "-", f"--output={output}"]
        done = subprocess.run(command, input=kubeconfig(), stdout=full, stderr=subprocess.PIPE)
    [sentence] = done.stderr.splitlines()
    assert (done.returncode, b"No space left" in sentence) == (2, True)


@pytest.mark.parametrize("indent", [None, 4])
@pytest.mark.parametrize(
    "line", ["Warning: v1 Endpoints is deprecated", "W0101 10:00:00.000000   7 a.go:1] old"]
)
def test_a_line_of_kubectls_before_json_is_named_as_that(line, indent):
    secret = json.dumps(manifests.cluster_secret("fleet", "prod", kubeconfig()), indent=indent)
    done = check("-", stdin=f"{line}\n{secret}\n".encode())
    assert (done.returncode, "Line 1 is a message from kubectl" in done.stdout) == (1, True)
