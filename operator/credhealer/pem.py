"""Hands a certificate or key to ssl, which loads them only from paths."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def in_memory(pem: bytes) -> Iterator[str]:
    """A path to `pem` that is on no disk, and may be read only once."""
    if hasattr(os, "memfd_create"):  # a Python built for an old libc, as conda's is, lacks it
        with open(os.memfd_create("pem"), "wb", buffering=0) as file:
            file.write(pem)
            yield f"/proc/self/fd/{file.fileno()}"
        return
    read_end, write_end = os.pipe()
    with open(read_end, "rb"):
        with open(write_end, "wb", buffering=0) as pipe:
            os.set_blocking(write_end, False)  # What does not fit is cut off, and then fails to load.
            pipe.write(pem)
        yield f"/dev/fd/{read_end}"
