"""The files of an export. Any number of processes may write them at once, with no lock.

A running client keeps its server and rereads only its token file. So the kubeconfig names a token file of
its own, `token-file.<hash of server, CA and identity>`, which no other server's token is ever written to.
`token-file` is a copy, for scripts.
"""

import os
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.link import token_file_form, token_file_name

KUBECONFIG = "kubeconfig"
TOKEN_FILE = "token-file"

_HEADER = b"# Written by credhealer export, which will overwrite any edit.\n"
_DRAFT = ".credhealer-draft-"
_OWN_TOKEN_FILE = re.compile(rf"{TOKEN_FILE}\.[0-9a-f]{{32}}")
# A client that has just read the last kubeconfig, or another export's draft, is done well within this.
_KEEP_SECONDS = 3600
_ATTEMPTS = 20  # the folder may be deleted under us, more than once

Files = dict[str, bytes]


class NotOurs(Exception):
    """The folder holds a kubeconfig that an export did not write."""


def files_for(kubeconfig: Kubeconfig) -> Files:
    """Returns the files to export in writing order, with the token files before the kubeconfig."""
    own = f"{TOKEN_FILE}.{token_file_name('', kubeconfig).rpartition('-')[2]}"
    tokens = dict.fromkeys((own, TOKEN_FILE), kubeconfig.token.encode()) if kubeconfig.token else {}
    return tokens | {KUBECONFIG: _HEADER + token_file_form(kubeconfig, f"./{own}")}


def write(folder: Path, files: Files) -> None:
    """Writes the files, and retries if the folder is deleted meanwhile. Raises NotOurs or OSError."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            _write(folder, files)
        except (FileNotFoundError, FileExistsError):
            if not attempts_left:
                raise
        else:
            return


def is_whole(folder: Path) -> bool:
    """Returns whether the kubeconfig and the token files that it needs exist.

    Contents are not compared, because another export may have written them from a newer Secret.
    """
    try:
        named = _token_file_of((folder / KUBECONFIG).read_bytes())
    except OSError:
        return False
    return not named or all((folder / name).exists() for name in (named, TOKEN_FILE))


def _write(folder: Path, files: Files) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    before = b""
    with suppress(FileNotFoundError):
        before = (folder / KUBECONFIG).read_bytes()
    if before and not before.startswith(_HEADER):
        raise NotOurs
    if superseded := _token_file_of(before):
        with suppress(FileNotFoundError):
            os.utime(folder / superseded)  # it is kept for a while from now, however old its token is
    for name, content in files.items():
        _replace(folder / name, content)
    if TOKEN_FILE not in files and superseded:
        (folder / TOKEN_FILE).unlink(missing_ok=True)
    for path in folder.iterdir():
        if path.name not in files and (_OWN_TOKEN_FILE.fullmatch(path.name) or path.name.startswith(_DRAFT)):
            with suppress(FileNotFoundError):
                if time.time() - path.lstat().st_mtime > _KEEP_SECONDS:
                    path.unlink()


def _token_file_of(kubeconfig: bytes) -> str | None:
    found = re.search(rf"tokenFile: \./({_OWN_TOKEN_FILE.pattern})", kubeconfig.decode(errors="replace"))
    return found[1] if found else None


def _replace(path: Path, content: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(prefix=_DRAFT, dir=path.parent)  # private to the user
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(draft, path)
    except OSError:
        Path(draft).unlink(missing_ok=True)
        raise
