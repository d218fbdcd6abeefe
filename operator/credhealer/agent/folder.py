"""The folder of token files. Other files in it are never touched. The supervisor imports this too."""

import errno
import os
import re
import stat
import time
from contextlib import suppress

from credhealer.core.names import HEARTBEAT_FILE

_OURS = re.compile(r"credhealer-[0-9a-f]{32}|\.credhealer-[0-9a-f]+\.tmp")
_PAGE = 4096
INODE_BYTES = 1024  # the kernel's memory for one file, roughly


def cost_of(size: int) -> int:
    """Returns the memory that a file of that many bytes takes."""
    return -(-size // _PAGE) * _PAGE + INODE_BYTES


def our_files(folder: str) -> set[str]:
    """Returns the names of the agent's files in the folder. Raises OSError if it exists but is unreadable."""
    try:
        return set(filter(_OURS.fullmatch, os.listdir(folder)))
    except (FileNotFoundError, NotADirectoryError):
        return set()


def discard(path: str) -> bool:
    """Deletes the file, or failing that empties it. Returns False if a token may still be read from it."""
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
    """Discards all of the agent's files, and returns whether that succeeded for every one."""
    try:
        # The heartbeat sorts first and so goes last: the probe needs it for as long as a token is left.
        ours = sorted(our_files(folder), reverse=True)
        left = [name for name in ours if not discard(os.path.join(folder, name))]
    except OSError:
        return False
    return not left


class Folder:
    """Writes token files, and remembers which are in place without keeping the tokens. Not thread-safe."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.is_staging = True  # new files wait under other names until `publish`
        self.held: dict[str, tuple[int, int]] = {}  # by name: the token's hash and the file's cost
        self.used = 0
        self.writes = 0
        self.failures = 0
        self._staged: set[str] = set()
        # A kubeconfig can name any path, so the names of drafts and staged files must not be guessable.
        self._prefix = f".credhealer-{os.urandom(16).hex()}"
        self._mode = 0o755
        self._left_as: tuple[int, int] | None = None

    def put(self, name: str, token: str) -> None:
        """Writes a token file atomically, unless it is unchanged.

        If the write fails, it discards the old file and raises OSError.
        """
        content = token.encode()
        entry = (hash(content), cost_of(len(content)))
        before = self.held.get(name, (0, 0))
        if entry == before:
            return
        undisturbed = not self.disturbed()
        draft = os.path.join(self.path, f"{self._prefix}.tmp")
        if self.is_staging and name not in self.held:
            self._staged.add(name)
        try:
            _create(draft, content)
            os.rename(draft, os.path.join(self.path, self._stored_as(name)))
        except OSError:
            self.failures += 1
            discard(draft)
            self.drop(name)
            self._left_as = None  # the next audit has the Secret read again
            raise
        self.held[name] = entry
        self.used += entry[1] - before[1]
        self.writes += 1
        if undisturbed:
            self._left_as = self._stamp()

    def drop(self, name: str) -> None:
        if name not in self.held and name not in self._staged:
            return
        undisturbed = not self.disturbed()
        is_gone = discard(os.path.join(self.path, self._stored_as(name)))
        self._forget(name)
        # An audit reads the whole folder, so it is asked for only if the file may still be there.
        self._left_as = self._stamp() if undisturbed and is_gone else None

    def publish(self) -> None:
        """Renames each staged file to its real name, and turns staging off."""
        self.is_staging = False
        for name in list(self._staged):
            try:
                os.rename(os.path.join(self.path, self._stored_as(name)), os.path.join(self.path, name))
            except OSError:
                self.failures += 1
                self.drop(name)
        self._staged.clear()

    def beat(self, seconds: float) -> None:
        """Tells the liveness probe that the files can be trusted for that much longer.

        The deadline is by the monotonic clock, and is stored as the modification time of an empty file.
        That needs no room, so it works on a full volume.
        """
        path, deadline = os.path.join(self.path, HEARTBEAT_FILE), time.monotonic() + seconds
        with suppress(OSError):  # the audit reports a folder that cannot be written
            try:
                os.utime(path, (deadline, deadline), follow_symlinks=False)
            except FileNotFoundError:
                _create(path, b"")
                os.utime(path, (deadline, deadline), follow_symlinks=False)

    def disturbed(self) -> bool:
        """Returns whether anything but a successful `put` or `drop` happened since the last clean audit."""
        return self._left_as is None or self._left_as != self._stamp()

    def audit(self) -> None:
        """Recreates the folder if needed, forgets files that have vanished, and discards unexpected ones.

        Raises OSError if the folder is not writable, or an unexpected file cannot be discarded.
        """
        self._left_as = None
        os.makedirs(self.path, self._mode, exist_ok=True)
        self._mode = stat.S_IMODE(os.stat(self.path).st_mode)
        stamp = self._stamp()
        unexpected = our_files(self.path) - {HEARTBEAT_FILE}
        for name in list(self.held):
            if self._stored_as(name) in unexpected:
                unexpected.remove(self._stored_as(name))
            else:
                self._forget(name)
        left = [name for name in unexpected if not discard(os.path.join(self.path, name))]
        if left or not self.writable():
            raise OSError(errno.EROFS, "")
        self._left_as = stamp

    def writable(self) -> bool:
        return os.access(self.path, os.W_OK | os.X_OK)

    def _stored_as(self, name: str) -> str:
        return f"{self._prefix}{name.rpartition('-')[2]}.tmp" if name in self._staged else name

    def _forget(self, name: str) -> None:
        self._staged.discard(name)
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
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "it is full; give the volume more room"
    return f"{os.strerror(error.errno or 0)}; make it a folder that user {os.getuid()} can write to"
