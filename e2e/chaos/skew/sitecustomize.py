"""Shifts `time.time` by the seconds in the file $CLOCK_SKEW_FILE, in a Python that has this on its path."""

import mmap
import os
import struct
import time

with open(os.environ["CLOCK_SKEW_FILE"], "rb") as _file:
    _skew = mmap.mmap(_file.fileno(), 8, prot=mmap.PROT_READ)
_true_time = time.time


class _SkewedClock:
    """Not a function, which would turn into a method where a class keeps it as an attribute."""

    def __call__(self) -> float:
        return _true_time() + float(struct.unpack("d", _skew[:8])[0])


time.time = _SkewedClock()
