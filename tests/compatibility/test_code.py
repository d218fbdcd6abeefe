"""The released commands, flags and import paths, as the released code itself describes them."""

import ast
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


def names_defined_by(statement):
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [statement.name]
    nodes = ast.walk(statement) if isinstance(statement, ast.Assign | ast.AnnAssign) else ()
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


@pytest.fixture(scope="module")
def public_names():
    """What each released module defines, and what the rest of the released package imports from it."""
    root, names = released.source() / "operator", {module: set() for module in PUBLIC_MODULES}
    for file in root.rglob("*.py"):
        module = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        for statement in ast.parse(file.read_text()).body:
            if module in names:
                names[module].update(names_defined_by(statement))
            if isinstance(statement, ast.ImportFrom) and statement.module in names:
                names[statement.module].update(alias.name for alias in statement.names)
    return {module: sorted(name for name in found if name[0] != "_") for module, found in names.items()}


@pytest.fixture(scope="module")
def describe(public_names):
    def run(python, **env):
        command = [*python, Path(__file__).with_name("describe.py"), json.dumps(public_names)]
        return json.loads(subprocess.check_output(command, env=os.environ | env, cwd=ROOT / "operator"))

    return run


@pytest.fixture(scope="module")
def before(describe):
    return describe(released.python(), PYTHONPATH=str(ROOT / "operator"))


@pytest.fixture(scope="module")
def now(describe):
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


def test_import_paths_keep_their_names_values_and_signatures(public_names, before, now):
    """The values in `core.names` are the labels and annotations."""
    assert all(public_names.values())
    assert broken(before["imports"], now["imports"]) == []


def test_a_copy_of_the_release_with_four_breaks_is_caught(describe, before, tmp_path):
    package = shutil.copytree(released.source() / "operator/credhealer", tmp_path / "credhealer")
    for file, old, new in (
        ("cli/run.py", '"--qps"', '"--rate", "qps"'),
        ("core/names.py", '/mirror"', '/copy"'),
        ("core/link.py", "def token_file_name(uid:", "def token_file_name(secret_uid:"),
        ("core/expiry.py", "\n\n\ndef read_token(", "\n    issuer: str = ''\n\n\ndef read_token("),
    ):
        (package / file).write_text((package / file).read_text().replace(old, new))

    spoilt = describe(released.python()[:1], PYTHONPATH=str(tmp_path))

    found = "\n".join(broken(before["commands"] | before["imports"], spoilt["commands"] | spoilt["imports"]))
    for fact in ("run --qps: envvar", "MIRROR_ANNOTATION", "token_file_name(uid)", "Token unpacks to"):
        assert fact in found
