"""Where a run keeps its logs, and how it gives its results: a table, and JSON."""

import json
import os
import platform
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil
from rich import box
from rich.console import Console
from rich.table import Column, Table

from e2e import ROOT
from e2e.bench.targets import Row, number

_VERDICTS = {True: "[green]met", False: "[red]MISSED", None: ""}


class Report:
    def __init__(self, kind: str) -> None:
        self.folder = ROOT / "out" / f"{kind}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}"
        self.folder.mkdir(parents=True)
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        self._machine = {
            "cpu": model[1] if model else platform.machine(),
            "cores": len(os.sched_getaffinity(0)),
            "memory_gib": round(psutil.virtual_memory().total / 2**30),
            "python": platform.python_version(),
            "load_before": round(os.getloadavg()[0], 2),
        }

    def finish(self, rows: Sequence[Row], notes: Sequence[str], **details: Any) -> int:
        """Prints and writes the results. Returns the exit status: 1 if a target was missed."""
        figures = (Column(name, justify="right") for name in ("Result", "Beside", "At most"))
        table = Table(Column("Clusters", justify="right"), "Measure", *figures, "", box=box.SIMPLE_HEAD)
        for position, row in enumerate(rows):
            if position and rows[position - 1].clusters != row.clusters:
                table.add_row()
            value, limit = f"{number(row.value)} {row.unit}", "" if row.limit is None else number(row.limit)
            table.add_row(
                f"{row.clusters:,}", row.measure, value.strip(), row.beside, limit, _VERDICTS[row.met]
            )
        Console(width=None if sys.stdout.isatty() else 120).print(table)
        machine = "{cores} cores of {cpu}, {memory_gib} GiB, Python {python}; the load was {load_before}."
        print(*notes, machine.format(**self._machine), sep="\n")

        results = [row._asdict() | {"met": row.met} for row in rows]
        document = {"arguments": sys.argv[1:], "machine": self._machine, "notes": notes, "results": results}
        (self.folder / "results.json").write_text(json.dumps(document | details, indent=2) + "\n")
        print(f"Results and logs are in {self.folder.relative_to(ROOT)}")
        return int(any(row.met is False for row in rows))
