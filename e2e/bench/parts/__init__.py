"""The parts of the benchmark. Each file here defines `PART`, and its name is what `--part` selects."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from e2e.bench.scale import Run
from e2e.bench.stage import Options, Stage
from e2e.bench.targets import Figures, FleetFigures, Row


@dataclass(frozen=True)
class FleetPart:
    """A step that is taken on each fleet, after the operator's first start.

    `measure` adds to `run.figures`, and `rows` turns the figures into verdicts. A part that needs a running
    operator calls `run.ensure_operator()` first.
    """

    order: int  # the lowest goes first
    measure: Callable[[Run], Awaitable[None]]
    rows: Callable[[FleetFigures], Iterable[Row]]
    tools: Sequence[str] = ()  # from e2e/tools.py
    # Figures that may grow only as the fleet does: see `targets.growth_rows`.
    linear: Mapping[str, tuple[str, float]] = field(default_factory=dict)
    smallest_fleet_only: bool = False


@dataclass(frozen=True)
class StandalonePart:
    """A measurement on a control plane of its own, where it creates and starts what it needs."""

    measure: Callable[[Stage, Options], Awaitable[Figures]]
    rows: Callable[[Figures], Iterable[Row]]
    tools: Sequence[str] = ()
    # If so, it runs while the fleets are loaded. Otherwise it runs last, with the machine to itself.
    tolerates_load: bool = False


def all_parts() -> dict[str, FleetPart | StandalonePart]:
    """Imports every file of this package, and returns the parts by name."""
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return {name: importlib.import_module(f"{__name__}.{name}").PART for name in names}
