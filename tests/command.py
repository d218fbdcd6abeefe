"""Runs `credhealer check` as a user would, in a process of its own."""

import json
import os
import subprocess

from credhealer.core.subjects.census import Census, Scope
from credhealer.core.subjects.files import Files
from e2e.local.invariants import check_status
from e2e.local.services import CREDHEALER


def check(*args, stdin=b"", env=None, **settings):
    """It sees no cluster unless it is given one."""
    environment = os.environ | {"KUBECONFIG": "/nonexistent"} | (env or {})
    environment.pop("KUBERNETES_SERVICE_HOST", None)
    command = [*CREDHEALER, "check", "--log-level=debug", *args]
    done = subprocess.run(command, input=stdin, capture_output=True, env=environment, **settings)
    return subprocess.CompletedProcess(command, done.returncode, done.stdout.decode(), done.stderr.decode())


def found_in(*files, **scope):
    """What it would judge, without a process of its own."""
    census = Census(Scope(**scope), is_from_files=True)
    reader = Files(census)
    for raw in files:
        reader.read("file", raw)
    reader.finish()
    return list(census.found())


def items_of(done):
    assert done.returncode in (0, 1), done.stderr
    listed = json.loads(done.stdout)
    assert listed["kind"] == "List"
    for health in listed["items"]:
        check_status(health)
    return listed["items"]


def assert_could_not_run(done, words):
    assert (done.returncode, done.stdout) == (2, "")
    [sentence] = done.stderr.splitlines()
    assert words in sentence
