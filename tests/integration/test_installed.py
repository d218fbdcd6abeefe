"""The package works away from the checkout, with nothing but the dependencies that it declares."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from e2e import ROOT
from e2e.local.wait import wait_for

UV = (sys.executable, "-m", "uv", "--quiet")
NOT_SOURCE = shutil.ignore_patterns(".*", "__pycache__", "dist", "out")


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout


def wheel(source):
    # By way of the sdist, as a release would be built.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", source.parent / "dist", cwd=source)
    return next((source.parent / "dist").glob("*.whl"))


def git_url(source):
    settings = ("-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false")
    shutil.copy(ROOT / ".gitignore", source)
    for command in (["init"], ["add", "."], ["commit", "--no-verify", "--message=Snapshot"]):
        run("git", *settings, *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_installed_commands_heal_a_secret_and_report_on_it(
    package, tmp_path, plane, namespace, operator, agent, provider
):
    source, venv = shutil.copytree(ROOT, tmp_path / "source", ignore=NOT_SOURCE), tmp_path / "venv"
    python, program = venv / "bin" / "python", [venv / "bin" / "credhealer"]
    locked = ROOT / "operator" / "requirements.txt"
    run(*UV, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    run(*UV, "pip", "install", "--python", python, "--constraint", locked, package(source), cwd=tmp_path)
    shutil.rmtree(source)
    where = run(python, "-c", "import credhealer; print(credhealer.__file__)", cwd=tmp_path)
    assert Path(where).is_relative_to(venv)
    assert run(*program, "crd", cwd=tmp_path) == (ROOT / "crds" / "credentialhealths.yaml").read_text()

    agent(program=program, wait=False)
    operator(program=program)
    prod = provider()
    token_file = Path(prod.wait_for_link())
    token = prod.rotate()

    assert prod.wait_for_link() == str(token_file)
    wait_for(lambda: token_file.exists() and token_file.read_text() == token, "the new token in its file")
    prod.wait_for_condition("Reloadable", "Linked")
    where = [f"--kubeconfig={plane.kubeconfig}", f"--namespace={namespace}"]
    assert "1 of 1 ready" in run(*program, "check", *where, cwd=tmp_path)
    assert re.search(r"prod-kubeconfig .* Linked", run(*program, "status", *where, cwd=tmp_path))
