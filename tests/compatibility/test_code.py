"""The released commands, flags and stored names, as the released code itself describes them."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from e2e import ROOT, released
from e2e.tools import MissingTool
from tests.compatibility.facts import broken

pytestmark = pytest.mark.xdist_group("compatibility-code")

CORE = ("kubeconfig", "link", "expiry", "classify", "models", "names")
PUBLIC_MODULES = ("credhealer.cli.main", "credhealer.probe", *(f"credhealer.core.{name}" for name in CORE))
PRESENT = (sys.executable,)


def describe(python, **env):
    command = [*python, Path(__file__).with_name("describe.py")]
    return json.loads(subprocess.check_output(command, env=os.environ | env, cwd=ROOT / "operator"))


@pytest.fixture(scope="module")
def before():
    return describe(released.python(), PYTHONPATH=str(ROOT / "operator"))


@pytest.fixture(scope="module")
def now():
    return describe(PRESENT)


def sources_in(package):
    return {file.relative_to(package): file.read_bytes() for file in package.rglob("*.py")}


def test_the_released_program_is_the_released_code_whatever_is_on_the_path(before, now):
    old, new = Path(before["file"]).parent, Path(now["file"]).parent

    assert old.is_relative_to(Path(released.python()[0]).parents[1])
    assert sources_in(old) == sources_in(released.source() / "operator/credhealer") != sources_in(new)
    assert new.samefile(ROOT / "operator/credhealer")


def test_a_clone_without_the_released_commit_is_told_the_remedy(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)

    with pytest.raises(MissingTool, match="git fetch --unshallow"):
        released.LATEST.archive(tmp_path)


def test_commands_and_flags_keep_their_variables_and_defaults(before, now):
    assert broken(before["commands"], now["commands"]) == []


def test_labels_and_annotations_keep_their_names(before, now):
    assert broken(before["names"], now["names"]) == []


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_a_public_module_can_still_be_imported(module):
    assert importlib.import_module(module).__name__ == module


def test_a_copy_of_the_release_with_two_breaks_is_caught(before, tmp_path):
    package = shutil.copytree(released.source() / "operator/credhealer", tmp_path / "credhealer")
    for file, old, new in (
        ("cli/run.py", '"--qps"', '"--rate", "qps"'),
        ("core/names.py", '/mirror"', '/copy"'),
    ):
        (package / file).write_text((package / file).read_text().replace(old, new))

    spoilt = describe(released.python()[:1], PYTHONPATH=str(tmp_path))

    found = "\n".join(broken(before["commands"] | before["names"], spoilt["commands"] | spoilt["names"]))
    for fact in ("run --qps: envvar", "credhealer.io/mirror"):
        assert fact in found
