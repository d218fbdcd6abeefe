"""Finds the credentials in files."""

import os
from collections.abc import Sequence
from io import BytesIO
from typing import IO

import click

from credhealer.core.api.text import printable
from credhealer.core.kubeconfig import UnreadableKubeconfig
from credhealer.core.subjects.census import Census, Scope
from credhealer.core.subjects.documents import MANIFEST_LIMITS, too_large
from credhealer.core.subjects.files import Files
from credhealer.errors import CannotRun


def scan(paths: Sequence[str], scope: Scope) -> Census:
    census = Census(scope, is_from_files=True)
    files = Files(census)
    for path in dict.fromkeys(paths):
        try:
            if listed := _path_list(path):
                present = [one for one in listed if os.path.exists(one)]
                census.notes += [f"{_name(one)} does not exist." for one in listed if one not in present]
                files.merge(_name(path), [(_name(one), _read(one)) for one in present])
            else:
                files.read(_name(path), _read(path))
        except UnreadableKubeconfig as error:
            files.refuse(_name(path), error)
    files.finish()
    if scope.context is not None and not files.has_met_the_context:
        raise CannotRun(
            f"No plain kubeconfig that could be read has a context {printable(scope.context)}: "
            "--all-contexts shows those that there are."
        )
    return census


def is_file(path: str) -> bool:
    return path == "-" or os.path.lexists(path) or bool(_path_list(path))


def _path_list(text: str) -> list[str]:
    """Splits a KUBECONFIG-style list of paths, of which some may not exist.

    Returns an empty list if `text` is a single path, or if none of the paths exists.
    """
    paths = (
        [] if os.path.lexists(text) else [os.path.expanduser(one) for one in text.split(os.pathsep) if one]
    )
    return list(dict.fromkeys(paths)) if os.pathsep in text and any(map(os.path.exists, paths)) else []


def _name(path: str) -> str:
    return "stdin" if path == "-" else click.format_filename(path)


def _read(path: str) -> bytes:
    name = printable(_name(path))
    try:
        with click.open_file(path, "rb") as file:
            return _up_to_the_limit(file)
    except FileNotFoundError:
        remedy = "check its path or, for a Secret of that name, add -n NAMESPACE"
        raise CannotRun(f"The file {name} does not exist: {remedy}.") from None
    except IsADirectoryError:
        raise CannotRun(f"{name} is a folder: name the files in it.") from None
    except OSError as error:
        cause = error.strerror or "no cause given"
        raise CannotRun(
            f"The file {name} cannot be read ({cause}): check its path and permissions."
        ) from None


def _up_to_the_limit(file: IO[bytes]) -> bytes:
    """Reads a whole file, and raises UnreadableKubeconfig if it exceeds the size limit.

    It reads in chunks, because a pipe has no size and one large read would allocate the whole limit.
    """
    if os.fstat(file.fileno()).st_size > MANIFEST_LIMITS.size:
        raise too_large()
    raw = BytesIO()
    while piece := file.read(1024 * 1024):
        if raw.tell() + len(piece) > MANIFEST_LIMITS.size:
            raise too_large()
        raw.write(piece)
    return raw.getvalue()
