"""Reads every token file in a folder every 50 s, as a fleet's healed clients do, spread evenly."""

import sys
import time
from contextlib import suppress
from pathlib import Path

_PERIOD, _BATCHES = 50, 100


def main(folder: Path) -> None:
    while True:
        started, files = time.monotonic(), sorted(folder.glob("credhealer-*"))
        for batch in range(_BATCHES):
            for file in files[batch::_BATCHES]:
                with suppress(FileNotFoundError):
                    file.read_bytes()
            time.sleep(max(started + (batch + 1) * _PERIOD / _BATCHES - time.monotonic(), 0))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
