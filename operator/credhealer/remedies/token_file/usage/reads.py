"""The Lease annotation in which an agent reports reads of its token files to the operator.

The text is `1:SECONDS:BASE64`, where SECONDS is how long it has watched a complete folder. Each file takes
8 bytes: its `digest`, the seconds since its last read, and the seconds that its run of reads has lasted.
"""

import base64
import hashlib
import struct
from collections.abc import Iterable
from typing import NamedTuple

from credhealer.core.limits import REREAD

# Cluster API makes a request every 10 s. The rest is for a slow server.
LONGEST_GAP = 80
# An object's annotations may take 256 KiB.
MOST_FILES = 23_000

_LONGEST_SPAN = 255
_ENTRY = struct.Struct("6sBB")


class FileReads(NamedTuple):
    """The latest unbroken run of reads of one file, in seconds."""

    silent_for: int
    read_for: int  # from its first read to its last

    @property
    def is_steady(self) -> bool:
        """Whether the file is reread regularly. A single read may be a person's or a one-off client's."""
        return self.read_for >= REREAD * 0.8


class Reads(NamedTuple):
    watched_for: int
    by_file: dict[bytes, FileReads]  # by `digest`


def digest(file_name: str) -> bytes:
    """Returns the short hash that stands for a token file in a Lease.

    The name itself is kept out, because anyone who knows it can make a consumer send that token elsewhere.
    """
    return hashlib.sha256(file_name.encode(errors="replace")).digest()[:6]


def encode(watched_for: float, runs: Iterable[tuple[bytes, float, float]]) -> str:
    packed = bytearray()
    for file, silent_for, read_for in runs:
        packed += _ENTRY.pack(file, int(silent_for), min(int(read_for), _LONGEST_SPAN))
    return f"1:{min(int(watched_for), _LONGEST_SPAN)}:{base64.b64encode(packed).decode()}"


def decode(text: str | None) -> Reads | None:
    """Parses the reads annotation. Returns None if it is absent, malformed or of an unknown version."""
    alike: dict[FileReads, FileReads] = {}  # so that memory holds one copy of each
    try:
        version, watched_for, packed = (text or "").split(":")
        entries = _ENTRY.iter_unpack(base64.b64decode(packed, validate=True))
        found = {file: alike.setdefault(seen := FileReads(*spans), seen) for file, *spans in entries}
        return Reads(int(watched_for), found) if version == "1" else None
    except (ValueError, struct.error):
        return None
