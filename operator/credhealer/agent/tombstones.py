"""Remembers, for the life of the pod, which token files must never be written again.

A consumer may keep a connection to the wrong server long after the copy that led it there has gone. So each
such file has a tombstone: an empty file in the token folder, which no sweep removes.
"""

import os
import re
from contextlib import suppress

# A namespace that needs more gets one tombstone for all of its files, so that the folder stays bounded.
MOST_PER_NAMESPACE = 1024

EVERY_FILE = b""
_NAME = re.compile(r"\.withheld\.([a-z0-9-]+)\.((?:[0-9a-f]{12})?)")


class Tombstones:
    """The set of withheld token files, each identified by namespace and `reads.digest`. Not thread-safe."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._digests: dict[str, set[bytes]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._digests.values()))

    def cover(self, namespace: str, digest: bytes) -> bool:
        digests = self._digests.get(namespace, ())
        return digest in digests or EVERY_FILE in digests

    def add(self, namespace: str, digest: bytes) -> None:
        digests = self._digests.setdefault(namespace, set())
        digest = digest if len(digests) < MOST_PER_NAMESPACE else EVERY_FILE
        digests.add(digest)
        with suppress(OSError):  # the next `sync` tries again, and reports it
            self._store(namespace, digest)

    def sync(self) -> None:
        """Loads the tombstones of earlier watchers, and puts back any that are missing. Raises OSError."""
        matches = filter(None, map(_NAME.fullmatch, os.listdir(self._folder)))
        stored = {(found[1], bytes.fromhex(found[2])) for found in matches}
        for namespace, digest in stored:
            self._digests.setdefault(namespace, set()).add(digest)
        for namespace, digests in self._digests.items():
            for digest in digests:
                if (namespace, digest) not in stored:
                    self._store(namespace, digest)

    def _store(self, namespace: str, digest: bytes) -> None:
        path = os.path.join(self._folder, f".withheld.{namespace}.{digest.hex()}")
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644))
