"""Holds the figures against their targets. A measure that was not run has no row."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from e2e.bench.scale import Figures

_CPU_TIMES_FLOOR = 3
_DELAY_TIMES_FLOOR = 2
_WEBHOOK_TIMES_DIRECT = 2
_OPERATOR_MIB, _OPERATOR_MIB_ABOVE_1000 = 125, 220
_AGENT_MIB = 50
_STATUS_CPU_SECONDS = 3
_CHECK_FILE_CPU_SECONDS = 1
_MEMORY_SPREAD = 0.1
# Ten times the fleet may take fifteen times as long, for noise. Quadratic growth would take a hundred.
_LINEAR_SLACK = 1.5
_LINEAR_SLACK_OF_CPU = 1.2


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


def rebuild_rows(figures: Figures) -> Iterator[Row]:
    for key, measure, unit, limit in (
        ("rebuilds", f"Cache rebuilds in {figures['expiries']:g} expiries", "", 0),
        ("requests", "Consumer's requests", "", None),
        ("relisted_mib", "Consumer's relisting", "MiB", None),
        ("cpu_s", "Consumer's CPU", "s", None),
    ):
        control = f"control {number(figures[f'control_{key}'])}"
        yield Row(int(figures["clusters"]), measure, figures[f"healed_{key}"], unit, control, limit)


def fleet_rows(size: int, figures: Figures) -> Iterator[Row]:
    def row(key: str, measure: str, unit: str, limit: float | None = None) -> Iterator[Row]:
        if key in figures:
            yield Row(size, measure, figures[key], unit, limit=limit)

    def against(
        key: str, measure: str, unit: str, name: str, other: str, times: float | None
    ) -> Iterator[Row]:
        if key in figures and other in figures:
            beside = f"{name} {number(figures[other])}"
            yield Row(size, measure, figures[key], unit, beside, times and times * figures[other])

    floor = "floor_link_p99_ms"
    yield from against(
        "operator_cpu_ms", "Operator CPU a rotation", "ms", "floor", "floor_cpu_ms", _CPU_TIMES_FLOOR
    )
    yield from row("agent_cpu_ms", "Agent CPU a rotation", "ms")
    yield from against(
        "operator_link_p50_ms", "Write to link, median", "ms", "floor", "floor_link_p50_ms", None
    )
    yield from against("operator_link_p99_ms", "Write to link, p99", "ms", "floor", floor, _DELAY_TIMES_FLOOR)
    yield from against("file_p99_ms", "Write to token file, p99", "ms", "floor", floor, _DELAY_TIMES_FLOOR)
    yield from against(
        "scraped_link_p99_ms", "Write to link under scrapes, p99", "ms", "without", "operator_link_p99_ms", 2
    )
    for key, name in (("p50_ms", "median"), ("p99_ms", "p99")):
        measure = f"Write through the webhook, {name}"
        yield from against(f"hooked_{key}", measure, "ms", "without", f"direct_{key}", _WEBHOOK_TIMES_DIRECT)
    yield from row("wrong_side", "Unlinked through it, or linked without", "", 0)
    yield from row("hooked_writes_per_rotation", "Writes a rotation, with the webhook", "", 1)
    yield from row("hooked_cpu_ms", "Operator CPU a rotation, with the webhook", "ms")
    yield from row("hooked_peak_mib", "Operator's peak memory, with the webhook", "MiB")
    memory = _OPERATOR_MIB if size <= 1000 else _OPERATOR_MIB_ABOVE_1000
    yield from row("operator_peak_mib", "Operator's peak memory", "MiB", memory)
    yield from against(
        "restart_peak_mib",
        "Peak beside unrelated Secrets",
        "MiB",
        "without",
        "alone_peak_mib",
        1 + _MEMORY_SPREAD,
    )
    yield from row("agent_peak_mib", "Agent's peak memory", "MiB", _AGENT_MIB)
    yield from row("agent_restarts", "Restarts of the agent's watcher", "", 0)
    yield from row("token_volume_mib", "Token volume", "MiB")
    yield from row("writes_per_rotation", "Writes a rotation", "", 2)
    yield from row("idle_writes", "Writes while idle", "", 0)
    yield from row("restart_writes", "Writes after a restart", "", 0)
    yield from row("restart_idle_millicores", "Operator CPU while idle", "mCPU")
    yield from against("start_reported_s", "Start to all reconciled", "s", "links", "start_linked_s", None)
    yield from row("restart_s", "Restart to all reconciled", "s")
    yield from against("burst_reported_s", "Burst of every token", "s", "links", "burst_linked_s", None)
    yield from row("burst_cpu_s", "Operator CPU in the burst", "s")
    yield from row("status_cpu_s", "CPU of status -A", "s", _STATUS_CPU_SECONDS)
    yield from row("not_in_use", "Read, and not shown as in use", "", 0)
    yield from row("check_cpu_s", "CPU of check -A", "s")
    yield from row("not_checked", "Not called Valid by it", "", 0)
    yield from row("check_file_cpu_s", "CPU of check FILE", "s", _CHECK_FILE_CPU_SECONDS)
    yield from row("scrape_s", "Scrape of /metrics", "s")


def growth_rows(fleets: Mapping[int, Figures]) -> Iterator[Row]:
    """Between the two largest fleets."""
    if len(fleets) < 2:
        return
    small, large = sorted(fleets)[-2:]
    for key, measure, slack in (
        ("start_reported_s", "start", _LINEAR_SLACK),
        ("burst_reported_s", "burst", _LINEAR_SLACK),
        ("scrape_s", "scrape", _LINEAR_SLACK),
        ("check_cpu_s", "check -A", _LINEAR_SLACK_OF_CPU),
    ):
        if key in fleets[large]:
            growth, linear = fleets[large][key] / fleets[small][key], large / small
            name = f"Growth of {measure} from {small:,}"
            yield Row(large, name, growth, "times", f"linear {number(linear)}", linear * slack)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
