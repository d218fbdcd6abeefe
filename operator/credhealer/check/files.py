"""Finds the credentials in files."""

from collections.abc import Iterator, Sequence
from typing import IO

import click

from credhealer.core.api.text import printable
from credhealer.core.subjects.files import Found, found_in_files
from credhealer.core.subjects.manifests import MANIFEST_LIMITS
from credhealer.errors import CannotRun


def scan(paths: Sequence[str], keep_kubeconfigs: bool) -> list[Found]:
    return [each if keep_kubeconfigs else Found(each.subject, None) for each in found_in_files(_read(paths))]


def _read(paths: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    for path in dict.fromkeys(paths):
        name = "stdin" if path == "-" else click.format_filename(path)
        try:
            with click.open_file(path, "rb") as file:
                raw = _up_to_the_limit(file)
        except FileNotFoundError:
            raise CannotRun(f"The file {printable(name)} does not exist: check its path.") from None
        except IsADirectoryError:
            raise CannotRun(f"{printable(name)} is a folder: name the files in it.") from None
        except OSError as error:
            cause = error.strerror or "no cause given"
            raise CannotRun(
                f"The file {printable(name)} cannot be read ({cause}): check its path and permissions."
            ) from None
        yield name, raw


def _up_to_the_limit(file: IO[bytes]) -> bytes:
    """In pieces, since asking for the whole limit at once would reserve that much memory."""
    raw = bytearray()
    while len(raw) <= MANIFEST_LIMITS.size and (piece := file.read(1024 * 1024)):
        raw += piece
    return bytes(raw)
