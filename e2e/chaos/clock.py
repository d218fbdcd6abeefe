"""A wall clock that can be set, for a Python process that is started with its `environment`."""

import os
import struct
from pathlib import Path


class Clock:
    def __init__(self, file: Path) -> None:
        self._file = file
        file.write_bytes(bytes(8))
        path = [str(Path(__file__).parent / "skew"), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.environment = {"PYTHONPATH": os.pathsep.join(path), "CLOCK_SKEW_FILE": str(file)}

    def skew(self, seconds: float) -> None:
        with self._file.open("r+b") as file:
            file.write(struct.pack("d", seconds))
