"""Released versions of credhealer, taken from git history, to upgrade from or to use as a control.

The module's own `COMMIT`, `source`, `python` and `program` are those of the latest release.
"""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from e2e import ROOT
from e2e.tools import CACHE, MissingTool, _once, _say


@dataclass(frozen=True)
class Release:
    version: str
    commit: str

    def source(self) -> Path:
        """A folder with the commit's files: its chart, CRD and docs too."""
        folder = self._folder / "source"
        with _once(folder, f"released-source-{self.version}") as needed:
            if needed:
                files, partial = self.archive(ROOT), self._folder / "partial"
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir(parents=True)
                subprocess.run(["tar", "-x", "-C", partial], input=files, check=True)
                partial.rename(folder)
        return folder

    def archive(self, clone: Path) -> bytes:
        """The commit, as a tar file."""
        # In a container the clone often belongs to another user, and git would refuse it.
        command = ["git", "-c", f"safe.directory={clone}", "archive", self.commit]
        done = subprocess.run(command, cwd=clone, capture_output=True)
        if done.returncode:
            raise MissingTool(
                f"Could not read the released commit, {self.commit[:7]}, from git's history. In a shallow "
                f"clone, run `git fetch --unshallow`. git said: {done.stderr.decode().strip()}"
            )
        return done.stdout

    def python(self) -> tuple[str, ...]:
        """A Python that has this release and the requirements that were locked with it, and no other."""
        environment = self._folder / sys.implementation.cache_tag
        with _once(environment / ".complete", f"released-environment-{self.version}") as needed:
            if needed:
                self._install(environment)
                (environment / ".complete").touch()
        return _isolated_python(environment)

    def program(self) -> tuple[str, ...]:
        """This release's `credhealer` command, as the `program` of `start_credhealer`."""
        return (*self.python(), "-m", "credhealer")

    @property
    def _folder(self) -> Path:
        return CACHE / "released" / self.commit[:12]

    def _install(self, environment: Path) -> None:
        files, interpreter = self.source(), _isolated_python(environment)
        _say(f"Installing credhealer {self.version} into {environment}")
        subprocess.run([sys.executable, "-m", "venv", "--clear", environment], check=True)
        pip = [*interpreter, "-m", "pip", "install", "-q", "--disable-pip-version-check", "--require-hashes"]
        if subprocess.run([*pip, "-r", files / "operator" / "requirements.txt"]).returncode:
            raise MissingTool("Could not install the released commit's requirements: see pip's message.")
        # It is pure Python, and building a wheel would need a backend that its requirements do not lock.
        packages = next(environment.glob("lib/python*/site-packages"))
        shutil.copytree(files / "operator" / "credhealer", packages / "credhealer")


def _isolated_python(environment: Path) -> tuple[str, ...]:
    # Without -I, PYTHONPATH or the working folder could put the present code in its place.
    return (str(environment / "bin" / "python"), "-I")


LATEST = Release("0.3.0", "a8983f975195c0b5ee1c00dcd58062bdc6ea9960")
SECOND = Release("0.2.0", "a2adc4203594776a0d177eda1cdad4ffa8462717")
OLDEST = Release("0.1.0", "e568147b86031228c5fc28cb19f670ed28611baf")
ALL = (OLDEST, SECOND, LATEST)

COMMIT, source, python, program = LATEST.commit, LATEST.source, LATEST.python, LATEST.program
