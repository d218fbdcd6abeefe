"""What a program and its children use, as the kernel counts it."""

import re
from pathlib import Path

import psutil

from e2e.local.process import Process

MIB = 2**20
_PAGE = 4096


def family(process: Process) -> list[psutil.Process]:
    return [psutil.Process(process.pid), *process.children()]


def cpu_seconds(process: Process) -> float:
    return sum(sum(member.cpu_times()[:2]) for member in family(process))


def open_files(process: Process) -> int:
    return sum(member.num_fds() for member in family(process))


def anonymous_mib(process: Process) -> float:
    """Without the pages of files, which the kernel may take back, and so hide a leak."""
    sizes = [member.memory_info() for member in family(process)]
    return sum(size.rss - size.shared for size in sizes) / MIB


def peak_mib(process: Process) -> float:
    """The sum of each process's own peak, so pages that they share count more than once."""
    statuses = "".join(Path(f"/proc/{member.pid}/status").read_text() for member in family(process))
    peaks = re.findall(r"VmHWM:\s*(\d+) kB", statuses)
    if not peaks:
        raise OSError("this kernel's /proc does not report peak memory")
    return sum(map(int, peaks)) / 1024


def volume_mib(folder: Path) -> float:
    """What the files would take on a memory-backed volume, which holds whole pages."""
    return sum(-(-file.stat().st_size // _PAGE) for file in folder.iterdir()) * _PAGE / MIB
