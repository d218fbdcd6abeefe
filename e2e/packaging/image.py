"""Builds a Dockerfile into an OCI archive, with buildah, which needs no daemon."""

import hashlib
import json
import tarfile
import tempfile
from pathlib import Path

from e2e.packaging import run, stand_in_base
from e2e.tools import CACHE, conda_prefix, tool

STAND_IN = "stand-in"


def build(folder: Path, name: str, archive: Path, base: str | None = None) -> None:
    """`base` replaces the Dockerfile's own. With STAND_IN, the build itself uses no network."""
    # chroot isolation: RUN lines need neither cgroups nor a network of their own.
    options = ["--isolation=chroot", f"--tag={name}"]
    if base == STAND_IN:
        wheels = stand_in_base.download_wheels(folder / "operator" / "requirements.txt", CACHE)
        options += ["--pull-never", f"--volume={wheels}:/wheels:ro", f"--build-arg=BASE={_stand_in()}"]
    elif base:
        options.append(f"--build-arg=BASE={base}")
    _buildah("build", *options, str(folder))
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        _buildah("push", "--quiet", name, f"oci-archive:{scratch}/image.tar:{name}")
        Path(scratch, "image.tar").rename(archive)
    _buildah("rmi", name)


def digest_of(archive: Path) -> str:
    with tarfile.open(archive) as tar:
        (manifest,) = json.load(tar.extractfile("index.json"))["manifests"]  # type: ignore[arg-type]
    return str(manifest["digest"])


def _stand_in() -> str:
    recipe = hashlib.sha256(Path(stand_in_base.__file__).read_bytes()).hexdigest()[:12]
    name = f"localhost/credhealer-stand-in-base:{recipe}"
    if name not in _buildah("images", "--format={{.Name}}:{{.Tag}}").split():
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, "root.tar")
            stand_in_base.write_root(conda_prefix(f"python={stand_in_base.PYTHON_VERSION}", "pip"), root)
            container = _buildah("from", "scratch").strip()
            _buildah("add", "--quiet", container, str(root), "/")
        _buildah("config", "--env=PATH=/usr/local/bin:/bin", "--env=LANG=C.UTF-8", container)
        _buildah("commit", "--quiet", "--rm", container, name)
    return name


def _buildah(*args: str) -> str:
    return run(tool("buildah"), *args)
