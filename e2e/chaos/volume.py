"""A small memory-backed volume, like a pod's, that can be filled up or made read-only. Linux only.

It is mounted in a user and mount namespace of its own, so it needs no privilege and goes with its holder.
"""

import errno
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from e2e.local.wait import wait_for


class Volume:
    def __init__(self, mount_point: Path, size: int = 2**20) -> None:
        mount_point.mkdir(parents=True, exist_ok=True)
        self._holder = subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", "sh"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=mount_point.parent,
            env={"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "PLACE": str(mount_point)},
            start_new_session=True,
            bufsize=0,
        )
        if not self._mount(f"-t tmpfs -o size={size} tokens"):
            raise OSError("Cannot mount a tmpfs in a user namespace. Allow unprivileged user namespaces.")
        self.path = Path(f"/proc/{self._holder.pid}/root{mount_point}")

    def _mount(self, arguments: str) -> bool:
        assert self._holder.stdin
        assert self._holder.stdout
        self._holder.stdin.write(f'mount {arguments} "$PLACE" 2>/dev/null; echo $?\n'.encode())
        return self._holder.stdout.readline() == b"0\n"

    @contextmanager
    def read_only(self) -> Iterator[None]:
        # The kernel refuses for as long as a file is open for writing.
        wait_for(lambda: self._mount("-o remount,bind,ro tokens"), "the volume to be read-only")
        try:
            yield
        finally:
            wait_for(lambda: self._mount("-o remount,bind,rw tokens"), "the volume to be writable")

    @contextmanager
    def full(self) -> Iterator[None]:
        """Takes all the room that is free now. What a removed file gives back can be used again."""
        ballast = self.path / "ballast"
        try:
            with ballast.open("wb", buffering=0) as file:
                while True:
                    file.write(bytes(65536))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        try:
            yield
        finally:
            ballast.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._holder.communicate()
