"""A stand-in for python:3.12-slim, and the wheels to install into it, where no registry is reached."""

import hashlib
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

PYTHON_VERSION = "3.12"

# All that the Dockerfile's RUN lines and the tests' `kubectl exec` call besides Python.
PROGRAMS = ("sh", "cat", "chmod", "cp", "ls")
# Python and manylinux wheels take these from the system. None of the programs above brings them in.
GLIBC_PARTS = ("libdl.so.2", "libm.so.6", "libpthread.so.0", "libresolv.so.2", "librt.so.1", "libutil.so.1")
# The official image has no bytecode for the standard library either.
LEFT_OUT = re.compile(
    r"usr/local/(conda-meta|include|man|share|sbin|lib/t(cl|k)[^/]*|.*\.a|(?!.*site-packages).*/__pycache__)"
)
FILES = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/sh\n",
    "etc/group": "root:x:0:\n",
    # Offline pip is set here, so that the Dockerfile needs no line for the sake of tests.
    "etc/pip.conf": "[global]\nno-index = true\nfind-links = /wheels\n",
}


def write_root(python_prefix: Path, archive: Path) -> None:
    """Packs conda-forge's Python under /usr/local, as in the official image, over this machine's libc."""
    with tarfile.open(archive, "w") as tar:
        for folder, mode in (("tmp", 0o1777), ("root", 0o700), ("var/run", 0o755)):
            entry = tarfile.TarInfo(folder)
            entry.type, entry.mode = tarfile.DIRTYPE, mode
            tar.addfile(entry)
        for name, text in FILES.items():
            _add_file(tar, name, text.encode(), 0o644)
        for name, source in _system_files().items():
            _add_file(tar, name, source.read_bytes(), 0o755)
        tar.add(
            python_prefix, "usr/local", filter=lambda entry: None if LEFT_OUT.fullmatch(entry.name) else entry
        )


def download_wheels(requirements: Path, cache: Path) -> Path:
    """Returns a folder with the locked wheels for the image's Python, which need not be this one."""
    folder = cache / f"wheels-{hashlib.sha256(requirements.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        partial = folder.with_suffix(".part")
        download = [sys.executable, "-m", "pip", "download", "-q", "--disable-pip-version-check", "--no-deps"]
        choice = ["--only-binary=:all:", f"--python-version={PYTHON_VERSION}", "--require-hashes"]
        subprocess.run([*download, *choice, "-r", requirements, "-d", partial], check=True)
        partial.rename(folder)
    return folder


def _system_files() -> dict[str, Path]:
    programs = {f"bin/{name}": Path(shutil.which(name, path=os.defpath) or name) for name in PROGRAMS}
    listing = subprocess.run(["ldd", *programs.values()], check=True, capture_output=True, text=True).stdout
    libraries = {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}
    libc = next(library for library in libraries if library.name == "libc.so.6")
    libraries |= {libc.with_name(name) for name in GLIBC_PARTS}
    return programs | {str(library).lstrip("/"): library for library in sorted(libraries)}


def _add_file(tar: tarfile.TarFile, name: str, content: bytes, mode: int) -> None:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = len(content), mode
    tar.addfile(entry, io.BytesIO(content))
