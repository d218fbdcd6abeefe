"""The released credhealer, taken from git history, to upgrade from or to use as a control."""

import functools
import shutil
import subprocess
import sys
from pathlib import Path

from e2e import ROOT
from e2e.tools import CACHE, MissingTool, _once, _say

COMMIT = "e568147b86031228c5fc28cb19f670ed28611baf"
_FOLDER = CACHE / "released" / COMMIT[:12]


@functools.cache
def source() -> Path:
    """A folder with the released commit's files: its chart, CRD and docs too."""
    folder = _FOLDER / "source"
    with _once(folder, "released-source") as needed:
        if needed:
            files, partial = archive(ROOT), _FOLDER / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            subprocess.run(["tar", "-x", "-C", partial], input=files, check=True)
            partial.rename(folder)
    return folder


def archive(clone: Path) -> bytes:
    """The released commit, as a tar file."""
    # In a container the clone often belongs to another user, and git would refuse it.
    command = ["git", "-c", f"safe.directory={clone}", "archive", COMMIT]
    done = subprocess.run(command, cwd=clone, capture_output=True)
    if done.returncode:
        raise MissingTool(
            f"Could not read the released commit, {COMMIT[:7]}, from git's history. In a shallow clone, "
            f"run `git fetch --unshallow`. git said: {done.stderr.decode().strip()}"
        )
    return done.stdout


@functools.cache
def python() -> tuple[str, ...]:
    """A Python that has the released package and the requirements that were locked with it, and no other."""
    environment = _FOLDER / sys.implementation.cache_tag
    with _once(environment / ".complete", "released-environment") as needed:
        if needed:
            _install(environment)
            (environment / ".complete").touch()
    return _isolated_python(environment)


def program() -> tuple[str, ...]:
    """The released `credhealer` command, as the `program` of `start_credhealer`."""
    return (*python(), "-m", "credhealer")


def _isolated_python(environment: Path) -> tuple[str, ...]:
    # Without -I, PYTHONPATH or the working folder could put the present code in its place.
    return (str(environment / "bin" / "python"), "-I")


def _install(environment: Path) -> None:
    files, interpreter = source(), _isolated_python(environment)
    _say(f"Installing the released commit into {environment}")
    subprocess.run([sys.executable, "-m", "venv", "--clear", environment], check=True)
    pip = [*interpreter, "-m", "pip", "install", "-q", "--disable-pip-version-check", "--require-hashes"]
    if subprocess.run([*pip, "-r", files / "operator" / "requirements.txt"]).returncode:
        raise MissingTool("Could not install the released commit's requirements: see pip's message.")
    # It is pure Python, and building a wheel would need a backend that its requirements do not lock.
    packages = next(environment.glob("lib/python*/site-packages"))
    shutil.copytree(files / "operator" / "credhealer", packages / "credhealer")
