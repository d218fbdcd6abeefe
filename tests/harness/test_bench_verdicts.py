"""The benchmark and the soak can fail."""

import asyncio
import itertools
import time
from types import SimpleNamespace

import pytest

from e2e.bench import admission, routine, scale, soak, targets
from e2e.bench.scale import MEASURES, p99_ms, rotations_in_a_row
from e2e.local.process import Process


def missed(rows):
    return [row.measure for row in rows if row.met is False]


@pytest.mark.parametrize(
    ("key", "at", "expected"),
    [
        pytest.param("Operator memory", lambda n: min(n, 50), [], id="warming up"),
        pytest.param("Operator memory", lambda n: 90 + 40 * (n % 10 == 9), [], id="spikes"),
        pytest.param("Agent memory", lambda n: 40 + n / 20, ["Agent's memory, growth"], id="a slow leak"),
        pytest.param(
            "Operator open files", lambda n: n // 12, ["Operator's open files, growth"], id="sockets"
        ),
    ],
)
def test_the_soak_fails_on_growth_and_only_on_growth(key, at, expected):
    flat = {f"{who} {what}": 10 for who in ("Operator", "Agent") for what in ("memory", "open files")}
    assert missed(soak.growth_rows(1000, [flat | {key: at(n)} for n in range(180)])) == expected


def test_a_figure_is_held_against_the_floor_of_its_own_run():
    figures = {"operator_cpu_ms": 7, "file_p99_ms": 5, "floor_cpu_ms": 2, "floor_link_p99_ms": 3}
    assert missed(targets.fleet_rows(1000, figures)) == ["Operator CPU a rotation"]


@pytest.mark.parametrize(
    ("size", "key", "budget"),
    [
        (1000, "operator_cpu_ms", 30),
        (1000, "operator_link_p99_ms", 40),
        (1000, "file_p99_ms", 40),
        (1000, "operator_peak_mib", 125),
        (10000, "operator_peak_mib", 220),
        (10000, "agent_peak_mib", 50),
        (10000, "status_cpu_s", 3),
        (1000, "hooked_p50_ms", 8),
        (1000, "hooked_p99_ms", 14),
        (1000, "hooked_writes_per_rotation", 1),
        (1000, "wrong_side", 0),
    ],
)
def test_a_budget_is_met_at_its_figure_and_missed_just_above(size, key, budget):
    floor = {"floor_cpu_ms": 10, "floor_link_p99_ms": 20, "direct_p50_ms": 4, "direct_p99_ms": 7}
    assert missed(targets.fleet_rows(size, floor | {key: budget})) == []
    assert len(missed(targets.fleet_rows(size, floor | {key: budget + 0.1}))) == 1


@pytest.mark.parametrize(
    ("size", "rotations", "gap"),
    [
        pytest.param(10000, 200, 600, id="the provider's own pace"),
        pytest.param(100, 200, 10, id="the least rate"),
        pytest.param(20, 20, 6, id="not so close that the provider looks busy"),
        pytest.param(100, 2000, 31, id="more links than are allowed at once"),
    ],
)
def test_a_secret_rotates_no_faster_than_the_default_flags_take_for_routine(size, rotations, gap):
    assert size / routine.rate(size, rotations_in_a_row(MEASURES, rotations), 10) == pytest.approx(gap)


def test_growth_that_is_more_than_linear_is_a_miss():
    fleets = {1000: {"start_reported_s": 10, "scrape_s": 1}, 10000: {"start_reported_s": 300, "scrape_s": 11}}
    assert missed(targets.growth_rows(fleets)) == ["Growth of start from 1,000"]
    checks = [{1000: {"check_cpu_s": 1}, 10000: {"check_cpu_s": cpu}} for cpu in (12, 12.1)]
    assert [len(missed(targets.growth_rows(one))) for one in checks] == [0, 1]


def test_a_step_that_outlasts_the_tokens_is_stopped_with_the_remedy():
    issued_at = {"new": time.monotonic(), "old": time.monotonic() - 600}
    guard = routine.TokenGuard(issued_at)
    guard.check()
    issued_at["old"] -= 80
    with pytest.raises(routine.TooSlow, match=r"too slow .* --fleet 1000"):
        asyncio.run(guard.keep_checking())


def test_an_operator_that_has_crashed_fails_the_run(tmp_path):
    run = scale.Run(None, SimpleNamespace(members=[], issued_at={}), 200, 10)
    with Process(["false"], tmp_path / "run.log") as run.operator:
        run.operator.wait()
        with pytest.raises(ChildProcessError, match="crashed"):
            asyncio.run(run.stop())


def test_writes_with_and_without_the_webhook_alternate_over_the_same_secrets():
    turns = list(itertools.islice(admission.turns(range(100)), 200))
    assert sorted(turns) == list(itertools.product(range(100), (False, True)))
    assert [hooked for _, hooked in turns[:100]] == [True, False] * 50


def test_the_p99_of_200_leaves_out_the_two_slowest():
    assert p99_ms(range(200, 0, -1)) == 198_000
