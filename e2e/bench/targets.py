"""Holds the figures against their targets. A measure that was not run has no row."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

Figures = dict[str, float]

# From this size on, the p99 of the delays counts only over that many samples.
LARGE_FLEET, LARGE_FLEET_SAMPLES = 10_000, 2000
_OPERATOR_MIB, _OPERATOR_MIB_ABOVE_1000 = 125, 220
_AGENT_MIB = 50
# Ten times the fleet may take fifteen times as long, for noise. Quadratic growth would take a hundred.
LINEAR_SLACK = 1.5


class Row(NamedTuple):
    clusters: int
    measure: str
    value: float
    unit: str
    beside: str = ""
    limit: float | None = None

    @property
    def met(self) -> bool | None:
        return None if self.limit is None else self.value <= self.limit


class FleetFigures(NamedTuple):
    """The figures of one fleet. Each method yields one row, or none if a figure was not measured."""

    size: int
    figures: Figures

    @classmethod
    def by_size(cls, figures: Figures) -> list["FleetFigures"]:
        """Sorts figures whose names end in "@SIZE" into their fleets."""
        fleets = defaultdict[int, Figures](dict)
        for key, value in figures.items():
            name, _, size = key.partition("@")
            fleets[int(size)][name] = value
        return [cls(*one) for one in fleets.items()]

    def row(self, key: str, measure: str, unit: str, limit: float | None = None) -> Iterator[Row]:
        if key in self.figures:
            yield Row(self.size, measure, self.figures[key], unit, limit=limit)

    def against(
        self, key: str, measure: str, unit: str, name: str, other: str, times: float | None = None
    ) -> Iterator[Row]:
        """Shows the figure beside `other`, which is called `name`, and limits it to `times` that one."""
        if key in self.figures and other in self.figures:
            value, base = self.figures[key], self.figures[other]
            beside = f"{name} {number(base)}" + (f" (x{value / base:.2f})" if times and base else "")
            yield Row(self.size, measure, value, unit, beside, times and times * base)


def p99_ms(seconds: Sequence[float]) -> float:
    return sorted(seconds)[math.ceil(0.99 * len(seconds)) - 1] * 1000


def operator_mib(size: int) -> int:
    """Returns the limit on the operator's peak memory, with or without its webhook."""
    return _OPERATOR_MIB if size <= 1000 else _OPERATOR_MIB_ABOVE_1000


def common_rows(fleet: FleetFigures) -> Iterator[Row]:
    """Yields the rows of what is measured on every fleet, whichever parts were chosen."""
    yield from fleet.against("start_reported_s", "Start to all reconciled", "s", "links", "start_linked_s")
    yield from fleet.row("operator_peak_mib", "Operator's peak memory", "MiB", operator_mib(fleet.size))
    yield from fleet.row("agent_peak_mib", "Agent's peak memory", "MiB", _AGENT_MIB)
    yield from fleet.row("agent_restarts", "Restarts of the agent's watcher", "", 0)
    yield from fleet.row("token_volume_mib", "Token volume", "MiB")


def growth_rows(fleets: Mapping[int, Figures], linear: Mapping[str, tuple[str, float]]) -> Iterator[Row]:
    """Compares the two largest fleets. `linear` has each figure's name and its slack over linear growth."""
    if len(fleets) < 2:
        return
    small, large = sorted(fleets)[-2:]
    for key, (measure, slack) in linear.items():
        if key in fleets[large]:
            growth, ratio = fleets[large][key] / fleets[small][key], large / small
            name = f"Growth of {measure} from {small:,}"
            yield Row(large, name, growth, "times", f"linear {number(ratio)}", ratio * slack)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
