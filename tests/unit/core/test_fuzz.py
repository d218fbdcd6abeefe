"""A short, seeded run of each fuzzer. For a long one, see tests/fuzz.py."""

import json
import subprocess
import sys

import pytest

from e2e import ROOT

# That these come up shows that the damage leaves enough whole to reach the deeper code.
REACHED = {
    "kubeconfigs": {"Valid", "Malformed", "TooLarge", "ContextMissing", "KeyMismatch"},
    "tokens": {"EKSToken", "EKSToken defective", "JWT", "JWT defective", "OKEToken", "OpaqueToken"},
    "manifests": {"Valid", "Malformed", "KeyMissing", "SecretMissing", "MissingClusterLabel"},
    "layouts": {"Valid", "Malformed", "KeyMissing"},
}


@pytest.mark.parametrize("target", REACHED)
def test_any_input_gets_a_verdict_under_a_cap_on_memory(target):
    done = subprocess.run(
        [sys.executable, "-m", "tests.fuzz", target, "1", "2000"], cwd=ROOT, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["verdicts"].keys() >= REACHED[target]
