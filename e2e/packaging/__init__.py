"""What `make release` builds and pushes, all from the version in the package."""

import subprocess
from collections.abc import Mapping
from os import environ
from pathlib import Path
from typing import NamedTuple

from credhealer import __version__

# The image's name in its archive. No node asks a registry for an image that was loaded onto it.
LOADED_REPOSITORY = "localhost/credhealer"


class Dist(NamedTuple):
    """The files of a release."""

    folder: Path

    @property
    def wheel(self) -> Path:
        return self.folder / f"credhealer-{__version__}-py3-none-any.whl"

    @property
    def chart(self) -> Path:
        return self.folder / f"credhealer-{__version__}.tgz"

    @property
    def image(self) -> Path:
        return self.folder / f"credhealer-{__version__}.oci.tar"

    @property
    def sbom(self) -> Path:
        return self.folder / f"credhealer-{__version__}.spdx.json"

    @property
    def checksums(self) -> Path:
        return self.folder / "SHA256SUMS"

    @property
    def pushed(self) -> Path:
        """The image and the chart in their registry, each by its digest: what there is to sign."""
        return self.folder / "pushed.txt"


def run(*command: str | Path, env: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(command, env={**environ, **(env or {})}, capture_output=True, text=True)
    if done.returncode:
        said = (done.stdout + done.stderr).strip()
        raise ChildProcessError(f"{Path(command[0]).name} {command[1]} failed:\n{said}")
    return done.stdout
