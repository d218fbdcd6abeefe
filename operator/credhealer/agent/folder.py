"""The folder of token files. Other files in it are never touched. The supervisor imports this too."""

import errno
import os
import re
import stat
from contextlib import suppress

_OURS = re.compile(r"credhealer-[0-9a-f]{32}|\.credhealer-[0-9]+\.tmp")
_PAGE = 4096
_INODE = 1024  # the kernel's memory for one file, roughly


def our_files(folder: str) -> set[str]:
    """Raises OSError if the folder is there but cannot be read."""
    try:
        return set(filter(_OURS.fullmatch, os.listdir(folder)))
    except (FileNotFoundError, NotADirectoryError):
        return set()


def discard(path: str) -> bool:
    """Whether no token can be read from `path` any more."""
    try:
        os.unlink(path)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError:
        # A file in a write-protected folder can still be emptied, and client-go takes that for no file.
        try:
            found = os.lstat(path)
            if stat.S_ISREG(found.st_mode) and found.st_size:
                os.close(os.open(path, os.O_WRONLY | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK))
        except OSError:
            return False
    return True


def sweep(folder: str) -> bool:
    """Discards every file of ours, and says whether all went."""
    try:
        left = [name for name in our_files(folder) if not discard(os.path.join(folder, name))]
    except OSError:
        return False
    return not left


class Folder:
    """Writes token files, and remembers which are in place without keeping the tokens. Not thread-safe."""

    def __init__(self, path: str, capacity: int | None = None) -> None:
        self.path = path
        self.held: dict[str, tuple[int, int]] = {}  # by name: the token's hash and the file's cost
        self.used = 0
        self.writes = 0
        self.failures = 0
        self._capacity = capacity
        self._mode = 0o755
        self._left_as: tuple[int, int] | None = None

    def put(self, name: str, token: str) -> None:
        """Raises OSError, after discarding the older file."""
        content = token.encode()
        entry = (hash(content), -(-len(content) // _PAGE) * _PAGE + _INODE)
        before = self.held.get(name, (0, 0))
        if entry == before:
            return
        undisturbed = not self.disturbed()
        draft = os.path.join(self.path, f".credhealer-{os.getpid()}.tmp")
        try:
            if self._capacity is not None and self.used + entry[1] - before[1] > self._capacity:
                raise OSError(errno.ENOMEM, "")
            _create(draft, content)
            os.rename(draft, os.path.join(self.path, name))
        except OSError:
            self.failures += 1
            discard(draft)
            self.drop(name)
            raise
        self.held[name] = entry
        self.used += entry[1] - before[1]
        self.writes += 1
        if undisturbed:
            self._left_as = self._stamp()

    def drop(self, name: str) -> None:
        self._forget(name)
        self._left_as = None  # the next audit makes sure that it went
        discard(os.path.join(self.path, name))

    def disturbed(self) -> bool:
        """Whether anything but a successful `put` has happened here since the last clean audit."""
        return self._left_as is None or self._left_as != self._stamp()

    def audit(self) -> None:
        """Puts the folder back, forgets files that have vanished, and discards those not held.

        Raises OSError if the folder cannot be kept true.
        """
        self._left_as = None
        os.makedirs(self.path, self._mode, exist_ok=True)
        self._mode = stat.S_IMODE(os.stat(self.path).st_mode)
        stamp = self._stamp()
        present = our_files(self.path)
        for name in self.held.keys() - present:
            self._forget(name)
        left = [name for name in present - self.held.keys() if not discard(os.path.join(self.path, name))]
        if left or not self.writable():
            raise OSError(errno.EROFS, "")
        self._left_as = stamp

    def writable(self) -> bool:
        return os.access(self.path, os.W_OK | os.X_OK)

    def _forget(self, name: str) -> None:
        self.used -= self.held.pop(name, (0, 0))[1]

    def _stamp(self) -> tuple[int, int] | None:
        try:
            found = os.stat(self.path)
        except OSError:
            return None
        return found.st_ino, found.st_ctime_ns


def _create(path: str, content: bytes) -> None:
    # Others may write in the folder, so a link planted under this name must not be followed.
    with suppress(FileNotFoundError):
        os.unlink(path)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), "wb") as file:
        file.write(content)


def explain(error: OSError) -> str:
    if error.errno == errno.ENOMEM:
        return "the files have used up their share of the container's memory; raise its memory limit"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "it is full; give the volume more room"
    return f"{os.strerror(error.errno or 0)}; make it a folder that user {os.getuid()} can write to"
