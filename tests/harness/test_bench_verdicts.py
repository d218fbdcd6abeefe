"""The benchmark and the soak can fail."""

import asyncio
import itertools
import json
import time
from collections import defaultdict
from types import SimpleNamespace

import pytest

from e2e.bench import routine, scale, soak, webhooks
from e2e.bench.__main__ import PARTS, fleet_rows
from e2e.bench.parts import FleetPart, rebuilds, self_renewal
from e2e.bench.stage import Options
from e2e.bench.targets import p99_ms
from e2e.bench.workload import writes_made
from e2e.local.process import Process


def missed(rows):
    return [row.measure for row in rows if row.met is False]


def missed_by(fleets):
    return missed(fleet_rows(fleets, [part for part in PARTS.values() if isinstance(part, FleetPart)]))


def new_run(size, rotations=None):
    options = Options((), 2, rotations, 400, least_rate=10, helm_secrets=0, most_bootstrap_secrets=0)
    return scale.Run(None, SimpleNamespace(members=range(size), issued_at={}), options)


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
    assert missed_by({1000: figures}) == ["Operator CPU a rotation"]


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
        (10000, "operator_link_p99_ms", 40),
        (1000, "hooked_peak_mib", 125),
        (10000, "hooked_peak_mib", 220),
        (1000, "hooked_p50_ms", 6),
        (1000, "hooked_p99_ms", 12),
        (1000, "noop_miscounted", 0),
        (1000, "idle_writes", 0),
        (1000, "restart_writes", 0),
        (1000, "writes_per_rotation", 2),
        (1000, "hooked_writes_per_rotation", 1),
        (1000, "wrong_side", 0),
    ],
)
def test_a_budget_is_met_at_its_figure_and_missed_just_above(size, key, budget):
    floor = {"floor_cpu_ms": 10, "floor_link_p99_ms": 20, "noop_p50_ms": 4, "noop_p99_ms": 8}
    assert missed_by({size: floor | {key: budget}}) == []
    assert len(missed_by({size: floor | {key: budget + 0.1}})) == 1


def test_the_largest_fleet_needs_2000_samples_and_gets_them_by_default():
    assert missed_by({10000: {"operator_samples": new_run(10000).rotations}}) == []
    assert missed_by({10000: {"operator_samples": 1999}}) == ["Samples short of 2,000"]
    assert missed_by({1000: {"operator_samples": 200}}) == []


def test_one_rebuild_of_a_healed_cache_is_a_miss():
    keys = itertools.product(("healed", "control"), ("rebuilds", "requests", "relisted_mib", "cpu_s"))
    figures = {f"{side}_{key}": 1 for side, key in keys} | {"clusters": 50, "expiries": 2}
    assert missed(rebuilds.rows(figures)) == ["Cache rebuilds in 2 expiries"]
    assert missed(rebuilds.rows(figures | {"healed_rebuilds": 0})) == []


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
    assert size / new_run(size).rate_for(rotations) == pytest.approx(gap)


def test_growth_that_is_more_than_linear_is_a_miss():
    fleets = {1000: {"start_reported_s": 10, "scrape_s": 1}, 10000: {"start_reported_s": 300, "scrape_s": 11}}
    assert missed_by(fleets) == ["Growth of start from 1,000"]
    checks = [{1000: {"check_cpu_s": 1}, 10000: {"check_cpu_s": cpu}} for cpu in (12, 12.1)]
    assert [len(missed_by(one)) for one in checks] == [0, 1]


def test_a_step_that_outlasts_the_tokens_is_stopped_with_the_remedy():
    issued_at = {"new": time.monotonic(), "old": time.monotonic() - 600}
    guard = routine.TokenGuard(issued_at)
    guard.check()
    issued_at["old"] -= 80
    with pytest.raises(routine.TooSlow, match=r"too slow .*--fleet 1000"):
        asyncio.run(guard.keep_checking())


def test_an_operator_that_has_crashed_fails_the_run(tmp_path):
    run = new_run(0)
    with Process(["false"], tmp_path / "run.log") as run.operator:
        run.operator.wait()
        with pytest.raises(ChildProcessError, match="crashed"):
            asyncio.run(run.stop_operator())


def test_writes_through_the_two_webhooks_alternate_over_the_same_secrets():
    turns = list(itertools.islice(webhooks.turns(range(100)), 200))
    assert sorted(turns) == list(itertools.product(range(100), (False, True)))
    assert [hooked for _, hooked in turns[:100]] == [True, False] * 50


def test_the_p99_of_200_leaves_out_the_two_slowest():
    assert p99_ms(range(200, 0, -1)) == 198_000


@pytest.mark.parametrize(
    ("key", "budget"),
    [("idle_writes", 0), ("restart_writes", 0), ("time_bound_1000_s", 300), ("certificate_1000_mib", 150)],
)
def test_a_budget_of_self_renewal_is_met_at_its_figure_and_missed_just_above(key, budget):
    assert missed(self_renewal.rows(defaultdict(int, {key: budget}))) == []
    assert len(missed(self_renewal.rows(defaultdict(int, {key: budget + 1})))) == 1


def test_a_token_request_is_a_write_to_a_workload_cluster_and_a_review_is_not(tmp_path):
    ours = {"userAgent": "credhealer/1"}
    events = [
        ours | {"verb": "create", "objectRef": {"resource": "serviceaccounts", "subresource": "token"}},
        ours | {"verb": "delete", "objectRef": {"resource": "secrets"}},
        ours | {"verb": "create", "objectRef": {"apiGroup": "authorization.k8s.io"}},
        ours | {"verb": "get"},
        {"userAgent": "e2e", "verb": "create", "objectRef": {"resource": "secrets"}},
    ]
    (tmp_path / "requests.log").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    assert writes_made(SimpleNamespace(folder=tmp_path)) == 2
